//! Finished trials, one file each: `PROGRAM/CONTESTANT/FINGERPRINT/NUMBER.json`.
//!
//! The fingerprint covers all that a trial depends on. When any of it changes, new trials go to a
//! new folder, and the file `current` beside it tells the report which folder to read.

use crate::cache::Cache;
use crate::measure::{Measure, Measurements};
use crate::plan::{Contestant, Entry, Plan};
use crate::{files, names};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Of a trial's file. One without a `version` has the first.
const FORMAT_VERSION: u64 = 1;
const POINTER: &str = "current";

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

    fn contestant_folder(&self, entry: &Entry, contestant: &Contestant) -> PathBuf {
        self.program_folder(entry).join(contestant.name())
    }

    pub fn series(&self, entry: &Entry, contestant: &Contestant, fingerprint: &str) -> Series {
        Series { folder: self.contestant_folder(entry, contestant).join(fingerprint) }
    }

    /// Takes in a trial that was made elsewhere, whether or not the experiment still asks for it.
    /// If it is later than all of the current series, its own becomes the current one.
    pub fn adopt(&self, program: &str, contestant: &str, record: &Record) -> Result<()> {
        let (subject, program) = program
            .split_once(':')
            .with_context(|| format!("`{program}` is not SUBJECT:PROGRAM"))?;
        let mut folder = self.root.clone();
        for (kind, name) in [("subject", subject), ("program", program), ("contestant", contestant)]
        {
            names::check_plain(kind, name)?;
            folder.push(name);
        }
        names::check_plain("fingerprint", &record.fingerprint)?;
        let series = Series { folder: folder.join(&record.fingerprint) };
        if series.take_in(record)? {
            let latest = Series::current(&folder)?.map(|current| current.latest_start());
            if latest.transpose()?.flatten() < Some(record.started_unix_time) {
                series.make_current()?;
            }
        }
        Ok(())
    }

    /// The finished trials among the first `trials` of the current series.
    pub fn records(
        &self,
        entry: &Entry,
        contestant: &Contestant,
        trials: u32,
    ) -> Result<Vec<Record>> {
        let Some(series) = Series::current(&self.contestant_folder(entry, contestant))? else {
            return Ok(Vec::new());
        };
        (1..=trials).filter_map(|trial| series.load(trial).transpose()).collect()
    }
}

impl Series {
    fn current(contestant_folder: &Path) -> Result<Option<Self>> {
        let pointer = contestant_folder.join(POINTER);
        let fingerprint = pointer.exists().then(|| files::read_text(&pointer)).transpose()?;
        Ok(fingerprint.map(|name| Self { folder: contestant_folder.join(name.trim()) }))
    }

    pub fn make_current(&self) -> Result<()> {
        let fingerprint = self.folder.file_name().unwrap_or_default();
        files::write(&self.folder.with_file_name(POINTER), fingerprint.as_encoded_bytes())
    }

    fn path(&self, trial: u32) -> PathBuf {
        self.folder.join(format!("{trial}.json"))
    }

    pub fn load(&self, trial: u32) -> Result<Option<Record>> {
        let path = self.path(trial);
        path.exists().then(|| read(&path)).transpose()
    }

    fn latest_start(&self) -> Result<Option<u64>> {
        let mut paths = files::list(&self.folder)?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths
            .iter()
            .try_fold(None, |latest, path| Ok(latest.max(Some(read(path)?.started_unix_time))))
    }

    /// Only a failed trial can be replaced. Whichever record does not count is set aside.
    pub fn save(&self, record: &Record) -> Result<()> {
        if let Some(old) = self.load(record.trial)? {
            if old.failure.is_none() {
                self.set_aside(record)?;
                bail!(
                    "{} exists; is this experiment running twice?",
                    self.path(record.trial).display()
                );
            }
            self.set_aside(&old)?;
        }
        write(&self.path(record.trial), record)
    }

    /// Of two records of one trial, a finished one counts before a failed one, and then the later.
    /// Returns whether `record` is new here, and counts.
    fn take_in(&self, record: &Record) -> Result<bool> {
        let standing = |record: &Record| (record.failure.is_none(), record.started_unix_time);
        if let Some(own) = self.load(record.trial)? {
            match standing(record).cmp(&standing(&own)) {
                Ordering::Equal => return Ok(false),
                Ordering::Less => return self.set_aside(record).and(Ok(false)),
                Ordering::Greater => self.set_aside(&own)?,
            }
        }
        write(&self.path(record.trial), record).and(Ok(true))
    }

    fn set_aside(&self, record: &Record) -> Result<()> {
        let state = if record.failure.is_some() { "failed" } else { "finished" };
        let path =
            self.path(record.trial).with_extension(format!("{state}-{}", record.started_unix_time));
        if path.exists() { Ok(()) } else { write(&path, record) }
    }
}

fn read(path: &Path) -> Result<Record> {
    let damaged = || format!("{} is damaged; delete it to run that trial again", path.display());
    let json: serde_json::Value =
        serde_json::from_str(&files::read_text(path)?).with_context(damaged)?;
    let version = json["version"].as_u64().unwrap_or(1);
    ensure!(
        version <= FORMAT_VERSION,
        "{} has format {version}, from a later MemRezz; use that one, or another --store",
        path.display()
    );
    serde_json::from_value(json).with_context(damaged)
}

fn write(path: &Path, record: &Record) -> Result<()> {
    let mut json = serde_json::to_value(record)?;
    json["version"] = FORMAT_VERSION.into();
    files::write(path, format!("{json:#}\n"))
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

        let old = store.series(entry, contestant, "old");
        old.save(&Record { trial: 1, ..Record::default() }).unwrap();
        store.series(entry, contestant, "new").make_current().unwrap();
        assert_eq!(count(), 0);
        old.make_current().unwrap();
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
        assert_eq!(files::list(folder.path()).unwrap().len(), 3);
    }

    #[test]
    fn of_published_and_stored_trials_the_later_count_and_all_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { root: folder.path().to_owned() };
        let plan = Plan::parse(Path::new("example.toml"), EXAMPLE).unwrap();
        let (entry, contestant) = plan.pairs().next().unwrap();
        let start_after_adopting = |fingerprint: &str, started_unix_time, failure: Option<&str>| {
            let (fingerprint, failure) = (fingerprint.into(), failure.map(String::from));
            let record =
                Record { trial: 1, fingerprint, started_unix_time, failure, ..Record::default() };
            store.adopt(&entry.name(), contestant.name(), &record).unwrap();
            store.records(entry, contestant, 3).unwrap()[0].started_unix_time
        };
        assert_eq!(start_after_adopting("a", 20, None), 20);
        assert_eq!(start_after_adopting("b", 10, None), 20);
        assert_eq!(start_after_adopting("c", 30, None), 30);
        assert_eq!(start_after_adopting("c", 40, None), 40);
        assert_eq!(start_after_adopting("c", 35, None), 40);
        assert_eq!(start_after_adopting("c", 50, Some("no")), 40);
        assert_eq!(files::list(&store.series(entry, contestant, "c").folder).unwrap().len(), 4);
        assert!(store.adopt("zlib:..", "ours", &Record::default()).is_err());
    }

    #[test]
    fn a_record_without_a_version_has_the_first_and_a_later_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("1.json");
        let record = Record { measurements: [(Measure::Edges, 7.0)].into(), ..Record::default() };
        files::write(&path, serde_json::to_vec(&record).unwrap()).unwrap();
        assert_eq!(read(&path).unwrap().measurements, record.measurements);
        write(&path, &record).unwrap();
        assert_eq!(read(&path).unwrap().measurements, record.measurements);
        assert!(files::read_text(&path).unwrap().contains(r#""version": 1"#));
        files::write(&path, r#"{"version": 2}"#).unwrap();
        assert!(read(&path).err().unwrap().to_string().contains("from a later MemRezz"));
    }
}
