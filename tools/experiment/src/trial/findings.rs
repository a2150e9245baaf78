//! The bugs among a campaign's crashes, as one build judges them for every contestant.

use crate::files;
use crate::subject::{Bug, Target, known_bug};
use anyhow::Result;
use memrezz_target::cleanup::private_folder;
use memrezz_target::verdict::{Report, Signature};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(Default)]
pub struct Findings {
    /// Each with the seconds to its first crash.
    pub bugs: BTreeMap<String, f64>,
    pub functions: HashSet<String>,
    pub seconds_to_goal: Option<f64>,
    /// By their contents, because MemRezz renames a crash once it has confirmed it.
    judged: HashSet<Vec<u8>>,
    /// The time and the size that each file had when it was read.
    read: HashMap<PathBuf, (f64, u64)>,
}

/// A crash file, as it was at one moment.
pub struct Crash {
    input: Vec<u8>,
    pub seconds: f64,
}

impl Findings {
    /// `None` if the file has not changed since it was last read, has just been renamed, or is empty
    /// and so may still be being written.
    pub fn read_if_new(&mut self, path: PathBuf, start: SystemTime) -> Option<Crash> {
        let seconds = files::seconds_to_write(&path, start)?;
        let state = (seconds, path.metadata().ok()?.len());
        if self.read.get(&path) == Some(&state) {
            return None;
        }
        let input = std::fs::read(&path).ok().filter(|input| !input.is_empty())?;
        self.read.insert(path, state);
        Some(Crash { input, seconds })
    }

    pub fn judge(&mut self, crash: Crash, judge: &Target, goal: Option<&Bug>) -> Result<()> {
        if self.judged.contains(&crash.input) {
            return Ok(());
        }
        let scratch = private_folder()?;
        let path = scratch.path().join("input");
        files::write(&path, &crash.input)?;
        self.judged.insert(crash.input);
        let verdict = known_bug::check(judge, &path)?;
        if let Some(report) = Report::parse(&verdict.output).filter(|_| verdict.has_failed) {
            let signature = Signature::of(&report);
            self.functions
                .insert(signature.function().map_or_else(|| signature.to_string(), str::to_owned));
            let first = self.bugs.entry(signature.to_string()).or_insert(crash.seconds);
            *first = first.min(crash.seconds);
        }
        if goal.is_some_and(|bug| verdict.shows(bug)) {
            self.seconds_to_goal =
                Some(crash.seconds.min(self.seconds_to_goal.unwrap_or(f64::MAX)));
        }
        Ok(())
    }
}

pub fn count_unseen(inputs: &[PathBuf], judge: &Target) -> Result<usize> {
    inputs.iter().map(|input| Ok(usize::from(!known_bug::check(judge, input)?.has_failed))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_read_again_only_when_it_has_changed() {
        let (file, mut findings) = (tempfile::NamedTempFile::new().unwrap(), Findings::default());
        let mut read = || {
            findings
                .read_if_new(file.path().into(), SystemTime::UNIX_EPOCH)
                .map(|crash| crash.input)
        };
        assert_eq!(read(), None);
        for contents in ["half", "half and half"] {
            std::fs::write(&file, contents).unwrap();
            assert_eq!([read(), read()], [Some(Vec::from(contents)), None]);
        }
    }
}
