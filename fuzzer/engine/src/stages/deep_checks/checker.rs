//! Makes the deep checks of a batch.
//!
//! A process for each input would cost more than most runs do. So a batch is screened in one
//! worker for each [`Role`], and only a suspect with a new error runs in a process of its own.

use crate::corpus::Origin;
use crate::evaluator::Evaluator;
use crate::stages::backlog::Candidate;
use anyhow::Result;
use memrezz_abi::channel::flags;
use memrezz_abi::deep::{Check, Checks, Role};
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use memrezz_target::executor::{FailedRun, Failure, MAX_BATCH_LEN, Request, hash_of_stack};
use memrezz_target::process::REPLAY_TIMEOUT;
use memrezz_target::stop;
use memrezz_target::verdict::Report;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A run with deep checks gets this many times the time-out of a plain one.
const PATIENCE: u32 = 5;
/// What a run and a new worker are charged when cost is counted.
const COUNTED_SLOWDOWN: u64 = 10;
const COUNTED_WORKER: u64 = MILLISECOND / 2;
const FRAMES_CANNOT_MOVE: &str = "warning: some inputs fail only when the check `return` moves their \
    frames, and get no deep checks; if the target scans its stack, leave that one out of --deep-checks";

pub struct Checker {
    checks: Checks,
    /// By [`place_of`] an error: how often screening has met it, or `None` once it is saved.
    suspicions: FxHashMap<u64, Option<u64>>,
    /// Whether the target has been seen to differ from itself.
    needs_control: bool,
    /// How many inputs to screen at once. A failure wastes the runs that were recorded after it.
    window: usize,
    /// Entries whose runs took too much time or memory.
    pub unfinished: usize,
    pub counted_cost: u64,
    pub must_stop: fn() -> bool,
}

/// A hash of the error's kind and of the instruction, whoever has called its function.
fn place_of(report: &Report) -> u64 {
    hash_of_stack(report, 1 + usize::from(report.is_in_library_call()))
}

impl Checker {
    pub fn new(checks: Checks) -> Self {
        Self {
            checks,
            suspicions: FxHashMap::default(),
            needs_control: false,
            window: MAX_BATCH_LEN,
            unfinished: 0,
            counted_cost: 0,
            must_stop: stop::is_requested,
        }
    }

    /// For the executor's batch, which holds the first of `candidates`. Returns how many are done with.
    pub fn check(&mut self, candidates: &[Candidate], evaluator: &mut Evaluator) -> Result<usize> {
        let (mut first, end) = (0, evaluator.meter.executor.batch().slots().end);
        while first < end && !(self.must_stop)() {
            first = self.screen(first..end.min(first + self.window), candidates, evaluator)?;
        }
        Ok(first)
    }

    /// Returns the first slot that is not done with.
    fn screen(
        &mut self,
        mut slots: Range<usize>,
        candidates: &[Candidate],
        evaluator: &mut Evaluator,
    ) -> Result<usize> {
        let compares = self.checks.contains(Check::Uninit);
        let roles =
            [(Role::Record, true), (Role::Control, self.needs_control), (Role::Compare, compares)];
        let (mut next, mut suspects) = (slots.end, Vec::new());
        for (role, _) in roles.into_iter().filter(|&(_, is_wanted)| is_wanted) {
            let checks =
                if role == Role::Record { self.checks } else { self.checks.without(Check::Bounds) };
            let request = self.request(checks, role, &candidates[slots.clone()], evaluator);
            let executor = &mut evaluator.meter.executor;
            let Some((slot, failure)) =
                executor.screen(slots.clone(), request, &mut Run::default())?
            else {
                continue;
            };
            if (self.must_stop)() {
                return Ok(slots.start);
            }
            let is_cut_short = matches!(failure, Failure::Timeout | Failure::OutOfMemory);
            self.unfinished += usize::from(is_cut_short && candidates[slot].number.is_some());
            let runs = executor.failed_runs();
            let run = runs.take_last().filter(|run| run.report.is_crash());
            suspects
                .extend(run.map(|run| (slot, FailedRun { earlier: runs.earlier_inputs(), ..run })));
            // A run is lost, among other causes, when the record has no room left for it.
            let is_retried = failure == Failure::Lost && slot > slots.start;
            (slots.end, next) = (slot, slot + usize::from(!is_retried));
        }
        let kept = if next == slots.end { self.window } else { 1 };
        self.window = (2 * (next - slots.start)).clamp(kept, MAX_BATCH_LEN);
        for (slot, run) in suspects {
            self.follow_up(run, &candidates[slot], evaluator)?;
        }
        Ok(next)
    }

    /// A suspicion that proves empty is looked into ever more seldom.
    fn follow_up(
        &mut self,
        suspect: FailedRun,
        candidate: &Candidate,
        evaluator: &mut Evaluator,
    ) -> Result<()> {
        let key = place_of(&suspect.report);
        let Some(count) = self.suspicions.entry(key).or_insert(Some(0)) else { return Ok(()) };
        *count += 1;
        let (count, check) = (*count, suspect.report.deep_check());
        if !count.is_power_of_two() {
            return Ok(());
        }
        let found = match self.confirm(check, candidate, evaluator)? {
            Some(run) => run,
            // It is not silenced, or it would not have come again. So it takes an earlier input.
            None if count > 1 && check == Some(Check::Return) && !suspect.earlier.is_empty() => {
                suspect
            }
            None => {
                self.needs_control |= check == Some(Check::Uninit);
                return Ok(());
            }
        };
        if place_of(&found.report) == key {
            self.suspicions.insert(key, None);
        }
        let origin = Origin::Mutant { parent: candidate.source, operation: "deep" };
        evaluator.save_failure(found, evaluator.meter.build, origin)
    }

    /// Runs the input as `memrezz replay` would, with the `suspected` check first.
    fn confirm(
        &mut self,
        suspected: Option<Check>,
        candidate: &Candidate,
        evaluator: &mut Evaluator,
    ) -> Result<Option<FailedRun>> {
        // Screening ended at the suspicion, so the other checks follow if that proves empty.
        let others = suspected.map_or(self.checks, |check| self.checks.without(check));
        for checks in suspected.map(Checks::only).into_iter().chain(others.in_turn()) {
            let Some(run) = self.run_alone(checks, candidate, evaluator)? else { continue };
            if run.report.deep_check().is_some() {
                return Ok(Some(run));
            }
            // Moving frames changes what a program that scans its own stack does.
            let plain = self.run_alone(Checks::NONE, candidate, evaluator)?;
            if plain.is_none()
                && checks.contains(Check::Return)
                && run.report.kind != "stack-overflow"
                && self.run_alone(checks.without(Check::Return), candidate, evaluator)?.is_none()
            {
                evaluator.state.events.note_once(FRAMES_CANNOT_MOVE.to_owned());
            }
            return Ok(plain);
        }
        Ok(None)
    }

    fn run_alone(
        &mut self,
        checks: Checks,
        candidate: &Candidate,
        evaluator: &mut Evaluator,
    ) -> Result<Option<FailedRun>> {
        let mut request =
            self.request(checks, Role::Whole, std::slice::from_ref(candidate), evaluator);
        request.flags |= flags::OWN_PROCESS;
        request.timeout = request.timeout.max(REPLAY_TIMEOUT);
        let executor = &mut evaluator.meter.executor;
        executor.inspect(&candidate.input, request, &mut Run::default())?;
        Ok(executor.failed_runs().take_last().filter(|run| run.report.is_crash()))
    }

    fn request(
        &mut self,
        checks: Checks,
        role: Role,
        candidates: &[Candidate],
        evaluator: &Evaluator,
    ) -> Request {
        let costs = candidates.iter().map(|it| it.cost);
        self.counted_cost += COUNTED_WORKER + COUNTED_SLOWDOWN * costs.clone().sum::<u64>();
        let timeout = PATIENCE * evaluator.meter.timeout_for(costs.max().unwrap_or(0));
        let flags = flags::deep(checks, role) | flags::LONG_QUARANTINE;
        let timeout = timeout.min(2 * evaluator.state.options.timeout.limit);
        Request { must_stop: self.must_stop, ..Request::new(flags, timeout) }
    }
}
