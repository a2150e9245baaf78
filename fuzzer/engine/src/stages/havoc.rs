//! Runs random mutants of the entry. It has all the time that other stages leave.

use super::hints;
use super::screen::{MOST_RUNS, batch_size, screen};
use crate::corpus::Purpose;
use crate::evaluator::Evaluator;
use crate::mutate::{Havoc, LengthLimit, Material};
use crate::options::Technique;
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use libafl::inputs::BytesInput;
use libafl_bolts::rands::Rand;
use memrezz_abi::channel::flags;
use memrezz_abi::signal::Signals;

/// A turn is cut short when its runs have cost this many times its due.
const MOST_OVERRUN: u64 = 3;
const MUTANTS_PER_DONOR: usize = 16;
const CUSTOM_CROSS_OVER_SHARE: f64 = 0.15;
/// Custom mutators are written for libFuzzer, which gives them this much room.
const LEAST_CUSTOM_CAPACITY: usize = 4096;

pub struct HavocStage {
    havoc: Havoc,
    length_limit: LengthLimit,
}

impl Stage for HavocStage {
    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let (members, runs) = (evaluator.state.corpus.edges.len(), evaluator.meter.runs);
        if has_own_mutator(evaluator) {
            hints::offer(turn, evaluator)?;
        }
        let overrun = self.run_mutants(turn, evaluator)?;
        self.sample(turn, evaluator)?;
        let corpus = &mut evaluator.state.corpus;
        let finds = corpus.edges.len() - members;
        if finds == 0 {
            self.length_limit.note_barren_runs((evaluator.meter.runs - runs) as usize);
        }
        if let (Some(member), Purpose::Edges) = (corpus.entries[turn.id].member, turn.purpose) {
            corpus.edges.end_turn(member, finds, overrun);
        }
        Ok(())
    }
}

impl HavocStage {
    pub fn new(max_len: usize, grows_slowly: bool) -> Self {
        let mut length_limit = LengthLimit::new(max_len);
        if !grows_slowly {
            length_limit.lift();
        }
        Self { havoc: Havoc::new(), length_limit }
    }

    /// Returns how many times its due the turn cost.
    fn run_mutants(&mut self, turn: &Turn, evaluator: &mut Evaluator) -> Result<f64> {
        let due = evaluator.state.corpus.turn_cost();
        let mut left = (due / turn.cost).clamp(1, MOST_RUNS) as usize;
        let (mut spent, mut cost) = (0, turn.cost);
        while left > 0 && spent < MOST_OVERRUN * due && !evaluator.meter.is_over() {
            // Batches of equal size, since a small last one would pay for a whole hand-over.
            let size = left.div_ceil(left.div_ceil(batch_size(cost, &evaluator.meter)));
            let log_flags = evaluator.log_flags(turn.purpose);
            let (custom_flags, operation) = choose_mutator(evaluator);
            match custom_flags {
                0 => self.fill_with_mutants(turn, size, log_flags, evaluator)?,
                _ => self.fill_for_custom_mutator(turn, size, custom_flags, evaluator),
            }
            let batch_cost = screen(turn, operation, log_flags | custom_flags, evaluator)?;
            spent += if log_flags & flags::LOGS == 0 {
                batch_cost
            } else {
                evaluator.logging.unlogged(batch_cost)
            };
            cost = turn.cost.max(batch_cost / size as u64);
            left -= size;
        }
        Ok(spent as f64 / due as f64)
    }

    /// Inspects one mutant on its first run. That tells the schedule where the turn's runs went, and
    /// catches novelty that a second run would not repeat, which would else be screened for ever.
    fn sample(&mut self, turn: &Turn, evaluator: &mut Evaluator) -> Result<()> {
        if evaluator.meter.is_over() {
            return Ok(());
        }
        // A harness's own mutator has left its mutants in the batch.
        let origin = turn.origin(if has_own_mutator(evaluator) { "custom" } else { "havoc" });
        if !has_own_mutator(evaluator) {
            self.fill_with_mutants(turn, 1, 0, evaluator)?;
        }
        let input =
            evaluator.state.options.allowed(evaluator.meter.executor.batch().input(0)).into_owned();
        if let Some(failure) = evaluator.meter.inspect(&input, 0)? {
            return evaluator.handle_failure(&input, origin, failure);
        }
        if evaluator.state.options.uses(Technique::Rarity) {
            evaluator.state.corpus.edges.heat(&evaluator.meter.last.run.hits);
        }
        evaluator.consider_last_run(&input, origin, Signals::EDGE)
    }

    fn fill_with_mutants(
        &mut self,
        turn: &Turn,
        count: usize,
        log_flags: u32,
        evaluator: &mut Evaluator,
    ) -> Result<()> {
        let State { corpus, dictionary, rand, .. } = &mut evaluator.state;
        let max_len = self.length_limit.for_mutants_of(turn.parent.len());
        let (mut mutant, mut material) =
            (BytesInput::default(), Material { donor: &[], dictionary, max_len });
        let batch = evaluator.meter.executor.batch_mut();
        batch.clear();
        for index in 0..count {
            if index % MUTANTS_PER_DONOR == 0 {
                material.donor = corpus.donor(rand, turn.memory_share);
            }
            mutant.as_mut().clone_from(&turn.parent);
            self.havoc.mutate(rand, &mut mutant, &material)?;
            // One input is always run, so that a campaign that has tried everything still ends.
            let is_repeat =
                evaluator.tried.is_repeat(mutant.as_ref(), log_flags & flags::LOGS, turn.cost)
                    && index > 0;
            if !is_repeat && !batch.push(mutant.as_ref()) {
                break;
            }
        }
        Ok(())
    }

    fn fill_for_custom_mutator(
        &self,
        turn: &Turn,
        count: usize,
        flags: u32,
        evaluator: &mut Evaluator,
    ) {
        let State { corpus, options, rand, .. } = &mut evaluator.state;
        let capacity = self.length_limit.for_mutants_of(turn.parent.len());
        let capacity = capacity.max(LEAST_CUSTOM_CAPACITY).min(options.max_len);
        let batch = evaluator.meter.executor.batch_mut();
        batch.clear();
        for _ in 0..count {
            let donor = if flags == flags::CROSS_OVER {
                corpus.donor(rand, turn.memory_share)
            } else {
                &[]
            };
            if !batch.push_to_mutate(&turn.parent, donor, capacity, rand.next() as u32) {
                break;
            }
        }
    }
}

fn has_own_mutator(evaluator: &Evaluator) -> bool {
    evaluator.meter.executor.hello().can_mutate != 0
}

fn choose_mutator(evaluator: &mut Evaluator) -> (u32, &'static str) {
    let (hello, rand) = (evaluator.meter.executor.hello(), &mut evaluator.state.rand);
    if hello.can_cross_over != 0 && rand.coinflip(CUSTOM_CROSS_OVER_SHARE) {
        (flags::CROSS_OVER, "cross")
    } else if hello.can_mutate != 0 {
        (flags::MUTATE, "custom")
    } else {
        (0, "havoc")
    }
}
