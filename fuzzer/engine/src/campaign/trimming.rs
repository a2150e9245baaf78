//! Shortens an entry, keeping what it was kept for.

use super::Campaign;
use super::entry::Reasons;
use super::turn::Turn;
use crate::client::{Failure, Run};
use crate::cost::{Allowance, MILLISECOND};
use crate::output::Shelf;
use crate::schedule::Purpose;
use anyhow::Result;
use libafl::corpus::Corpus;
use libafl::state::HasCorpus;
use memrezz_abi::channel::flags;

pub const ALLOWANCE: Allowance = Allowance::new(0.08, 50 * MILLISECOND);

const MAX_RUNS: usize = 128;
const SHORTEST: usize = 4;
/// Seeds and memory finds keep this much: bytes that change no edge yet may be their next step.
const SHORTEST_WITH_SPARE: usize = 64;

/// What a shorter input must still show.
struct Goal {
    /// In order.
    edges: Vec<u32>,
    reasons: Reasons,
}

impl Goal {
    fn is_met_by(&self, run: &Run) -> bool {
        let mut taken = run.hits.iter().map(|hit| hit.edge);
        self.edges.iter().all(|&edge| taken.find(|&other| other >= edge) == Some(edge))
            && self.reasons.hits.iter().all(|hit| run.bucket_of(hit.edge) == hit.bucket())
            && self.reasons.features.iter().all(|feature| run.shows(feature))
    }
}

impl Campaign<'_> {
    pub(super) fn trim_if_due(&mut self, turn: &mut Turn) -> Result<()> {
        let started = self.now();
        let is_affordable = self.trimming.allows(started)
            && (turn.purpose == Purpose::Edges
                || self.logging.flags_for(turn.purpose, started) != 0);
        let entry = &mut self.entries[turn.id.0];
        let is_its_purpose = entry.member.is_some() == (turn.purpose == Purpose::Edges);
        let Some(reasons) = entry.reasons.take_if(|_| is_affordable && is_its_purpose) else {
            return Ok(());
        };
        self.trim(turn, *reasons)?;
        let cost = self.now() - started;
        if turn.purpose == Purpose::Memory && self.logging.is_rationed() {
            self.logging.charge(cost);
        } else {
            self.trimming.spend(cost);
        }
        Ok(())
    }

    fn trim(&mut self, turn: &mut Turn, mut reasons: Reasons) -> Result<()> {
        let entry = &self.entries[turn.id.0];
        let has_edge_finds = entry.member.is_some() && !reasons.hits.is_empty();
        let shortest =
            if has_edge_finds && !entry.is_given { SHORTEST } else { SHORTEST_WITH_SPARE };
        // When edges alone would have kept it, it is trimmed as a campaign on edges would trim it.
        let by_edges_alone = entry.member.is_some() && self.logging.is_rationed();
        let features =
            if by_edges_alone { std::mem::take(&mut reasons.features) } else { Vec::new() };
        let listing = self.logging.flags | flags::LIST_KNOWN;
        let flags = if reasons.features.is_empty() { 0 } else { listing };
        if turn.parent.len() <= shortest || !self.finishes(turn, &turn.parent, flags, "trim")? {
            return Ok(());
        }
        let Some(goal) = self.goal(turn, reasons) else { return Ok(()) };
        let Some((trimmed, run, cost)) = self.shorten(turn, &goal, shortest, flags)? else {
            return Ok(());
        };
        let keeps_features = features.is_empty()
            || !self.is_slow(cost)
                && self.finishes(turn, &trimmed, listing, "trim")?
                && features.iter().all(|feature| self.executor.run().shows(feature));

        // A slow run during trimming may have been kept, and have replaced this entry.
        let Ok(testcase) = self.state.corpus().get(turn.id) else { return Ok(()) };
        testcase.borrow_mut().set_input(trimmed.clone().into());
        let original = std::mem::replace(&mut turn.parent, trimmed);
        self.totals.trimmed_bytes += (original.len() - turn.parent.len()) as u64;
        let entry = &mut self.entries[turn.id.0];
        entry.cost = entry.cost.min(cost);
        turn.cost = entry.cost;
        if let Some(member) = entry.member {
            self.schedule.edges.shrink(member, cost, turn.parent.len(), &run.hits);
        }
        if !keeps_features {
            entry.untrimmed = Some(original.into());
        } else if !entry.is_given {
            self.folder.write(&self.folder.path(Shelf::Queue, &entry.name), &turn.parent)?;
        }
        Ok(())
    }

    /// From the last run, which was of the whole entry. `None` if that run left nothing to aim for.
    fn goal(&self, turn: &Turn, mut reasons: Reasons) -> Option<Goal> {
        let (run, feature_set) = (self.executor.run(), self.feature_set());
        reasons.hits.retain(|hit| {
            run.bucket_of(hit.edge) == hit.bucket() && !feature_set.is_unstable(hit.edge)
        });
        reasons.features.retain(|feature| run.shows(feature));
        let stable =
            run.hits.iter().map(|hit| hit.edge).filter(|&edge| !feature_set.is_unstable(edge));
        let edges: Vec<u32> =
            if turn.purpose == Purpose::Edges { stable.collect() } else { Vec::new() };
        (!edges.is_empty() || !reasons.features.is_empty()).then_some(Goal { edges, reasons })
    }

    /// Removes ever smaller blocks. Returns the shortest input found, with its run and its cost.
    fn shorten(
        &mut self,
        turn: &Turn,
        goal: &Goal,
        shortest: usize,
        flags: u32,
    ) -> Result<Option<(Vec<u8>, Run, u64)>> {
        let mut input = turn.parent.clone();
        let (mut best, mut runs) = (None, 0);
        let mut block = input.len().next_power_of_two() / 2;
        let max_runs = self.affordable_runs(MAX_RUNS, turn.cost);
        while block > 0 && runs + input.len() / block <= max_runs {
            // From the end, since a removal shifts only what follows it.
            let mut end = input.len();
            while end >= block && input.len() >= shortest + block {
                let candidate = [&input[..end - block], &input[end..]].concat();
                if self.finishes(turn, &candidate, flags, "trim")?
                    && goal.is_met_by(self.executor.run())
                {
                    input = candidate;
                    best = Some((self.executor.run().clone(), self.executor.cost));
                }
                (end, runs) = (end - block, runs + 1);
            }
            block /= 2;
        }
        Ok(best.map(|(run, cost)| (input, run, cost)))
    }

    /// Inspects a variant of the turn's entry, and says whether the run is fit to look at.
    pub(super) fn finishes(
        &mut self,
        turn: &Turn,
        input: &[u8],
        flags: u32,
        operation: &'static str,
    ) -> Result<bool> {
        if self.is_over() {
            return Ok(false);
        }
        match self.executor.inspect(input, flags)? {
            None => Ok(self.executor.outcome.slot.rejected == 0),
            Some(Failure::Lost) => Ok(false),
            Some(failure) => {
                self.handle_failure(input, turn.origin(operation), failure).map(|()| false)
            }
        }
    }
}
