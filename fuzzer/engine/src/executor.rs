//! The client as a LibAFL executor, which also keeps count of runs and their cost.

use crate::client::{self, Client, Failure, Outcome, Run};
use crate::cost::{Allowance, COUNTED_LOGGING_SLOWDOWN, Clock, MILLISECOND, counted_cost};
use anyhow::Result;
use libafl::executors::{Executor, ExitKind, HasObservers};
use libafl::inputs::BytesInput;
use libafl_bolts::tuples::RefIndexable;
use memrezz_abi::channel::flags;
use memrezz_fuzzer_feedback::libafl_face::Observers;
use memrezz_triage::Stopped;
use std::ops::Range;
use std::time::Duration;

/// A persistent worker is replaced after this many runs, before its leaks and state pile up.
const RUNS_PER_WORKER: u64 = 100_000;
/// A logged run gets this many times the time-out.
const LOGGED_PATIENCE: u32 = 4;
/// For batches in which a run searches for leaks, and what one is charged when cost is counted.
const LEAK_ALLOWANCE: Allowance = Allowance::new(0.04, 20 * MILLISECOND);
const COUNTED_LEAK_CHECK: u64 = 2 * MILLISECOND;

pub const LOG_ACCESSES: u32 = flags::LOG_LOADS | flags::LOG_STORES;

pub struct ChannelExecutor {
    pub client: Client,
    pub clock: Clock,
    /// For one run without logging.
    pub timeout: Duration,
    /// The flags for the runs that LibAFL asks for.
    pub evaluation_flags: u32,
    /// Of the last inspection.
    pub outcome: Outcome,
    pub cost: u64,
    pub runs: u64,
    pub logged_runs: u64,
    worker_started_at_run: u64,
    leak_allowance: Allowance,
    observers: Observers,
}

impl ChannelExecutor {
    pub fn new(client: Client, clock: Clock, timeout: Duration) -> Self {
        Self {
            client,
            clock,
            timeout,
            evaluation_flags: 0,
            outcome: Outcome::default(),
            cost: 0,
            runs: 0,
            logged_runs: 0,
            worker_started_at_run: 0,
            leak_allowance: LEAK_ALLOWANCE,
            observers: Observers::default(),
        }
    }

    /// The last run that was inspected, or that failed in a batch.
    pub fn run(&self) -> &Run {
        &self.observers.0.run
    }

    pub fn inspect(&mut self, input: &[u8], flags: u32) -> Result<Option<Failure>> {
        let timeout = self.timeout_with(flags);
        let observer = &mut self.observers.0;
        self.outcome = self.client.inspect(input, flags, timeout, &mut observer.run)?;
        observer.rejected = self.outcome.slot.rejected != 0;
        let counted = self.count(1, flags, counted_cost(input, self.run()));
        let timed = self.outcome.slot.nanoseconds.clamp(1, timeout.as_nanos() as u64);
        self.cost = if self.clock.is_counted() { counted } else { timed };
        Ok(self.outcome.failure)
    }

    /// As [`Client::screen`]. `usual_cost` is what each run is charged when cost is counted.
    pub fn screen(
        &mut self,
        slots: Range<usize>,
        mut flags: u32,
        usual_cost: u64,
    ) -> Result<Option<(usize, Failure)>> {
        let is_worn = self.runs - self.worker_started_at_run >= RUNS_PER_WORKER
            || self.client.is_worker_swollen();
        if is_worn && self.client.executor() == client::Executor::Persistent {
            flags |= flags::NEW_WORKER;
            self.worker_started_at_run = self.runs;
        }
        let timeout = self.timeout_with(flags);
        let checks_leaks = self.client.hello().checks_leaks != 0;
        let started =
            checks_leaks.then(|| self.clock.now()).filter(|&now| self.leak_allowance.allows(now));
        self.client.leak_checks = started.is_some().into();
        let failed =
            self.client.screen(slots.clone(), flags, timeout, &mut self.observers.0.run)?;
        if let (Some(started), 0) = (started, std::mem::take(&mut self.client.leak_checks)) {
            let is_counted = self.clock.is_counted();
            self.leak_allowance.spend(if is_counted {
                COUNTED_LEAK_CHECK
            } else {
                self.clock.now() - started
            });
        }
        let end = failed.map_or(slots.end, |(slot, _)| slot + 1);
        self.count((end - slots.start) as u64, flags, usual_cost);
        Ok(failed)
    }

    fn timeout_with(&self, flags: u32) -> Duration {
        let is_logged = flags & (LOG_ACCESSES | flags::LOG_COMPARISONS) != 0;
        self.timeout * if is_logged { LOGGED_PATIENCE } else { 1 }
    }

    fn count(&mut self, runs: u64, flags: u32, unlogged_cost: u64) -> u64 {
        let is_logged = flags & LOG_ACCESSES != 0;
        self.runs += runs;
        self.logged_runs += if is_logged { runs } else { 0 };
        let cost = runs * unlogged_cost * if is_logged { COUNTED_LOGGING_SLOWDOWN } else { 1 };
        self.clock.count(cost);
        cost
    }
}

impl<EM, S, Z> Executor<EM, BytesInput, S, Z> for ChannelExecutor {
    fn run_target(
        &mut self,
        _fuzzer: &mut Z,
        _state: &mut S,
        _manager: &mut EM,
        input: &BytesInput,
    ) -> Result<ExitKind, libafl::Error> {
        match self.inspect(input.as_ref(), self.evaluation_flags) {
            Ok(None) => Ok(ExitKind::Ok),
            Ok(Some(Failure::Crash { .. })) => Ok(ExitKind::Crash),
            Ok(Some(Failure::OutOfMemory)) => Ok(ExitKind::Oom),
            Ok(Some(Failure::Timeout | Failure::Lost)) => Ok(ExitKind::Timeout),
            // LibAFL's error would keep only its text.
            Err(error) if error.is::<Stopped>() => {
                self.outcome = Outcome { failure: Some(Failure::Lost), ..Outcome::default() };
                Ok(ExitKind::Timeout)
            }
            Err(error) => Err(libafl::Error::illegal_state(format!("{error:#}"))),
        }
    }
}

impl HasObservers for ChannelExecutor {
    type Observers = Observers;

    fn observers(&self) -> RefIndexable<&Observers, Observers> {
        RefIndexable::from(&self.observers)
    }

    fn observers_mut(&mut self) -> RefIndexable<&mut Observers, Observers> {
        RefIndexable::from(&mut self.observers)
    }
}
