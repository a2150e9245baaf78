//! Looks for a fast variant of a slow favoured entry.
//!
//! A size field can make an input slow without making it long, so trimming does not help, and a
//! mutant with a smaller size is not new. The code behind that field would get few runs for ever.

use crate::corpus::{Origin, Purpose};
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use anyhow::Result;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};

/// Its variants show nothing new, so it cannot be paid by results.
const TERMS: Terms = Terms::fixed(0.03, 20 * MILLISECOND);
const MAX_RUNS: usize = 64;
/// It may cost as much as this many turns.
const MAX_TURNS: u64 = 16;
/// A variant must be this many times as fast, and take this share of the edges.
const SPEEDUP: u64 = 3;
const SHARED_EDGES: f64 = 0.9;

pub struct SpeedTrim;

impl Stage for SpeedTrim {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    /// Zeroes one byte at a time, from the start, where formats keep their sizes.
    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let corpus = &evaluator.state.corpus;
        let is_due = turn.purpose == Purpose::Edges
            && corpus.entries[turn.id].turns == 0
            && corpus.is_favoured(turn.id)
            && corpus.is_slow(turn.cost)
            && evaluator.state.features.strategy().accepts(Signals::EDGE);
        if !is_due || !turn.probe(&turn.parent, 0, "speed-trim", evaluator)? {
            return Ok(());
        }
        let deadline = evaluator.meter.now() + MAX_TURNS * evaluator.state.corpus.turn_cost();
        let last = &evaluator.meter.last;
        let (edges, mut cost) = (last.run.hits.clone(), last.cost.min(turn.cost));
        let mut input = turn.parent.clone();
        for at in (0..input.len()).filter(|&at| turn.parent[at] != 0).take(MAX_RUNS) {
            if !evaluator.state.corpus.is_slow(cost) || evaluator.meter.now() > deadline {
                break;
            }
            input[at] = 0;
            if turn.probe(&input, 0, "speed-trim", evaluator)?
                && let last = &evaluator.meter.last
                && SPEEDUP * last.cost <= cost
                && let shared = edges.iter().filter(|hit| last.run.bucket_of(hit.edge) != 0)
                && shared.count() as f64 >= SHARED_EDGES * edges.len() as f64
            {
                cost = last.cost;
            } else {
                input[at] = turn.parent[at];
            }
        }
        if input != turn.parent && !evaluator.meter.is_over() {
            evaluator.consider(&input, Origin::Faster { parent: turn.id }, Signals::EDGE)?;
        }
        Ok(())
    }
}
