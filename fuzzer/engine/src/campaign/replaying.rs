//! Runs seeds and new entries once as `memrezz replay` would.
//!
//! A campaign's runs trade checks for speed: they share a process, are cut short, get only the start
//! of a long seed, and seldom search for leaks. What they would hide shows here.

use super::Campaign;
use super::entry::Origin;
use crate::client::{Executor, FailedRun, MAX_INPUT_LEN, Run};
use crate::cost::{Allowance, MILLISECOND};
use crate::schedule::Purpose;
use crate::tools::terminal::counted;
use crate::{output, stop};
use anyhow::Result;
use libafl::corpus::CorpusId;
use memrezz_triage::{REPLAY_TIMEOUT, Stopped, Verdict};
use nix::sys::signal::Signal;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const ALLOWANCE: Allowance = Allowance::new(0.01, 20 * MILLISECOND);
/// Each burst costs a persistent worker.
const LEAST_BURST: u64 = 10 * MILLISECOND;
/// A slow seed is run once the campaign can afford all of its time-out.
const SLOW_ALLOWANCE: Allowance = Allowance::new(0.25, 0);
/// What a replay is charged when cost is counted.
const COUNTED_COST: u64 = MILLISECOND / 2;
/// After the campaign, its entries get this share of its time, or the least. Its seeds are all run.
const FINAL_SHARE: f64 = 0.05;
const LEAST_FINAL_TIME: Duration = Duration::from_secs(2);

pub struct Replays {
    seeds: VecDeque<PathBuf>,
    /// Those that did not finish within the campaign's time-out.
    slow_seeds: VecDeque<PathBuf>,
    has_unloaded_seeds: bool,
    entries: VecDeque<CorpusId>,
    allowance: Allowance,
    slow_allowance: Allowance,
}

impl Replays {
    pub fn new() -> Self {
        let (seeds, slow_seeds, has_unloaded_seeds, entries) = Default::default();
        Self {
            seeds,
            slow_seeds,
            has_unloaded_seeds,
            entries,
            allowance: ALLOWANCE,
            slow_allowance: SLOW_ALLOWANCE,
        }
    }

    pub fn add_seed(&mut self, path: &Path, is_slow: bool) {
        // Seeds come smallest first, and the campaign has seen least of the largest.
        if is_slow { &mut self.slow_seeds } else { &mut self.seeds }.push_front(path.to_owned());
    }

    /// For one that the campaign has had no time to load. Another instance may replay it.
    pub fn add_unloaded_seed(&mut self, path: &Path, is_own: bool) {
        self.has_unloaded_seeds = true;
        if is_own {
            self.add_seed(path, false);
        }
    }

    /// Whether a resume would have no use for the seeds.
    pub fn is_done_with_seeds(&self) -> bool {
        self.waiting_seeds() == 0 && !self.has_unloaded_seeds
    }

    pub fn add_entry(&mut self, id: CorpusId) {
        self.entries.push_back(id);
    }

    fn waiting_seeds(&self) -> usize {
        self.seeds.len() + self.slow_seeds.len()
    }
}

impl Campaign<'_> {
    /// Otherwise the run in which an input is kept has a new process and a long quarantine, and so
    /// is as good as a replay.
    pub(super) fn needs_replays(&self) -> bool {
        let client = &self.executor.client;
        client.executor() == Executor::Persistent
            || client.is_afl_build()
            || client.hello().checks_leaks != 0
    }

    pub(super) fn replay_if_due(&mut self) -> Result<()> {
        let (now, patience) = (self.now(), self.replay_timeout());
        if u128::from(self.replays.slow_allowance.left(now)) >= patience.as_nanos()
            && let Some(seed) = self.replays.slow_seeds.pop_front()
        {
            self.replay_seed(seed, patience)?;
            self.replays.slow_allowance.spend(self.replay_cost(now, patience.as_nanos() as u64));
        }
        if self.replays.allowance.left(now) < LEAST_BURST {
            return Ok(());
        }
        while self.replays.allowance.allows(self.now()) && !stop::is_requested() {
            let started = self.now();
            if let Some(seed) = self.replays.seeds.pop_front() {
                self.replay_seed(seed, self.options.timeout.limit)?;
            } else if !self.replay_entry()? {
                break;
            }
            self.replays.allowance.spend(self.replay_cost(started, COUNTED_COST));
        }
        Ok(())
    }

    /// After the campaign's own runs.
    pub(super) fn finish_replays(&mut self) -> Result<()> {
        self.executor.client.must_stop = stop::is_interrupted;
        let waiting = self.replays.waiting_seeds();
        if (!self.replays.slow_seeds.is_empty() || waiting > 1000) && !self.is_settled() {
            self.events.note(format!("replaying {} before the end", counted(waiting, "seed")));
        }
        while !self.is_settled()
            && let Some(seed) = self.replays.seeds.pop_front()
        {
            self.replay_seed(seed, self.options.timeout.limit)?;
        }
        // One that hangs takes long, and the status of a campaign with a crash is settled.
        while !self.is_settled()
            && self.failures.saved_crashes == 0
            && let Some(seed) = self.replays.slow_seeds.pop_front()
        {
            self.replay_seed(seed, self.replay_timeout())?;
        }
        let time = self.final_time();
        let (started, is_timed) = (Instant::now(), !self.executor.clock.is_counted());
        while !(self.is_settled() || is_timed && started.elapsed() > time) && self.replay_entry()? {
        }

        let left = self.replays.waiting_seeds() + self.replays.entries.len();
        if left > 0 && !self.options.until_bug {
            self.events.note(format!(
                "there was no time to replay {}; resume with `-i -`, or give the seeds and the \
                 queue to `memrezz replay`",
                counted(left, "input")
            ));
        }
        Ok(())
    }

    /// Whether nothing more is to be run after the campaign.
    pub(super) fn is_settled(&self) -> bool {
        stop::is_interrupted()
            || self.options.until_bug
                && (self.failures.saved_crashes > 0 || output::failures(self.options) > 0)
    }

    pub(super) fn final_time(&self) -> Duration {
        Duration::from_nanos(self.now()).mul_f64(FINAL_SHARE).max(LEAST_FINAL_TIME)
    }

    fn replay_timeout(&self) -> Duration {
        self.options.timeout.limit.max(REPLAY_TIMEOUT)
    }

    fn replay_cost(&self, started: u64, counted: u64) -> u64 {
        if self.executor.clock.is_counted() { counted } else { self.now() - started }
    }

    /// Returns false if none was waiting.
    fn replay_entry(&mut self) -> Result<bool> {
        let Some(parent) = self.replays.entries.pop_front() else { return Ok(false) };
        let input = self.input_of(parent, Purpose::Memory)?;
        let origin = Origin::Mutant { parent, operation: "replay" };
        match self.replay(&input, self.options.timeout.limit)? {
            Some(run) if run.report.is_crash() => {
                self.handle_other_crash(run, self.builds.active, origin)?
            }
            _ => {}
        }
        Ok(true)
    }

    fn replay_seed(&mut self, path: PathBuf, timeout: Duration) -> Result<()> {
        // One that cannot be read has had its note.
        let Ok(input) = std::fs::read(&path) else { return Ok(()) };
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (origin, is_last_try) =
            (Origin::Seed { name: &name }, timeout == self.replay_timeout());
        match self.replay(&input, timeout)? {
            Some(run) if run.report.is_crash() => {
                self.handle_other_crash(run, self.builds.active, origin)?
            }
            Some(run) if is_last_try || run.report.kind != memrezz_abi::evidence::kind::TIMEOUT => {
                self.save_hang(run, origin)?;
            }
            Some(_) => self.replays.slow_seeds.push_back(path),
            None if (self.executor.client.must_stop)() => self.replays.add_seed(&path, is_last_try),
            None => {}
        }
        self.forget_seeds_if_done();
        Ok(())
    }

    /// The fork server serves where it can, since it spares the program's start-up.
    fn replay(&mut self, input: &[u8], timeout: Duration) -> Result<Option<FailedRun>> {
        let client = &mut self.executor.client;
        if input.len() <= MAX_INPUT_LEN && !client.is_afl_build() {
            client.inspect_thoroughly(input, 0, timeout, &mut Run::default())?;
            return Ok(client.take_failed_run());
        }
        let must_stop = client.must_stop;
        let verdict =
            self.programs.runner(self.builds.active, timeout, &must_stop).run_bare(&[input]);
        self.take_input_file_back()?;
        match verdict {
            Ok(Verdict::Failed(report)) => {
                Ok(Some(FailedRun::new(input, report, Signal::SIGABRT as i32)))
            }
            Err(error) if !error.is::<Stopped>() => Err(error),
            _ => Ok(None),
        }
    }
}
