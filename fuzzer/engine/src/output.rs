//! An instance's folder, in AFL++'s layout. Every file in it appears whole or not at all.

use crate::options::Options;
use crate::saved_state::SavedState;
use crate::stats::{PLOT_HEADER, Stats};
use anyhow::{Context, Result, bail, ensure};
use memrezz_triage::{Bugs, files};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

const STATE_FILE: &str = "state.json";
/// Ends the name of an empty file that only keeps a number taken.
const GAP: &str = ",gap";
/// More than these come from a stray file with a high number, not from replaced entries.
const MOST_GAPS: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Shelf {
    Queue,
    Crashes,
    Hangs,
}

impl Shelf {
    const ALL: [Self; 3] = [Self::Queue, Self::Crashes, Self::Hangs];

    pub fn name(self) -> &'static str {
        ["queue", "crashes", "hangs"][self as usize]
    }
}

pub struct InstanceFolder {
    path: PathBuf,
    next_numbers: [u32; 3],
    plot: File,
    _lock: File,
}

impl InstanceFolder {
    /// Whether the instance may use its folder. Changes nothing.
    pub fn check(options: &Options, instance: usize) -> Result<()> {
        let path = options.output.join(options.instance_name(instance));
        let shown = path.display();
        let is_filled = |shelf: Shelf| {
            fs::read_dir(path.join(shelf.name())).is_ok_and(|mut files| files.next().is_some())
        };
        // A resume may add instances, which start from what the first one has.
        ensure!(
            !options.resumes() || instance > 0 || path.is_dir(),
            "{shown} holds no campaign to resume; check -o, or start one with -i SEEDS"
        );
        ensure!(
            options.resumes() || !Shelf::ALL.into_iter().any(is_filled),
            "{shown} holds an earlier campaign; resume it with `-i -`, or choose another folder with -o"
        );
        Ok(())
    }

    pub fn open(options: &Options, instance: usize) -> Result<Self> {
        let path = options.output.join(options.instance_name(instance));
        let shown = path.display();
        let cannot_write = || format!("cannot write to {shown}; choose another folder with -o");
        files::create_folder(&options.output)
            .and_then(|()| files::create_folder(&path))
            .with_context(cannot_write)?;
        let lock = File::open(&path).with_context(cannot_write)?;
        // Some network file systems have no locks, and must do without.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another campaign is using {shown}; stop it, or name this instance with -S");
        }
        Self::check(options, instance)?;
        for shelf in Shelf::ALL {
            files::create_folder(&path.join(shelf.name())).with_context(cannot_write)?;
        }
        let mut plot = files::open_lines(&path.join("plot_data")).with_context(cannot_write)?;
        if plot.metadata()?.len() == 0 {
            plot.write_all(PLOT_HEADER.as_bytes()).with_context(cannot_write)?;
        }
        let next_numbers = Shelf::ALL.map(|shelf| {
            numbered_files(&path.join(shelf.name())).last().map_or(0, |(number, _)| number + 1)
        });
        Ok(Self { path, next_numbers, plot, _lock: lock })
    }

    pub fn path(&self, shelf: Shelf, name: &str) -> PathBuf {
        self.path.join(shelf.name()).join(name)
    }

    pub fn root(&self) -> &Path {
        &self.path
    }

    pub fn files(&self, shelf: Shelf) -> Vec<(u32, String)> {
        numbered_files(&self.path.join(shelf.name()))
    }

    /// Saves an input under the shelf's next number. Returns that number and the file's name.
    pub fn add(&mut self, shelf: Shelf, description: &str, input: &[u8]) -> Result<(u32, String)> {
        let number = self.next_numbers[shelf as usize];
        let name = format!("id:{number:06},{description}");
        let path = self.path(shelf, &name);
        match shelf {
            // Flushing each of thousands would slow the campaign, and it finds them again.
            Shelf::Queue => self.write(&path, input)?,
            Shelf::Crashes | Shelf::Hangs => self.write_durably(&path, input)?,
        }
        self.next_numbers[shelf as usize] += 1;
        Ok((number, name))
    }

    /// AFL++ reads a peer's queue on from the number that it expects next. If no file has that
    /// number, it never reads the queue again. It passes over empty files.
    pub fn fill_gaps_in_queue(&self) -> Result<()> {
        let files = numbered_files_and_gaps(&self.path.join(Shelf::Queue.name()));
        let end = files.last().map_or(0, |(number, _)| *number);
        if end as usize > files.len() + MOST_GAPS {
            return Ok(());
        }
        let is_free = |number: &u32| files.binary_search_by_key(number, |file| file.0).is_err();
        (0..end).filter(is_free).try_for_each(|number| {
            self.write(&self.path(Shelf::Queue, &format!("id:{number:06}{GAP}")), b"")
        })
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        files::write_whole(&self.path, path, bytes).with_context(|| cannot_write(path))
    }

    pub fn write_durably(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        files::write_durably(&self.path, path, bytes).with_context(|| cannot_write(path))
    }

    /// Where the report of the crash with this number waits for its verdict.
    pub fn evidence_path(&self, number: u32) -> PathBuf {
        self.path.join(format!(".report-{number:06}"))
    }

    /// `None` if the state is missing or damaged, which loses only counters.
    pub fn load_state(&self) -> Result<Option<SavedState>> {
        let path = self.path.join(STATE_FILE);
        let bytes = fs::read(&path).unwrap_or_default();
        ensure!(
            !SavedState::is_of_other_version(&bytes),
            "{} is from another version of MemRezz; delete it to resume without the counters",
            path.display()
        );
        Ok(SavedState::parse(&bytes))
    }

    pub fn save(&self, stats: &Stats, peers: &BTreeMap<String, u32>) -> Result<()> {
        let state = SavedState::new(stats.totals.clone(), peers.clone());
        self.write(&self.path.join(STATE_FILE), &serde_json::to_vec_pretty(&state)?)?;
        // A recent `afl-whatsup` finds instances by this file.
        let setup = self.path.join("fuzzer_setup");
        if !setup.exists() {
            self.write(&setup, b"# The command line is in fuzzer_stats.\n")?;
        }
        self.write(&self.path.join("fuzzer_stats"), stats.to_fuzzer_stats().as_bytes())
    }

    pub fn plot(&mut self, stats: &Stats) -> Result<()> {
        let written = self.plot.write_all(stats.to_plot_line().as_bytes());
        written.with_context(|| {
            format!("cannot extend plot_data in {}; make room on its disk", self.path.display())
        })
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; make room on its disk, then resume with `-i -`", path.display())
}

/// How many bugs the output folder holds, with what else `--fail-on` names.
pub fn failures(options: &Options) -> usize {
    let (mut hangs, kinds) =
        (Bugs::hangs_within(&options.output).descriptions(), options.failing_kinds());
    hangs.retain(|hang| kinds.contains(&hang.report.kind.as_str()));
    Bugs::within(&options.output).count() + hangs.len()
}

/// The inputs named `id:NUMBER,...` in `folder`, in order.
pub fn numbered_files(folder: &Path) -> Vec<(u32, String)> {
    let mut files = numbered_files_and_gaps(folder);
    files.retain(|(_, name)| !name.ends_with(GAP));
    files
}

fn numbered_files_and_gaps(folder: &Path) -> Vec<(u32, String)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let numbered = names.filter_map(|name| Some((field(&name, "id")?.parse().ok()?, name)));
    let mut files: Vec<_> = numbered.filter(|(number, _)| *number < u32::MAX / 2).collect();
    files.sort();
    files
}

/// The value of `key:value` in a file's name.
pub fn field<'a>(name: &'a str, key: &str) -> Option<&'a str> {
    name.split(',').find_map(|part| part.strip_prefix(key)?.strip_prefix(':'))
}

/// `text` as the value of a field.
pub fn field_value(text: &str) -> String {
    const MAX_CHARS: usize = 64;
    let plain = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    text.chars().take(MAX_CHARS).map(plain).collect()
}
