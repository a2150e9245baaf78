//! Runs a batch, and follows up the few inputs in it that matter.

use super::Campaign;
use super::entry::Origin;
use crate::client::MAX_BATCH_LEN;
use crate::cost::MILLISECOND;
use crate::executor::LOG_ACCESSES;
use anyhow::Result;
use memrezz_abi::signal::Signals;

/// Long enough to make the hand-over negligible, and short enough that finds are used soon.
const BATCH_COST: u64 = 3 * MILLISECOND;
const MOST_BATCH_COST: u64 = 10 * BATCH_COST;
const MEASURED_RUNS: usize = 16;

impl Campaign<'_> {
    /// How many inputs that each cost `cost` to put in a batch.
    pub(super) fn batch_size(&self, cost: u64) -> usize {
        (BATCH_COST / cost).clamp(1, MAX_BATCH_LEN as u64).min(self.runs_left()) as usize
    }

    /// Returns what the runs cost, without the following up. `cost` is the usual one of a run.
    pub(super) fn screen(&mut self, origin: Origin, flags: u32, cost: u64) -> Result<u64> {
        let (end, flags) = (self.executor.client.batch_len(), flags | self.pattern_flags());
        let (mut first, mut spent, mut is_clean) = (0, 0, true);
        while first < end && !self.is_over() {
            let started = self.now();
            let failed = self.executor.screen(first..end, flags, cost)?;
            spent += self.now() - started;
            if let Some((slot, failure)) = failed {
                let input = self.executor.client.input(slot).to_vec();
                self.handle_failure(&input, origin, failure)?;
                is_clean = false;
            }
            let finished = failed.map_or(end, |(slot, _)| slot);
            self.offer_mutants(first..finished, origin, flags);
            self.offer_for_sampling(first..finished);
            (first..finished).try_for_each(|slot| self.follow_up(slot, origin))?;
            // Where some mutants hang, more of the same parent are likely to.
            if spent > MOST_BATCH_COST {
                break;
            }
            first = finished + 1;
        }
        if flags & LOG_ACCESSES != 0 && self.logging.is_rationed() {
            self.logging.charge_batch(spent);
            if is_clean && self.logging.wants_measurement() && !self.executor.clock.is_counted() {
                self.measure_logging(end.min(MEASURED_RUNS), cost)?;
            }
        }
        Ok(spent)
    }

    fn follow_up(&mut self, index: usize, origin: Origin) -> Result<()> {
        let slot = self.executor.client.slot(index);
        let novelty = Signals::from_bits(slot.novelty);
        if !self.feature_set().strategy().accepts(novelty) || slot.rejected != 0 || self.is_over() {
            return Ok(());
        }
        let input = self.executor.client.input(index).to_vec();
        self.consider(&input, origin, novelty)
    }

    /// Runs the start of a logged batch again, without logging.
    fn measure_logging(&mut self, runs: usize, cost: u64) -> Result<()> {
        let runs = runs.min(self.runs_left().try_into().unwrap_or(runs));
        let times = |campaign: &Self| -> Vec<u64> {
            (0..runs).map(|slot| campaign.executor.client.slot(slot).nanoseconds).collect()
        };
        let (logged, started) = (times(self), self.now());
        if self.executor.screen(0..runs, 0, cost)?.is_none() {
            let unlogged = times(self);
            self.logging.measure(logged.into_iter().zip(unlogged));
        }
        self.logging.charge(self.now() - started);
        Ok(())
    }
}
