//! Looks for a fast variant of a slow champion.
//!
//! A size field can make an input slow without making it long, so trimming does not help, and a
//! mutant with a smaller size is not new. The code behind that field would get few runs for ever.

use super::Campaign;
use super::entry::Origin;
use super::turn::Turn;
use crate::schedule::Purpose;
use anyhow::Result;
use memrezz_abi::signal::Signals;

const MAX_RUNS: usize = 64;
/// It may cost as much as this many turns.
const MAX_TURNS: u64 = 16;
/// A variant must be this many times as fast, and take this share of the edges.
const SPEEDUP: u64 = 3;
const SHARED_EDGES: f64 = 0.9;

impl Campaign<'_> {
    /// Zeroes one byte at a time, from the start, where formats keep their sizes.
    pub(super) fn lighten_if_due(&mut self, turn: &Turn) -> Result<()> {
        let (entry, started) = (&self.entries[turn.id.0], self.now());
        let is_due = turn.purpose == Purpose::Edges
            && entry.turns == 0
            && entry.member.is_some_and(|member| self.schedule.edges.is_champion(member))
            && self.is_slow(turn.cost)
            && self.feature_set().strategy().accepts(Signals::EDGE)
            && self.trimming.allows(started);
        if !is_due || !self.finishes(turn, &turn.parent, 0, "lighten")? {
            return Ok(());
        }
        let (edges, mut cost) =
            (self.executor.run().hits.clone(), self.executor.cost.min(turn.cost));
        let deadline = started + MAX_TURNS * self.turn_cost();
        let mut input = turn.parent.clone();
        for at in (0..input.len()).filter(|&at| turn.parent[at] != 0).take(MAX_RUNS) {
            if !self.is_slow(cost) || self.now() > deadline {
                break;
            }
            input[at] = 0;
            let is_lighter = self.finishes(turn, &input, 0, "lighten")?
                && SPEEDUP * self.executor.cost <= cost
                && {
                    let run = self.executor.run();
                    let shared = edges.iter().filter(|hit| run.bucket_of(hit.edge) != 0).count();
                    shared as f64 >= SHARED_EDGES * edges.len() as f64
                };
            if is_lighter {
                cost = self.executor.cost;
            } else {
                input[at] = turn.parent[at];
            }
        }
        if input != turn.parent && !self.is_over() {
            self.consider(&input, Origin::Lightened { parent: turn.id }, Signals::EDGE)?;
        }
        self.trimming.spend(self.now() - started);
        Ok(())
    }
}
