//! The names of saved inputs. As in AFL++, they are fields such as `id:000042`, joined by commas.

use crate::files;
use crate::signals::Ancestry;
use anyhow::{Context, Result};
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Finds;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

const UNCONFIRMED: &str = "unconfirmed";
const VAGUE: &str = "vague";
const NOT_ALONE: &str = "not-alone";
pub(crate) const OUT_OF_MEMORY: &str = "oom";
/// Of the folders that hold the inputs of other hosts. No instance has a dot in its name.
pub(crate) const INBOX_ENDING: &str = ".hosts";
/// An empty file that only keeps a number taken.
pub(crate) const GAP: &str = "gap";

pub enum Source<'a> {
    Seed { name: &'a str },
    Peer { name: &'a str, number: u32 },
    Entry { number: u32, operation: &'a str },
    Sample,
}

/// Where an input came from, and when.
pub struct Provenance<'a> {
    pub source: Source<'a>,
    pub milliseconds: u64,
    pub runs: u64,
    pub ancestry: Ancestry,
}

impl Display for Provenance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let when = format!("time:{},execs:{}", self.milliseconds, self.runs);
        match self.source {
            Source::Seed { name } => write!(f, "time:0,execs:0,orig:{}", field_value(name)),
            Source::Peer { name, number } => {
                write!(f, "sync:{},src:{number:06},{when}", field_value(name))
            }
            Source::Entry { number, operation } => {
                write!(f, "src:{number:06},{when},op:{operation}")
            }
            Source::Sample => write!(f, "{when},op:sample"),
        }?;
        if self.ancestry == Ancestry::default() {
            Ok(())
        } else {
            write!(f, ",via:{}", self.ancestry)
        }
    }
}

/// What tells a crash from others before it has been symbolized.
#[derive(Default)]
pub struct CrashTag {
    pub key: u64,
    /// A hash of its callers.
    pub stack: Option<u32>,
    /// The program that crashed, unless that is the target.
    pub found_by: Option<String>,
}

impl Display for CrashTag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "key:{:016x}", self.key)?;
        self.stack.iter().try_for_each(|stack| write!(f, ",stack:{stack:08x}"))?;
        self.found_by.iter().try_for_each(|program| write!(f, ",by:{program}"))
    }
}

/// The verdict on a saved crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// It did not recur, and there is no evidence that it was the target's own doing.
    Unconfirmed,
    /// A bug, but this input alone does not repeat it.
    NotAlone,
    Confirmed,
    /// Confirmed, but so deep in a library that its key does not reach the target's own code.
    /// Every uncaught exception has the same key, for one.
    VagueKey,
}

/// A file in an instance's `queue`, `crashes` or `hangs`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SavedInput {
    pub number: u32,
    pub path: PathBuf,
}

impl SavedInput {
    /// `None` if the name has no number.
    pub(crate) fn at(path: PathBuf) -> Option<Self> {
        let number = field(&path, "id")?.parse().ok().filter(|&number| number < u32::MAX / 2)?;
        Some(Self { number, path })
    }

    pub fn name(&self) -> &str {
        files::name(&self.path)
    }

    pub(crate) fn has(&self, remark: &str) -> bool {
        self.name().split(',').any(|part| part == remark)
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.has(OUT_OF_MEMORY)
    }

    pub fn is_from_other_host(&self) -> bool {
        field(&self.path, "sync").is_some_and(|peer| peer.ends_with(INBOX_ENDING))
    }

    pub fn ancestry(&self) -> Ancestry {
        ancestry_of(&self.path)
    }

    pub fn crash_tag(&self) -> CrashTag {
        let number = |key| u64::from_str_radix(field(&self.path, key)?, 16).ok();
        CrashTag {
            key: number("key").unwrap_or(0),
            stack: number("stack").map(|stack| stack as u32),
            found_by: field(&self.path, "by").map(str::to_owned),
        }
    }

    /// Where a crash's first report waits for its verdict.
    pub fn evidence_path(&self) -> PathBuf {
        let instance = self.path.ancestors().nth(2).unwrap_or(Path::new(""));
        instance.join(format!(".report-{:06}", self.number))
    }

    pub fn bug(&self) -> Option<&str> {
        field(&self.path, "bug")
    }

    /// `None` if it has had no verdict.
    pub fn label(&self) -> Option<Label> {
        match self.bug() {
            Some(_) if self.has(NOT_ALONE) => Some(Label::NotAlone),
            Some(_) => Some(if self.has(VAGUE) { Label::VagueKey } else { Label::Confirmed }),
            None => self.has(UNCONFIRMED).then_some(Label::Unconfirmed),
        }
    }

    pub fn add_label(&mut self, label: Label, bug: &str) -> Result<()> {
        let (name, evidence) = (self.name(), self.evidence_path());
        self.rename(&match label {
            Label::Unconfirmed => format!("{name},{UNCONFIRMED}"),
            Label::NotAlone => format!("{name},{NOT_ALONE},bug:{bug}"),
            Label::Confirmed => format!("{name},bug:{bug}"),
            Label::VagueKey => format!("{name},{VAGUE},bug:{bug}"),
        })?;
        // A logged run leaves none.
        let _ = std::fs::remove_file(evidence);
        Ok(())
    }

    pub fn remove_label(&mut self) -> Result<()> {
        let is_label = |part: &&str| {
            [UNCONFIRMED, VAGUE, NOT_ALONE].contains(part) || part.starts_with("bug:")
        };
        let rest: Vec<_> = self.name().split(',').take_while(|part| !is_label(part)).collect();
        self.rename(&rest.join(","))
    }

    fn rename(&mut self, name: &str) -> Result<()> {
        let path = self.path.with_file_name(name);
        std::fs::rename(&self.path, &path)
            .with_context(|| format!("cannot rename {}", self.path.display()))?;
        self.path = path;
        Ok(())
    }
}

/// Such as `,new:es,+cov`. AFL++ marks an edge that was never taken before with `+cov`.
pub(crate) fn why_kept(finds: &Finds) -> String {
    let signals = [
        (finds.for_edges, 'e'),
        (finds.signals.contains(Signals::STORE), 's'),
        (finds.signals.contains(Signals::LOAD), 'l'),
    ];
    let letters: String =
        signals.into_iter().filter_map(|(is_new, c)| is_new.then_some(c)).collect();
    format!(",new:{letters}{}", if finds.first_edges > 0 { ",+cov" } else { "" })
}

pub fn ancestry_of(file: &Path) -> Ancestry {
    Ancestry::parse(field(file, "via").unwrap_or_default())
}

/// The value of `key:value` in a file's name.
pub(crate) fn field<'a>(file: &'a Path, key: &str) -> Option<&'a str> {
    files::name(file).split(',').find_map(|part| part.strip_prefix(key)?.strip_prefix(':'))
}

/// `text` as the value of a field.
pub fn field_value(text: &str) -> String {
    const MAX_CHARS: usize = 64;
    let plain = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    text.chars().take(MAX_CHARS).map(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_keeps_its_tag_while_each_label_comes_and_goes() {
        let folder = tempfile::tempdir().unwrap();
        let tag = CrashTag { key: u64::MAX, stack: Some(7), found_by: Some("msan-01ab".into()) };
        let (source, ancestry) =
            (Source::Seed { name: "a,bug:x" }, Ancestry::parse("aiming+tables"));
        let seed = Provenance { source, milliseconds: 0, runs: 0, ancestry };
        let path = folder.path().join(format!("id:000003,sig:06,{seed},{tag}"));
        std::fs::write(&path, "").unwrap();
        let mut crash = SavedInput::at(path.clone()).unwrap();
        for label in [Label::Unconfirmed, Label::NotAlone, Label::Confirmed, Label::VagueKey] {
            crash.add_label(label, "SEGV-f").unwrap();
            assert_eq!((crash.label(), crash.ancestry()), (Some(label), ancestry));
            assert_eq!(crash.bug(), (label != Label::Unconfirmed).then_some("SEGV-f"));
            assert_eq!(crash.crash_tag().to_string(), tag.to_string());
            crash.remove_label().unwrap();
            assert_eq!((crash.number, crash.label(), &crash.path), (3, None, &path));
        }
    }
}
