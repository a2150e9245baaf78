//! Checks now and then that snapshots still suit the target, and falls back to forking if not.

use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memrezz_target::executor::{ExecutorKind, late_start, selection};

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
    runs_at_last: u64,
    escapes_at_last: u64,
    /// Each build counts its own escapes.
    build: usize,
    drifts: u32,
}

impl Stage for ExecutorCheck {
    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let meter = &evaluator.meter;
        if self.build != meter.build {
            (self.build, self.escapes_at_last) = (meter.build, meter.executor.usage().escapes);
        }
        let runs = meter.runs - self.runs_at_last;
        let is_due = runs >= self.runs_at_last.clamp(FIRST_INTERVAL, LAST_INTERVAL);
        let is_selected = evaluator.state.options.executor.fixed().is_none();
        let starts_late = meter.executor.late_start().is_some();
        if !is_due
            || !is_selected && !starts_late
            || meter.executor.kind() != ExecutorKind::Snapshot
            || meter.is_over()
        {
            return Ok(());
        }
        if let Some(objection) =
            self.objection_to_snapshots(runs, evaluator)?.filter(|_| is_selected)
        {
            evaluator.meter.executor.restart(ExecutorKind::Fork)?;
            evaluator.state.events.note(format!("falling back to the fork executor: {objection}"));
        } else if starts_late && evaluator.meter.executor.late_start().is_none() {
            evaluator
                .state
                .events
                .note(format!("runs now start at main: {}", late_start::DISAGREEMENT));
        }
        self.runs_at_last = evaluator.meter.runs;
        self.escapes_at_last = evaluator.meter.executor.usage().escapes;
        Ok(())
    }
}

impl ExecutorCheck {
    fn objection_to_snapshots(
        &mut self,
        runs: u64,
        evaluator: &mut Evaluator,
    ) -> Result<Option<String>> {
        let (state, executor) = (&mut evaluator.state, &mut *evaluator.meter.executor);
        if selection::mostly_escape(
            executor.usage().escapes.saturating_sub(self.escapes_at_last),
            runs,
        ) && (state.options.is_repeatable() || !late_start::saves_much(executor))
        {
            return Ok(Some(selection::why_runs_escape(executor)));
        }
        let (entries, edges) = (&state.corpus.entries, &state.corpus.edges);
        let random = (0..RANDOM_INPUTS).map(|_| state.rand.below_or_zero(edges.len()));
        let members = (0..edges.len()).rev().take(NEWEST_INPUTS).chain(random);
        let sample: Vec<_> = members.map(|it| entries[edges.id(it)].input.to_vec()).collect();
        let comparison = selection::compare(executor, &sample, state.options.timeout.limit)?;
        self.drifts = if comparison.had_drifted { self.drifts + 1 } else { 0 };
        // Start-up may have set itself a deadline.
        if self.drifts >= MAX_LATE_DRIFTS && executor.late_start().is_some() {
            executor.give_up_late_start();
            self.drifts = 0;
        }
        let disagrees = comparison.disagrees || self.drifts >= MAX_DRIFTS;
        Ok(disagrees.then(|| selection::DISAGREEMENT.to_owned()))
    }
}
