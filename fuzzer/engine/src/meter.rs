//! Makes the campaign's runs, and keeps count of them and of their cost.

use crate::clock::{COUNTED_LOGGING_SLOWDOWN, COUNTED_STEP, Clock, counted_cost};
use crate::corpus::{Corpus, EntryId};
use crate::options::{Options, Timeout};
use anyhow::Result;
use memrezz_abi::channel::flags;
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use memrezz_target::executor::{Executor, ExecutorKind, Failure, Outcome, Request};
use memrezz_target::stop;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A persistent worker is replaced after this many runs, before its leaks and state pile up.
const RUNS_PER_WORKER: u64 = 100_000;
/// A logged run gets this many times the time-out.
const LOGGED_PATIENCE: u32 = 4;
/// For batches in which a run searches for leaks, and what one is charged when cost is counted.
const LEAK_CHECKS: Terms = Terms::fixed(0.04, 20 * MILLISECOND);
const COUNTED_LEAK_CHECK: u64 = 2 * MILLISECOND;

/// A run that counts steps ends after one for each so many nanoseconds of the time-out. That is
/// well before it would time out, so timing changes no count.
const TIME_FOR_A_STEP: u64 = 32;
const STEP_COUNTING_SLOWDOWN: u64 = 10;

/// The automatic time-out is this many times the cost of the entry, or of a usual one.
const TIMEOUT_FACTOR: u64 = 8;
const LEAST_TIMEOUT: Duration = Duration::from_millis(20);
/// It applies while [`SLOW_RUNS`] is overdrawn.
const LEAST_TIGHT_TIMEOUT: Duration = Duration::from_millis(3);
/// Replacing an emulated worker costs about this much.
const LEAST_EMULATED_TIMEOUT: Duration = Duration::from_millis(20);
/// For what mutants take beyond the tight time-out. A few slow ones would else use most of the time.
const SLOW_RUNS: Terms = Terms::fixed(0.03, 50 * MILLISECOND);

#[derive(Clone, Default)]
pub struct Inspection {
    /// Its edges are also those of a run that has since failed in a batch.
    pub run: Run,
    pub outcome: Outcome,
    pub cost: u64,
}

/// What the inputs at hand are taken to cost, without logging.
#[derive(Clone, Copy, Default)]
pub struct Expectation {
    /// `None` gives them the full time-out.
    pub cost: Option<u64>,
    /// The [`Meter::loop_cost_of`] their parent.
    pub loop_cost: u64,
}

pub struct Meter {
    pub executor: Box<dyn Executor>,
    /// The number of the program that it runs.
    pub build: usize,
    pub clock: Clock,
    pub scheduler: Scheduler,
    pub expected: Expectation,
    pub last: Inspection,
    pub runs: u64,
    pub logged_runs: u64,
    most_runs: u64,
    given_timeout: Timeout,
    slow_runs: Account,
    worker_started_at_run: u64,
    last_bypassed_run: Option<u64>,
    leak_checks: Account,
}

impl Meter {
    pub fn new(executor: Box<dyn Executor>, mut scheduler: Scheduler, options: &Options) -> Self {
        Self {
            executor,
            build: 0,
            clock: Clock::new(options.is_repeatable()),
            leak_checks: scheduler.open(LEAK_CHECKS),
            slow_runs: scheduler.open(SLOW_RUNS),
            scheduler,
            expected: Expectation::default(),
            last: Inspection::default(),
            runs: 0,
            logged_runs: 0,
            most_runs: options.runs.unwrap_or(u64::MAX),
            given_timeout: options.timeout,
            worker_started_at_run: 0,
            last_bypassed_run: None,
        }
    }

    /// Also brings the scheduler up to date.
    pub fn now(&mut self) -> u64 {
        let now = self.clock.now();
        self.scheduler.advance_to(now);
        now
    }

    pub fn charge_since(&mut self, account: Account, started: u64) {
        let cost = self.now() - started;
        self.scheduler.charge(account, cost);
    }

    /// For work that the counted clock does not see.
    pub fn charge_since_or_count(&mut self, account: Account, started: u64, counted: u64) {
        let cost = if self.clock.is_counted() { counted } else { self.now() - started };
        self.scheduler.charge(account, cost);
    }

    pub fn charge_real_time(&mut self, account: Account, time: Duration) {
        self.scheduler.charge(account, time.mul_f64(self.clock.rate()).as_nanos() as u64);
    }

    pub fn runs_left(&self) -> u64 {
        self.most_runs.saturating_sub(self.runs)
    }

    pub fn is_over(&self) -> bool {
        stop::is_requested() || self.runs_left() == 0
    }

    /// The following inputs are made from this entry.
    pub fn expect_mutants_of(&mut self, id: EntryId, corpus: &Corpus) {
        let entry = &corpus.entries[id];
        let cost = Some(entry.cost.max(corpus.edges.usual_cost()));
        self.expected = Expectation { cost, loop_cost: entry.loop_cost };
    }

    /// What a run of `input` is to be counted at beyond its hits, which wrap in long loops. That
    /// takes a slow run, which is not one of the campaign's runs.
    pub fn loop_cost_of(&mut self, input: &[u8]) -> Result<u64> {
        if !self.clock.is_counted() || self.executor.target().is_emulated() || self.is_over() {
            return Ok(0);
        }
        let most_steps = self.given_timeout.limit.as_nanos() as u64 / TIME_FOR_A_STEP;
        self.executor.batch().channel.steps_left.store(most_steps, Relaxed);
        let mut run = Run::default();
        self.executor.inspect(input, self.patiently(flags::COUNT_STEPS), &mut run)?;
        let steps_left = self.executor.batch().channel.steps_left.load(Relaxed);
        let steps = most_steps.saturating_sub(steps_left);
        let cost = (COUNTED_STEP * steps).saturating_sub(counted_cost(input, &run));
        self.clock.count(STEP_COUNTING_SLOWDOWN * cost);
        Ok(cost)
    }

    /// For one run without logging.
    pub fn timeout(&self) -> Duration {
        self.expected.cost.map_or(self.given_timeout.limit, |cost| self.timeout_for(cost))
    }

    /// For inputs that are expected to cost `cost`.
    pub fn timeout_for(&self, cost: u64) -> Duration {
        let is_tight = !self.scheduler.allows(self.slow_runs);
        self.timeout_from(if is_tight { LEAST_TIGHT_TIMEOUT } else { LEAST_TIMEOUT }, cost)
    }

    fn timeout_from(&self, least: Duration, cost: u64) -> Duration {
        let Timeout { limit, is_automatic } = self.given_timeout;
        if !is_automatic || self.clock.is_counted() {
            return limit;
        }
        let least =
            if self.executor.target().is_emulated() { LEAST_EMULATED_TIMEOUT } else { least };
        Duration::from_nanos(TIMEOUT_FACTOR * cost).max(least).min(limit)
    }

    /// For the `slots` that finished, and a run that `timed_out` after them.
    fn charge_slow_runs(&mut self, flags: u32, slots: Range<usize>, timed_out: Option<Duration>) {
        let Some(cost) = self.expected.cost else { return };
        let tight = request(flags, self.timeout_from(LEAST_TIGHT_TIMEOUT, cost)).timeout;
        let times =
            slots.map(|slot| Duration::from_nanos(self.executor.batch().slot(slot).nanoseconds));
        let excess =
            times.chain(timed_out).map(|it| it.min(self.given_timeout.limit).saturating_sub(tight));
        self.scheduler.charge(self.slow_runs, excess.sum::<Duration>().as_nanos() as u64);
    }

    pub fn inspect(&mut self, input: &[u8], flags: u32) -> Result<Option<Failure>> {
        self.inspect_as(input, self.request(flags))
    }

    pub fn request(&self, flags: u32) -> Request {
        request(flags, self.timeout())
    }

    /// A request that only a hang times out under.
    pub fn patiently(&self, flags: u32) -> Request {
        request(flags, self.given_timeout.limit)
    }

    pub fn inspect_as(&mut self, input: &[u8], request: Request) -> Result<Option<Failure>> {
        self.last.outcome = self.executor.inspect(input, request, &mut self.last.run)?;
        let unlogged = counted_cost(input, &self.last.run) + self.expected.loop_cost;
        let counted = self.count(1, request.flags, unlogged);
        let timed = self.last.outcome.slot.nanoseconds.clamp(1, request.timeout.as_nanos() as u64);
        self.last.cost = if self.clock.is_counted() { counted } else { timed };
        Ok(self.last.outcome.failure)
    }

    /// As [`Executor::screen`]. `usual_cost` is what each run is charged when cost is counted.
    pub fn screen(
        &mut self,
        slots: Range<usize>,
        flags: u32,
        usual_cost: u64,
    ) -> Result<Option<(usize, Failure)>> {
        let (mut request, started) = (self.request(flags), self.now());
        let is_worn = self.runs - self.worker_started_at_run >= RUNS_PER_WORKER
            || self.executor.usage().is_worker_swollen;
        if is_worn && self.executor.kind() == ExecutorKind::Persistent {
            request.flags |= flags::NEW_WORKER;
            self.worker_started_at_run = self.runs;
        }
        let may_check = self.executor.hello().checks_leaks != 0;
        request.leak_checks = (may_check && self.scheduler.allows(self.leak_checks)).into();
        let failed = self.executor.screen(slots.clone(), request, &mut self.last.run)?;
        if self.executor.batch().channel.request.leak_checks < request.leak_checks {
            self.charge_since_or_count(self.leak_checks, started, COUNTED_LEAK_CHECK);
        }
        let timed_out = matches!(failed, Some((_, Failure::Timeout))).then_some(request.timeout);
        self.charge_slow_runs(
            flags,
            slots.start..failed.map_or(slots.end, |(slot, _)| slot),
            timed_out,
        );
        let end = failed.map_or(slots.end, |(slot, _)| slot + 1);
        self.count((end - slots.start) as u64, flags, usual_cost);
        Ok(failed)
    }

    /// Whether a run with checksums bypassed may have left its state to the one that has just failed.
    pub fn failure_follows_bypass(&mut self) -> bool {
        let runs_before = self.executor.failed_runs().runs_before_last() as u64;
        self.last_bypassed_run.is_some_and(|run| self.runs - run <= runs_before)
    }

    /// After a run outside the campaign. The runtime may assume that only it writes the file.
    pub fn take_input_file_back(&mut self) -> Result<()> {
        match self.executor.target().fixed_input_file() {
            Some(_) => self.executor.restart(self.executor.kind()),
            None => Ok(()),
        }
    }

    fn count(&mut self, runs: u64, flags: u32, unlogged_cost: u64) -> u64 {
        let is_logged =
            flags & (flags::LOG_ACCESSES | flags::LOG_DISTANCES | flags::LOG_STRINGS) != 0;
        self.runs += runs;
        if flags & flags::BYPASS != 0 {
            self.last_bypassed_run = Some(self.runs);
        }
        self.logged_runs += if is_logged { runs } else { 0 };
        let cost = runs * unlogged_cost * if is_logged { COUNTED_LOGGING_SLOWDOWN } else { 1 };
        self.clock.count(cost);
        cost
    }
}

fn request(flags: u32, timeout: Duration) -> Request {
    let is_logged = flags & flags::LOGS != 0;
    Request::new(flags, timeout * if is_logged { LOGGED_PATIENCE } else { 1 })
}
