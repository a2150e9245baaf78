//! Runs recombinations of an entry that is text with other entries.

use super::screen::screen_mutants;
use crate::evaluator::Evaluator;
use crate::mutate::recombine;
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use memrezz_fuzzer_feedback::search::text::is_text;
use memrezz_output::signals::FRAGMENTS;

const TERMS: Terms = Terms::by_results(0.1, 20 * MILLISECOND).within(4.0);
/// Names that an input has declared are in no other.
const OWN_SHARE: f64 = 0.25;
const MOST_GROWTH: usize = 256;

pub struct Fragments;

impl Stage for Fragments {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn signal(&self) -> Option<&'static str> {
        Some(FRAGMENTS)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        if turn.parent.is_empty() || !is_text(&turn.parent) {
            turn.is_idle = true;
            return Ok(());
        }
        screen_mutants(turn, FRAGMENTS, evaluator, |State { corpus, rand, .. }| {
            let mut mutant = turn.parent.clone();
            for _ in 0..1 << rand.between(0, 2).min(rand.between(0, 2)) {
                let donor = if rand.coinflip(OWN_SHARE) {
                    &turn.parent
                } else {
                    corpus.donor(rand, turn.memory_share)
                };
                recombine(&mut mutant, donor, rand);
            }
            let is_fit = mutant != turn.parent && mutant.len() <= turn.parent.len() + MOST_GROWTH;
            Ok(is_fit.then_some(mutant))
        })
    }
}
