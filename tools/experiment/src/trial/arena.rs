//! The trials on one program: their fingerprints, and their measurements.

use super::campaign::Campaign;
use super::overhead::Overhead;
use super::{coverage, findings};
use crate::fuzzer::Setup;
use crate::measure::Measure;
use crate::plan::{Entry, FuzzerKind, Settings};
use crate::store::Record;
use crate::subject::{Bug, Target};
use crate::{digest, machine};
use anyhow::{Context, Result};
use memrezz_target::wall_clock::time_of_day;
use std::path::PathBuf;

/// Raise this when a change to the runner makes old trials unlike new ones.
const METHOD_VERSION: u32 = 1;

/// What all contestants on one program share.
pub struct Arena<'a> {
    pub settings: &'a Settings,
    pub entry: &'a Entry,
    pub seeds: Vec<PathBuf>,
    pub fixed_corpus: Option<PathBuf>,
    pub neutral: Option<Target>,
    pub judge: Option<Target>,
}

impl Arena<'_> {
    pub fn seeds_key(&self) -> Result<String> {
        let digests: Result<Vec<_>> = self.seeds.iter().map(|seed| digest::of_file(seed)).collect();
        Ok(digest::key(&digests?))
    }

    /// Trials belong together exactly when this is the same.
    pub fn fingerprint(&self, setup: &Setup, place: &str) -> Result<String> {
        let settings = self.settings;
        Ok(digest::key(&(
            METHOD_VERSION,
            place,
            &setup.identity,
            self.seeds_key()?,
            (settings.seconds, settings.runs, settings.max_input_bytes),
            settings.replay.as_ref().map(|replay| replay.seconds),
            self.fixed_corpus.as_deref().map(digest::of_folder).transpose()?,
            [&self.neutral, &self.judge].map(|build| build.as_ref().map(|build| &build.identity)),
            self.goal().map(|bug| (&bug.kind, &bug.function)),
            (settings.count_bugs, settings.measure_fuzzer),
        )))
    }

    fn goal(&self) -> Option<&Bug> {
        self.entry.bug().filter(|_| self.settings.until_bug)
    }

    pub fn campaign<'a>(&'a self, setup: &'a Setup, random_seed: u32, core: usize) -> Campaign<'a> {
        Campaign {
            setup,
            seeds: &self.seeds,
            seconds: self.settings.seconds,
            max_input_bytes: self.settings.max_input_bytes,
            random_seed,
            runs: self.settings.runs.map(Into::into),
            judge: self.judge.as_ref(),
            goal: self.goal(),
            measure_fuzzer: self.settings.measure_fuzzer,
            core,
        }
    }

    pub fn run_trial(&self, setup: &Setup, fingerprint: &str, trial: u32, core: usize) -> Record {
        let mut record = Record {
            trial,
            fingerprint: fingerprint.to_owned(),
            started_unix_time: time_of_day(),
            budget_seconds: self.settings.seconds,
            machine: machine::describe(),
            fuzzer: setup.fuzzer.version(setup),
            compiler: setup.toolchain.version(),
            ..Record::default()
        };
        if let Err(error) = self.measure(setup, core, &mut record) {
            record.failure = Some(format!("{error:#}"));
        }
        record
    }

    fn measure(&self, setup: &Setup, core: usize, record: &mut Record) -> Result<()> {
        let fuzzer = setup.fuzzer;
        let outcome = self.campaign(setup, record.trial, core).run()?;
        let details = fuzzer.details(&outcome.workspace);
        let corpus = fuzzer.corpus(&outcome.workspace)?;

        let growth = self.neutral.as_ref().map(|neutral| {
            coverage::growth(neutral, &corpus, outcome.start, self.settings.seconds, core)
        });
        let growth = growth.transpose().context("cannot count the edges")?.unwrap_or_default();
        let replay = self.fixed_corpus.as_ref().zip(self.settings.replay.as_ref());
        let replay = replay.filter(|_| setup.contestant.fuzzer != FuzzerKind::Command);
        let replay =
            replay.map(|(corpus, replay)| fuzzer.replay(setup, corpus, replay.seconds, core));
        let replay = replay.transpose().context("cannot replay the fixed corpus")?;
        let builds = setup.cmplog.iter().chain([&setup.target]);
        let builds = builds.chain(setup.others.iter().map(|(_, other)| other));
        let overhead = outcome.overhead.as_ref();
        let judge = self.judge.as_ref().filter(|_| self.settings.count_bugs);
        let deep_bugs = details.deep_inputs.as_ref().zip(judge);
        let deep_bugs = deep_bugs.map(|(inputs, judge)| findings::count_unseen(inputs, judge));

        let values = [
            (Measure::RunsPerSecond, outcome.runs_per_second()),
            (Measure::ReplayRunsPerSecond, replay.map(|replay| replay.runs_per_second)),
            (Measure::ReplayPeakMemoryMib, replay.and_then(|it| Some(it.footprint?.peak_mib))),
            (Measure::LoggedPercent, details.logged_percent),
            (Measure::FilteredPercent, setup.target.filtered_percent),
            (Measure::SamplingPercent, details.sampling_percent),
            (Measure::CompanionPercent, details.companion_percent),
            (Measure::CompanionBugs, details.companion_bugs),
            (Measure::PeakMemoryMib, outcome.footprint.map(|footprint| footprint.peak_mib)),
            (Measure::PageFaultsPerRun, outcome.page_faults_per_run()),
            (Measure::BuildCpuSeconds, Some(builds.map(|build| build.build_cpu_seconds).sum())),
            (Measure::Edges, growth.last().map(|&edges| edges as f64)),
            (Measure::CorpusInputs, Some(corpus.len() as f64)),
            (Measure::SecondsToBug, outcome.findings.seconds_to_goal),
            (
                Measure::DistinctBugs,
                self.settings.count_bugs.then_some(outcome.findings.bugs.len() as f64),
            ),
            (
                Measure::FaultyFunctions,
                self.settings.count_bugs.then_some(outcome.findings.functions.len() as f64),
            ),
            (Measure::DeepBugs, deep_bugs.transpose()?.map(|count| count as f64)),
            (Measure::FuzzerMicrosecondsPerRun, overhead.and_then(Overhead::microseconds_per_run)),
            (
                Measure::FuzzerKibPerInput,
                overhead.and_then(|own| Some(own.private_kib? as f64 / corpus.len().max(1) as f64)),
            ),
        ];
        (record.executor, record.edge_growth) = (details.executor, growth);
        record.bugs = outcome.findings.bugs;
        record.measurements =
            values.into_iter().filter_map(|(measure, value)| Some((measure, value?))).collect();
        Ok(())
    }
}
