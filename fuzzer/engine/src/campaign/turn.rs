//! One entry's turn: trim it, try what its comparisons suggest, and run random mutants of it.

use super::Campaign;
use super::entry::Origin;
use crate::cost::MILLISECOND;
use crate::mutate::Material;
use crate::schedule::Purpose;
use anyhow::{Context, Result};
use libafl::corpus::{Corpus, CorpusId};
use libafl::inputs::BytesInput;
use libafl::state::{HasCorpus, HasRand};
use libafl_bolts::rands::Rand;
use memrezz_abi::channel::flags;
use memrezz_abi::signal::Signals;
use std::time::Duration;

/// A turn costs as much as this many runs of a usual entry, so a fast entry gets more runs.
const USUAL_RUNS: u64 = 128;
const LEAST_TURN_COST: u64 = 2 * MILLISECOND;
const MOST_RUNS: u64 = 1024;
/// A turn is cut short when its runs have cost this many times its due.
const MOST_OVERRUN: u64 = 3;
/// A run is slow when it costs this many usual ones.
const SLOW_FACTOR: u64 = 4;

/// The automatic time-out is this many times the cost of the entry, or of a usual one.
const TIMEOUT_FACTOR: u64 = 8;
const LEAST_TIMEOUT: Duration = Duration::from_millis(20);
/// A busy machine would often pass this one by chance, so it applies only while turns take
/// several times their due: then a few slow mutants are using most of the time.
const LEAST_TIGHT_TIMEOUT: Duration = Duration::from_millis(3);
/// Replacing an emulated worker costs about this much.
const LEAST_EMULATED_TIMEOUT: Duration = Duration::from_millis(20);
const TIGHTENING_OVERRUN: f64 = 2.0;
const OVERRUN_WEIGHT: f64 = 0.02;

const MUTANTS_PER_DONOR: usize = 16;
/// A harness's own mutator knows the format, so it gets most batches.
const CUSTOM_MUTATOR_SHARE: f64 = 0.75;
const CUSTOM_CROSS_OVER_SHARE: f64 = 0.15;
/// Custom mutators are written for libFuzzer, which gives them this much room.
const LEAST_CUSTOM_CAPACITY: usize = 4096;

pub struct Turn {
    pub id: CorpusId,
    pub purpose: Purpose,
    pub parent: Vec<u8>,
    pub cost: u64,
}

impl Turn {
    pub fn origin(&self, operation: &'static str) -> Origin<'static> {
        Origin::Mutant { parent: self.id, operation }
    }
}

impl Campaign<'_> {
    pub(super) fn take_turn(&mut self) -> Result<()> {
        let now = self.now();
        let (id, purpose) =
            self.schedule.next(self.state.rand_mut(), now).context("the corpus is empty")?;
        self.executor.timeout = self.timeout_for(self.entries[id.0].cost);
        let parent = self.input_of(id, purpose)?;
        let mut turn = Turn { id, purpose, parent, cost: self.entries[id.0].cost };
        self.trim_if_due(&mut turn)?;
        self.lighten_if_due(&turn)?;
        self.compare_if_due(&turn)?;

        let (members, runs) = (self.schedule.edges.len(), self.executor.runs);
        let overrun = self.run_mutants(&turn)?;
        self.recent_overrun += OVERRUN_WEIGHT * (overrun - self.recent_overrun);
        let finds = self.schedule.edges.len() - members;
        if finds == 0 {
            self.length_limit.note_barren_runs((self.executor.runs - runs) as usize);
        }
        let entry = &mut self.entries[id.0];
        entry.turns = entry.turns.saturating_add(1);
        if let (Some(member), Purpose::Edges) = (entry.member, purpose) {
            self.schedule.edges.end_turn(member, finds, overrun);
        }
        self.count_turn(id);
        Ok(())
    }

    pub(super) fn timeout_for(&self, cost: u64) -> Duration {
        let timeout = self.options.timeout;
        if !timeout.is_automatic || self.executor.clock.is_counted() {
            return timeout.limit;
        }
        let cost = cost.max(self.schedule.edges.usual_cost());
        let least = if self.executor.client.target().is_emulated() {
            LEAST_EMULATED_TIMEOUT
        } else if self.recent_overrun > TIGHTENING_OVERRUN {
            LEAST_TIGHT_TIMEOUT
        } else {
            LEAST_TIMEOUT
        };
        Duration::from_nanos(TIMEOUT_FACTOR * cost).max(least).min(timeout.limit)
    }

    pub(super) fn turn_cost(&self) -> u64 {
        (USUAL_RUNS * self.schedule.edges.usual_cost()).max(LEAST_TURN_COST)
    }

    pub(super) fn is_slow(&self, cost: u64) -> bool {
        self.affordable_runs(USUAL_RUNS as usize, cost) < USUAL_RUNS as usize
    }

    /// How many of `runs` to make when each costs `cost`. One slow entry could otherwise use up a
    /// whole allowance.
    pub(super) fn affordable_runs(&self, runs: usize, cost: u64) -> usize {
        let slow = SLOW_FACTOR * self.turn_cost() / USUAL_RUNS;
        (runs as u64 * slow / cost.max(slow)) as usize
    }

    /// Returns how many times its due the turn cost.
    fn run_mutants(&mut self, turn: &Turn) -> Result<f64> {
        let due = self.turn_cost();
        let mut left = (due / turn.cost).clamp(1, MOST_RUNS) as usize;
        let (mut spent, mut cost) = (0, turn.cost);
        while left > 0 && spent < MOST_OVERRUN * due && !self.is_over() {
            // Batches of equal size, since a small last one would pay for a whole hand-over.
            let size = left.div_ceil(left.div_ceil(self.batch_size(cost)));
            let log_flags = self.logging.flags_for(turn.purpose, self.now());
            let (custom_flags, operation) = self.choose_mutator();
            self.executor.client.clear_batch();
            match custom_flags {
                0 => self.fill_with_mutants(turn, size, log_flags)?,
                _ => self.fill_for_custom_mutator(turn, size, custom_flags)?,
            }
            let batch_cost =
                self.screen(turn.origin(operation), log_flags | custom_flags, turn.cost)?;
            spent += if log_flags == 0 { batch_cost } else { self.logging.unlogged(batch_cost) };
            cost = turn.cost.max(batch_cost / size as u64);
            left -= size;
        }
        self.sample(turn)?;
        Ok(spent as f64 / due as f64)
    }

    /// Inspects one mutant on its first run. That tells the schedule where the turn's runs went,
    /// and catches news that a second run would not repeat, which would else be screened for ever.
    fn sample(&mut self, turn: &Turn) -> Result<()> {
        if self.is_over() {
            return Ok(());
        }
        self.executor.client.clear_batch();
        self.fill_with_mutants(turn, 1, 0)?;
        let input = self.executor.client.input(0).to_vec();
        if let Some(failure) = self.executor.inspect(&input, 0)? {
            return self.handle_failure(&input, turn.origin("havoc"), failure);
        }
        self.schedule.edges.heat(&self.executor.run().hits);
        self.consider_last_run(&input, turn.origin("havoc"), Signals::EDGE)
    }

    fn choose_mutator(&mut self) -> (u32, &'static str) {
        let (hello, rand) = (self.executor.client.hello(), self.state.rand_mut());
        if hello.can_cross_over != 0 && rand.coinflip(CUSTOM_CROSS_OVER_SHARE) {
            (flags::CROSS_OVER, "cross")
        } else if hello.can_mutate != 0 && rand.coinflip(CUSTOM_MUTATOR_SHARE) {
            (flags::MUTATE, "custom")
        } else {
            (0, "havoc")
        }
    }

    fn fill_with_mutants(&mut self, turn: &Turn, count: usize, log_flags: u32) -> Result<()> {
        let max_len = self.length_limit.for_mutants_of(turn.parent.len());
        let (mut mutant, mut donor) = (BytesInput::default(), Vec::new());
        for index in 0..count {
            if index % MUTANTS_PER_DONOR == 0 {
                self.pick_donor(&mut donor)?;
            }
            mutant.as_mut().clone_from(&turn.parent);
            let material = Material { donor: &donor, dictionary: &self.dictionary, max_len };
            self.havoc.mutate(&mut self.state, &mut mutant, &material)?;
            // One input is always run, so that a campaign that has tried everything still ends.
            let is_repeat =
                self.tried.is_repeat(mutant.as_ref(), log_flags, turn.cost) && index > 0;
            if !is_repeat && !self.executor.client.push(mutant.as_ref()) {
                break;
            }
        }
        Ok(())
    }

    fn fill_for_custom_mutator(
        &mut self,
        turn: &Turn,
        count: usize,
        custom_flags: u32,
    ) -> Result<()> {
        let capacity = self.length_limit.for_mutants_of(turn.parent.len());
        let capacity = capacity.max(LEAST_CUSTOM_CAPACITY).min(self.options.max_len);
        let mut donor = Vec::new();
        for _ in 0..count {
            if custom_flags == flags::CROSS_OVER {
                self.pick_donor(&mut donor)?;
            }
            let seed = self.state.rand_mut().next() as u32;
            if !self.executor.client.push_to_mutate(&turn.parent, &donor, capacity, seed) {
                break;
            }
        }
        Ok(())
    }

    /// Entries kept for memory alone are many and much alike, so they donate only when the
    /// campaign is running on them.
    fn pick_donor(&mut self, donor: &mut Vec<u8>) -> Result<()> {
        let (edges, count) = (&self.schedule.edges, self.state.corpus().count());
        let memory_share = self.schedule.memory_share(self.executor.clock.now());
        let rand = self.state.rand_mut();
        let id = if rand.coinflip(memory_share) {
            let nth = rand.below_or_zero(count);
            self.state.corpus().nth(nth)
        } else {
            edges.id(rand.below_or_zero(edges.len()))
        };
        let testcase = self.state.corpus().get(id)?.borrow();
        donor.clear();
        donor.extend_from_slice(testcase.input().as_ref().map_or(&[], |input| input.as_ref()));
        Ok(())
    }
}
