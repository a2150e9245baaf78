//! Runs each entry with a new edge once as `memrezz replay` would.
//!
//! A campaign's runs trade checks for speed: they share a process, are cut short, get only the start
//! of a long seed, and seldom search for leaks. What they would hide shows here.

use crate::corpus::{Entry, EntryId, Origin, Purpose};
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn, final_time};
use anyhow::Result;
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use memrezz_target::executor::{Executor, ExecutorKind, FailedRun, MAX_INPUT_LEN, Request};
use memrezz_target::stop::{self, Stopped};
use memrezz_target::terminal::counted;
use memrezz_target::verdict::Verdict;
use nix::sys::signal::Signal::SIGABRT;
use std::time::{Duration, Instant};

pub const TERMS: Terms = Terms::fixed(0.01, 20 * MILLISECOND);
/// Each burst costs a persistent worker.
const LEAST_BURST: u64 = 10 * MILLISECOND;
/// What a replay is charged when cost is counted. The clock stands still meanwhile, so that the
/// campaign is the same under every executor.
pub const COUNTED_COST: u64 = MILLISECOND / 2;

pub struct Replay {
    replayer: Replayer,
    /// The entries before this one are done with.
    next: EntryId,
}

impl Stage for Replay {
    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let is_due = self.replayer.is_due(evaluator);
        while is_due && self.replayer.may_go_on(evaluator) && self.replay_next(evaluator)? {}
        Ok(())
    }

    fn finish(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.replayer.must_stop = stop::is_interrupted;
        let (started, time) = (Instant::now(), final_time(evaluator));
        while !evaluator.is_settled()
            && (evaluator.meter.clock.is_counted() || started.elapsed() < time)
            && self.replay_next(evaluator)?
        {}
        let left = std::iter::from_fn(|| self.take_next(evaluator)).count();
        note_unreplayed(left, "input", "the queue", evaluator);
        Ok(())
    }
}

impl Replay {
    pub fn new(scheduler: &mut Scheduler) -> Self {
        Self { replayer: Replayer::new(TERMS, COUNTED_COST, scheduler), next: 0 }
    }

    /// Seeds are replayed from their own files.
    fn take_next(&mut self, evaluator: &Evaluator) -> Option<EntryId> {
        let waits = |entry: &Entry| entry.has_new_edges && !entry.is_seed;
        let entries = evaluator.state.corpus.entries.iter().enumerate().skip(self.next);
        needs_replays(&*evaluator.meter.executor).then_some(())?;
        entries.inspect(|_| self.next += 1).find_map(|(id, entry)| waits(entry).then_some(id))
    }

    /// Returns false if none was waiting.
    fn replay_next(&mut self, evaluator: &mut Evaluator) -> Result<bool> {
        let Some(parent) = self.take_next(evaluator) else { return Ok(false) };
        let input = evaluator.state.corpus.entries[parent].input_for(Purpose::Memory).to_vec();
        let failed = self.replayer.run(&input, evaluator.state.options.timeout.limit, evaluator)?;
        if let Some(run) = failed.filter(|run| run.report.is_crash()) {
            let origin = Origin::Mutant { parent, operation: "replay" };
            evaluator.save_failure(run, evaluator.meter.build, origin)?;
        }
        Ok(true)
    }
}

/// Otherwise the run in which an input is kept has a new process and a long quarantine, and so is
/// as good as a replay.
pub fn needs_replays(executor: &dyn Executor) -> bool {
    executor.kind() == ExecutorKind::Persistent
        || executor.is_afl_build()
        || executor.hello().checks_leaks != 0
}

pub struct Replayer {
    pub account: Account,
    /// After the campaign, only an interruption stops a replay.
    pub must_stop: fn() -> bool,
    counted_cost: u64,
}

impl Replayer {
    pub fn new(terms: Terms, counted_cost: u64, scheduler: &mut Scheduler) -> Self {
        Self { account: scheduler.open(terms), must_stop: stop::is_requested, counted_cost }
    }

    pub fn is_due(&self, evaluator: &Evaluator) -> bool {
        evaluator.meter.scheduler.left(self.account) >= LEAST_BURST
    }

    pub fn may_go_on(&self, evaluator: &Evaluator) -> bool {
        evaluator.meter.scheduler.allows(self.account) && !stop::is_requested()
    }

    /// The fork server serves where it can, since it spares the program's start-up.
    pub fn run(
        &self,
        input: &[u8],
        timeout: Duration,
        Evaluator { state, meter, .. }: &mut Evaluator,
    ) -> Result<Option<FailedRun>> {
        let (must_stop, started) = (self.must_stop, meter.now());
        let failed = if input.len() <= MAX_INPUT_LEN && !meter.executor.is_afl_build() {
            let request = Request { must_stop, ..Request::thorough(0, timeout) };
            meter.executor.inspect(input, request, &mut Run::default())?;
            meter.executor.failed_runs().take_last()
        } else {
            let verdict =
                state.programs.runner(meter.build, timeout, &must_stop).run_bare(&[input]);
            meter.take_input_file_back()?;
            match verdict {
                Ok(Verdict::Failed(report)) => Some(FailedRun::new(input, report, SIGABRT as i32)),
                Err(error) if !error.is::<Stopped>() => return Err(error),
                _ => None,
            }
        };
        meter.charge_since_or_count(self.account, started, self.counted_cost);
        Ok(failed)
    }
}

pub fn note_unreplayed(count: usize, noun: &str, place: &str, evaluator: &Evaluator) {
    if count > 0 && !evaluator.state.options.until_bug {
        evaluator.state.events.note(format!(
            "there was no time to replay {}; resume with `-i -`, or give {place} to `memrezz replay`",
            counted(count, noun)
        ));
    }
}
