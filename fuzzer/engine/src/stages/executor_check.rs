//! Checks now and then that snapshots still suit the target, and falls back to forking if not. It
//! returns to them if they were only slower, and no longer are.

use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memrezz_target::executor::selection::{self, Comparison};
use memrezz_target::executor::{Executor, ExecutorKind, late_start};

/// The runs between checks double from the first number to the second.
const FIRST_INTERVAL: u64 = 10_000;
const LAST_INTERVAL: u64 = 2_000_000;
const NEWEST_INPUTS: usize = 3;
const RANDOM_INPUTS: usize = 3;
/// A long-lived process that has drifted at this many checks in a row will go on doing so.
const MAX_DRIFTS: u32 = 3;
const MAX_LATE_DRIFTS: u32 = 2;

#[derive(Default)]
pub struct ExecutorCheck {
    forks_for_speed: bool,
    interval: u64,
    runs_at_last: u64,
    escapes_at_last: u64,
    /// Each build counts its own escapes.
    build: usize,
    drifts: u32,
    /// What a late start has spared each run, if there was one at the last turn.
    spared: Option<u64>,
}

impl Stage for ExecutorCheck {
    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        self.follow_late_start(evaluator);
        let meter = &evaluator.meter;
        if self.build != meter.build {
            (self.build, self.escapes_at_last) = (meter.build, meter.executor.usage().escapes);
        }
        let runs = meter.runs - self.runs_at_last;
        let is_due = runs >= self.interval.clamp(FIRST_INTERVAL, LAST_INTERVAL);
        let is_selected = evaluator.state.options.executor.fixed().is_none();
        let starts_late = meter.executor.late_start().is_some();
        let kind = meter.executor.kind();
        let is_open = match kind {
            ExecutorKind::Snapshot => is_selected || starts_late,
            ExecutorKind::Fork => self.forks_for_speed,
            ExecutorKind::Persistent => false,
        };
        if !is_due || !is_open || meter.is_over() {
            return Ok(());
        }
        if kind == ExecutorKind::Fork {
            self.try_snapshots_again(evaluator)?;
        } else if let Some(objection) =
            self.objection_to_snapshots(runs, evaluator)?.filter(|_| is_selected)
        {
            evaluator.meter.executor.restart(ExecutorKind::Fork)?;
            evaluator.state.events.note(format!("falling back to the fork executor: {objection}"));
        }
        self.follow_late_start(evaluator);
        self.interval =
            if evaluator.meter.executor.kind() == kind { self.interval + runs } else { 0 };
        self.runs_at_last = evaluator.meter.runs;
        self.escapes_at_last = evaluator.meter.executor.usage().escapes;
        Ok(())
    }
}

impl ExecutorCheck {
    pub fn new(forks_for_speed: bool) -> Self {
        Self { forks_for_speed, ..Self::default() }
    }

    /// Time-outs go by the entries' costs, which lack start-up.
    fn follow_late_start(&mut self, Evaluator { state, meter, .. }: &mut Evaluator) {
        let spared = meter.executor.late_start().map(|it| it.nanoseconds);
        if let (Some(lost), None) = (std::mem::replace(&mut self.spared, spared), spared)
            && self.build == meter.build
        {
            let cost = if meter.clock.is_counted() { 0 } else { lost };
            state.corpus.add_to_costs(cost);
            meter.expected.cost = meter.expected.cost.map(|it| it + cost);
            state
                .events
                .note("runs now start at main, since a later snapshot no longer suits the target");
        }
    }

    fn objection_to_snapshots(
        &mut self,
        runs: u64,
        evaluator: &mut Evaluator,
    ) -> Result<Option<String>> {
        let (state, executor) = (&mut evaluator.state, &mut *evaluator.meter.executor);
        if selection::mostly_escape(
            executor.usage().escapes.saturating_sub(self.escapes_at_last),
            runs,
        ) && !late_start::saves_much(executor, !state.options.is_repeatable())
        {
            if !late_start::may_cause_escapes(executor) {
                return Ok(Some(selection::why_runs_escape(executor)));
            }
            executor.give_up_late_start();
            return Ok(None);
        }
        let comparison = compare_on_sample(state, executor)?;
        self.drifts = if comparison.had_drifted { self.drifts + 1 } else { 0 };
        // Start-up may have set itself a deadline.
        if self.drifts >= MAX_LATE_DRIFTS && executor.late_start().is_some() {
            executor.give_up_late_start();
            self.drifts = 0;
        }
        if comparison.disagrees || self.drifts >= MAX_DRIFTS {
            return Ok(Some(selection::DISAGREEMENT.to_owned()));
        }
        let objection = comparison.favours_fork().filter(|_| !state.options.is_repeatable());
        self.forks_for_speed = objection.is_some();
        Ok(objection)
    }

    fn try_snapshots_again(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        let (state, executor) = (&mut evaluator.state, &mut *evaluator.meter.executor);
        executor.restart(ExecutorKind::Snapshot)?;
        let comparison = compare_on_sample(state, executor)?;
        let reason = comparison.favours_snapshots();
        self.forks_for_speed = reason.is_none() && !comparison.disagrees;
        match reason {
            Some(reason) => state.events.note(format!("using the snapshot executor: {reason}")),
            None => executor.restart(ExecutorKind::Fork)?,
        }
        Ok(())
    }
}

fn compare_on_sample(state: &mut State, executor: &mut dyn Executor) -> Result<Comparison> {
    let (entries, edges) = (&state.corpus.entries, &state.corpus.edges);
    let random = (0..RANDOM_INPUTS).map(|_| state.rand.below_or_zero(edges.len()));
    let members = (0..edges.len()).rev().take(NEWEST_INPUTS).chain(random);
    let sample: Vec<_> = members.map(|it| entries[edges.id(it)].input.to_vec()).collect();
    selection::compare(executor, &sample, state.options.timeout.limit)
}
