//! The inputs that the builds are compared on, spread over the time between samplings.

use super::pace::Pace;
use crate::evaluator::{Screened, Watcher};
use crate::state::State;
use std::collections::VecDeque;
use std::time::Instant;

const SAMPLE_SIZE: usize = 16;

pub struct RecentInputs {
    /// The newest first.
    pub inputs: VecDeque<Vec<u8>>,
    pub pace: Pace,
    pub started: Instant,
}

impl RecentInputs {
    pub fn new(first: &[Vec<u8>]) -> Self {
        let inputs = first.iter().take(SAMPLE_SIZE).cloned().collect();
        Self { inputs, pace: Pace::new(), started: Instant::now() }
    }
}

impl Watcher for RecentInputs {
    /// Takes the input that was running halfway through, so a slow one is the more likely.
    fn see_mutants(&mut self, Screened { batch, slots, .. }: &Screened, state: &mut State) {
        if slots.is_empty() || !self.pace.takes_input(self.started.elapsed(), SAMPLE_SIZE) {
            return;
        }
        let time = |slot| u128::from(batch.slot(slot).nanoseconds);
        let (total, mut passed) = (slots.clone().map(time).sum::<u128>(), 0);
        let halfway = slots.clone().find(|&slot| {
            passed += time(slot);
            2 * passed >= total
        });
        // One run that is far longer than a turn would use up the time for sampling.
        if let Some(slot) = halfway.filter(|&slot| time(slot) <= state.corpus.turn_cost().into()) {
            self.inputs.truncate(SAMPLE_SIZE - 1);
            self.inputs.push_front(batch.input(slot).to_vec());
        }
    }
}
