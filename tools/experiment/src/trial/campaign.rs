//! Running one fuzzer for one budget, and watching it from outside.

use super::findings::Findings;
use super::overhead::Overhead;
use crate::files::{self, seconds_between};
use crate::footprint::{Footprint, POLL};
use crate::fuzzer::workspace::{GRACE, Workspace};
use crate::fuzzer::{Launch, Progress, Setup};
use crate::process::{self, Running};
use crate::subject::{Bug, Target};
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

/// libFuzzer cannot be given less.
const SHORTEST_LAUNCH_SECONDS: u64 = 2;

pub struct Campaign<'a> {
    pub setup: &'a Setup<'a>,
    pub seeds: &'a [PathBuf],
    pub seconds: u64,
    pub runs: Option<u64>,
    pub max_input_bytes: usize,
    pub random_seed: u32,
    /// The build that tells which bug a crash shows.
    pub judge: Option<&'a Target>,
    /// The bug that ends the campaign.
    pub goal: Option<&'a Bug>,
    pub measure_fuzzer: bool,
    pub core: usize,
}

pub struct Outcome {
    pub workspace: Workspace,
    /// Over all launches, if the target was ever seen.
    pub footprint: Option<Footprint>,
    pub findings: Findings,
    pub overhead: Option<Overhead>,
    pub start: SystemTime,
    /// With those of start-up, which `runs` leaves out.
    all_runs: f64,
    runs: f64,
    running_seconds: f64,
}

impl Campaign<'_> {
    pub fn run(&self) -> Result<Outcome> {
        let workspace = Workspace::new()?;
        files::copy_into(self.seeds, &workspace.seeds())?;
        let mut outcome = Outcome {
            workspace,
            footprint: None,
            findings: Findings::default(),
            overhead: self.measure_fuzzer.then(Overhead::default),
            start: SystemTime::now(),
            all_runs: 0.0,
            runs: 0.0,
            running_seconds: 0.0,
        };
        for restarts in 0.. {
            let seconds = self.seconds.saturating_sub(outcome.start.elapsed()?.as_secs());
            let runs = self.runs.map(|runs| runs.saturating_sub(outcome.all_runs as u64));
            if seconds < SHORTEST_LAUNCH_SECONDS
                || runs == Some(0)
                || outcome.findings.seconds_to_goal.is_some()
            {
                break;
            }
            let launch = Launch {
                seconds,
                runs,
                max_input_bytes: self.max_input_bytes,
                // The same seed would lead straight back to the same crash.
                random_seed: self.random_seed + (restarts << 16),
                has_seeds: !self.seeds.is_empty(),
            };
            self.launch(&launch, &mut outcome)?;
            if !self.setup.fuzzer.stops_at_crash() {
                break;
            }
        }
        self.judge_new_crashes(&mut outcome)?;
        Ok(outcome)
    }

    fn launch(&self, launch: &Launch, outcome: &mut Outcome) -> Result<()> {
        let (setup, fuzzer) = (self.setup, self.setup.fuzzer);
        let mut command = fuzzer.command(setup, &outcome.workspace, launch)?;
        let _busy_loops: Vec<_> = (0..setup.contestant.busy_loops)
            .map(|_| Running::busy_loop_on(self.core))
            .collect::<Result<_>>()?;
        let launched = Progress { runs: 0.0, time: SystemTime::now() };
        let mut running = outcome.workspace.start(self.core, &mut command)?;
        let (mut first, mut footprint) = (None, None);
        let limit = (Duration::from_secs(launch.seconds) + GRACE).as_secs_f64();
        let status = loop {
            // Before the crashes are judged, which can take longer than the grace.
            let is_late = seconds_between(launched.time, SystemTime::now()) >= limit;
            let status = running.wait_for(Duration::ZERO)?;
            if self.goal.is_some() {
                self.judge_new_crashes(outcome)?;
            }
            if status.is_some() || outcome.findings.seconds_to_goal.is_some() {
                break running.stop()?;
            }
            ensure!(!is_late, "the fuzzer did not stop at its time limit");
            if first.is_none() || outcome.overhead.is_some() {
                let progress = fuzzer.progress(&outcome.workspace);
                first = first.or(progress);
                if let Some((overhead, progress)) = outcome.overhead.as_mut().zip(progress) {
                    overhead.sample(running.id(), progress.runs);
                }
            }
            footprint = Footprint::peak(footprint, &setup.builds(), outcome.workspace.root());
            thread::sleep(POLL);
        };

        let last = fuzzer.progress(&outcome.workspace);
        let has_dropped_inputs = fuzzer.drop_failed_inputs(&outcome.workspace)?;
        ensure!(
            outcome.findings.seconds_to_goal.is_some()
                || has_dropped_inputs
                || fuzzer.ended_well(status, &outcome.workspace),
            "the fuzzer ended with {status}:\n{}",
            process::log_tail(&outcome.workspace.log())
        );
        // Otherwise a contestant with ASan and CmpLog could be measured without ASan, unnoticed.
        let unseen = first.is_some() && footprint.is_none();
        ensure!(
            setup.cmplog.is_none() || !unseen,
            "AFL++ ran the CmpLog binary in place of the target; use another release of it"
        );
        outcome.footprint = outcome.footprint.into_iter().chain(footprint).reduce(Footprint::and);
        if let Some(last) = last {
            let end = launched.time + Duration::from_secs(launch.seconds);
            let end = fuzzer.checks_corpus_at_end().then_some(end);
            let (runs, seconds) = window(launched, first, last, end);
            outcome.all_runs += last.runs;
            outcome.runs += runs;
            outcome.running_seconds += seconds;
        }
        Ok(())
    }

    fn judge_new_crashes(&self, outcome: &mut Outcome) -> Result<()> {
        let Some(judge) = self.judge else { return Ok(()) };
        for path in self.setup.fuzzer.crashes(&outcome.workspace)? {
            let crash = outcome.findings.read_if_new(path, outcome.start);
            if let Some(crash) = crash.filter(|crash| crash.seconds <= self.seconds as f64) {
                outcome.findings.judge(crash, judge, self.goal)?;
            }
        }
        Ok(())
    }
}

impl Outcome {
    pub fn page_faults_per_run(&self) -> Option<f64> {
        Some(self.footprint.filter(|_| self.all_runs > 0.0)?.page_faults / self.all_runs)
    }

    pub fn runs_per_second(&self) -> Option<f64> {
        (self.running_seconds > 0.0).then(|| self.runs / self.running_seconds)
    }
}

/// The runs and seconds from the first published progress to the last, which leaves out start-up
/// and calibration. If the first came too late to leave a fair sample, the whole launch counts.
/// What a fuzzer does after a known `end` of its fuzzing is left out too.
fn window(
    launched: Progress,
    first: Option<Progress>,
    mut last: Progress,
    end: Option<SystemTime>,
) -> (f64, f64) {
    last.time = end.map_or(last.time, |end| end.min(last.time));
    let is_early = |first: &Progress| {
        seconds_between(first.time, last.time) >= seconds_between(launched.time, last.time) / 4.0
    };
    let from = first.filter(is_early).unwrap_or(launched);
    (last.runs - from.runs, seconds_between(from.time, last.time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64, runs: f64) -> Progress {
        Progress { runs, time: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds) }
    }

    #[test]
    fn start_up_is_left_out_of_the_rate() {
        assert_eq!(window(at(0, 0.0), Some(at(2, 50.0)), at(8, 650.0), None), (600.0, 6.0));
    }

    #[test]
    fn checks_after_the_end_are_left_out_of_the_rate() {
        let rate =
            |end| window(at(0, 0.0), Some(at(2, 50.0)), at(11, 650.0), Some(at(end, 0.0).time));
        assert_eq!([8, 20].map(rate), [(600.0, 6.0), (600.0, 9.0)]);
    }

    #[test]
    fn a_fuzzer_that_publishes_only_at_its_end_is_timed_from_its_launch() {
        assert_eq!(window(at(0, 0.0), Some(at(8, 650.0)), at(8, 650.0), None), (650.0, 8.0));
        assert_eq!(window(at(0, 0.0), None, at(8, 650.0), None), (650.0, 8.0));
    }
}
