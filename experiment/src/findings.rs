//! The bugs among a campaign's crashes, as one build judges them for every contestant.

use crate::recipe::Bug;
use crate::target::Target;
use crate::{files, known_bug};
use anyhow::Result;
use memrezz_triage::{Report, Signature};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::SystemTime;

#[derive(Default)]
pub struct Findings {
    /// Each with the seconds to its first crash.
    pub bugs: BTreeMap<String, f64>,
    pub seconds_to_goal: Option<f64>,
    /// By their contents, because MemRezz renames a crash once it has confirmed it.
    judged: HashSet<Vec<u8>>,
}

/// A crash file, as it was at one moment.
pub struct Crash {
    input: Vec<u8>,
    pub seconds: f64,
}

impl Crash {
    /// `None` if the file has just been renamed, or is empty and so may still be being written.
    pub fn read(path: &Path, start: SystemTime) -> Option<Self> {
        let written = path.metadata().ok()?.modified().ok()?;
        let input = std::fs::read(path).ok().filter(|input| !input.is_empty())?;
        Some(Self {
            input,
            seconds: written.duration_since(start).unwrap_or_default().as_secs_f64(),
        })
    }
}

impl Findings {
    pub fn judge(&mut self, crash: Crash, judge: &Target, goal: Option<&Bug>) -> Result<()> {
        if self.judged.contains(&crash.input) {
            return Ok(());
        }
        let scratch = files::scratch()?;
        let path = scratch.path().join("input");
        files::write(&path, &crash.input)?;
        self.judged.insert(crash.input);
        let verdict = known_bug::check(judge, &path)?;
        if let Some(report) = Report::parse(&verdict.output).filter(|_| verdict.has_failed) {
            let first =
                self.bugs.entry(Signature::of(&report).to_string()).or_insert(crash.seconds);
            *first = first.min(crash.seconds);
        }
        if goal.is_some_and(|bug| verdict.shows(bug)) {
            self.seconds_to_goal =
                Some(crash.seconds.min(self.seconds_to_goal.unwrap_or(f64::MAX)));
        }
        Ok(())
    }
}
