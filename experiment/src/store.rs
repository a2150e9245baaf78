//! Finished trials, one file each: `PROGRAM/CONTESTANT/FINGERPRINT/NUMBER.json`.
//!
//! The fingerprint covers all that a trial depends on. When any of it changes, new trials go to a
//! new folder, and the file `current` beside it tells the report which folder to read.

use crate::cache::Cache;
use crate::measure::{Measure, Measurements};
use crate::plan::{Contestant, Entry, Plan};
use crate::{files, names};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Record {
    /// Also the fuzzer's random seed.
    pub trial: u32,
    pub fingerprint: String,
    pub started_unix_time: u64,
    pub budget_seconds: u64,
    pub machine: String,
    pub fuzzer: String,
    pub compiler: String,
    pub executor: Option<String>,
    /// Why the trial failed. A failed trial has no measurements.
    pub failure: Option<String>,
    pub measurements: Measurements,
    /// The edges on the neutral build, at equal steps from the start to the end of the budget.
    #[serde(default)]
    pub edge_growth: Vec<usize>,
    /// Each distinct bug, with the seconds to its first crash.
    #[serde(default)]
    pub bugs: BTreeMap<String, f64>,
}

impl Record {
    /// Without the end of the log that may follow it.
    pub fn short_failure(&self) -> Option<&str> {
        Some(self.failure.as_ref()?.lines().next().unwrap_or_default().trim_end_matches(':'))
    }

    /// When the trial ended, if that was early because it had found the known bug.
    pub fn ended_at_bug(&self) -> Option<f64> {
        self.measurements.get(&Measure::SecondsToBug).copied()
    }
}

pub struct Store {
    root: PathBuf,
}

/// The trials of one contestant on one program under one fingerprint.
pub struct Series {
    folder: PathBuf,
}

impl Store {
    pub fn new(cache: &Cache, plan: &Plan, chosen: Option<&Path>) -> Result<Self> {
        let root = chosen.map_or_else(|| cache.path("trials").join(plan.name()), Path::to_owned);
        Ok(Self { root: std::path::absolute(root)? })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn program_folder(&self, entry: &Entry) -> PathBuf {
        self.root.join(&entry.recipe.name).join(&entry.program)
    }

    fn pointer(&self, entry: &Entry, contestant: &Contestant) -> PathBuf {
        self.program_folder(entry).join(contestant.name()).join("current")
    }

    pub fn make_current(
        &self,
        entry: &Entry,
        contestant: &Contestant,
        fingerprint: &str,
    ) -> Result<Series> {
        let pointer = self.pointer(entry, contestant);
        files::write(&pointer, fingerprint)?;
        Ok(Series { folder: pointer.with_file_name(fingerprint) })
    }

    /// Takes in a trial that was made elsewhere, unless the store has its own.
    pub fn adopt(&self, entry: &Entry, contestant: &Contestant, record: &Record) -> Result<()> {
        names::check_plain("fingerprint", &record.fingerprint)?;
        let pointer = self.pointer(entry, contestant);
        if !pointer.exists() {
            files::write(&pointer, &record.fingerprint)?;
        }
        let series = Series { folder: pointer.with_file_name(&record.fingerprint) };
        if series.path(record.trial).exists() { Ok(()) } else { series.save(record) }
    }

    /// The finished trials among the first `trials` of the current series.
    pub fn records(
        &self,
        entry: &Entry,
        contestant: &Contestant,
        trials: u32,
    ) -> Result<Vec<Record>> {
        let pointer = self.pointer(entry, contestant);
        if !pointer.exists() {
            return Ok(Vec::new());
        }
        let series = Series { folder: pointer.with_file_name(files::read_text(&pointer)?) };
        (1..=trials).filter_map(|trial| series.load(trial).transpose()).collect()
    }
}

impl Series {
    fn path(&self, trial: u32) -> PathBuf {
        self.folder.join(format!("{trial}.json"))
    }

    pub fn load(&self, trial: u32) -> Result<Option<Record>> {
        let path = self.path(trial);
        if !path.exists() {
            return Ok(None);
        }
        serde_json::from_str(&files::read_text(&path)?).with_context(|| {
            format!("{} is damaged; delete it to run that trial again", path.display())
        })
    }

    /// Only a failed trial can be replaced, and its record is kept under another name.
    pub fn save(&self, record: &Record) -> Result<()> {
        let path = self.path(record.trial);
        if let Some(old) = self.load(record.trial)? {
            ensure!(
                old.failure.is_some(),
                "{} exists; is this experiment running twice?",
                path.display()
            );
            fs::rename(&path, path.with_extension(format!("failed-{}", old.started_unix_time)))?;
        }
        files::write(&path, serde_json::to_vec_pretty(record)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::EXAMPLE;

    #[test]
    fn a_changed_contestant_starts_afresh_and_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { root: folder.path().to_owned() };
        let plan = Plan::parse(Path::new("example.toml"), EXAMPLE).unwrap();
        let (entry, contestant) = plan.pairs().next().unwrap();
        let count = || store.records(entry, contestant, 3).unwrap().len();

        let old = store.make_current(entry, contestant, "old").unwrap();
        old.save(&Record { trial: 1, ..Record::default() }).unwrap();
        store.make_current(entry, contestant, "new").unwrap();
        assert_eq!(count(), 0);
        store.make_current(entry, contestant, "old").unwrap();
        assert_eq!(count(), 1);
    }

    #[test]
    fn only_a_failed_trial_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let series = Series { folder: folder.path().to_owned() };
        let finished = Record { trial: 1, ..Record::default() };
        series.save(&Record { failure: Some("no".into()), ..finished.clone() }).unwrap();
        series.save(&finished).unwrap();
        assert!(series.save(&finished).is_err());
        assert_eq!(files::list(folder.path()).unwrap().len(), 2);
    }
}
