//! Checks now and then that snapshots still suit the target, and falls back to forking if not.

use super::Campaign;
use crate::choice;
use crate::client::Executor;
use crate::schedule::Purpose;
use anyhow::Result;
use libafl::state::HasRand;
use libafl_bolts::rands::Rand;

/// The runs between checks double from the first number to the second.
const FIRST_INTERVAL: u64 = 10_000;
const LAST_INTERVAL: u64 = 2_000_000;
const NEWEST_INPUTS: usize = 3;
const RANDOM_INPUTS: usize = 3;
/// A long-lived process that has drifted at this many checks in a row will go on doing so.
const MAX_DRIFTS: u32 = 3;

#[derive(Default)]
pub struct Rechecks {
    runs_at_last: u64,
    escapes_at_last: u64,
    drifts: u32,
}

impl Rechecks {
    /// After a switch of builds. `escapes` are those that the new client has had so far.
    pub fn note_new_client(&mut self, escapes: u64) {
        self.escapes_at_last = escapes;
    }
}

impl Campaign<'_> {
    pub(super) fn recheck_if_due(&mut self) -> Result<()> {
        let runs = self.executor.runs - self.rechecks.runs_at_last;
        let is_due = runs >= self.rechecks.runs_at_last.clamp(FIRST_INTERVAL, LAST_INTERVAL);
        let chose_snapshots = self.options.executor.fixed().is_none()
            && self.executor.client.executor() == Executor::Snapshot;
        if !is_due || !chose_snapshots || self.is_over() {
            return Ok(());
        }
        if let Some(objection) = self.objection_to_snapshots(runs)? {
            self.executor.client.restart(Executor::Fork)?;
            self.events.note(format!("falling back to the fork executor: {objection}"));
        }
        self.rechecks.runs_at_last = self.executor.runs;
        self.rechecks.escapes_at_last = self.executor.client.escapes();
        Ok(())
    }

    fn objection_to_snapshots(&mut self, runs: u64) -> Result<Option<String>> {
        let escapes = self.executor.client.escapes().saturating_sub(self.rechecks.escapes_at_last);
        if choice::mostly_escape(escapes, runs) {
            return Ok(Some(choice::why_runs_escape(&self.executor.client)));
        }
        let (edges, rand) = (&self.schedule.edges, self.state.rand_mut());
        let mut members: Vec<usize> = (0..edges.len()).rev().take(NEWEST_INPUTS).collect();
        members.extend((0..RANDOM_INPUTS).map(|_| rand.below_or_zero(edges.len())));
        let sample =
            members.into_iter().map(|member| self.input_of(edges.id(member), Purpose::Edges));
        let sample = sample.collect::<Result<Vec<_>>>()?;
        let comparison =
            choice::compare(&mut self.executor.client, &sample, self.options.timeout.limit)?;
        self.rechecks.drifts = if comparison.had_drifted { self.rechecks.drifts + 1 } else { 0 };
        let disagrees = comparison.disagrees || self.rechecks.drifts >= MAX_DRIFTS;
        Ok(disagrees.then(|| choice::DISAGREEMENT.to_owned()))
    }
}
