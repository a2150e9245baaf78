//! Decides which entry is mutated next. No step looks at the whole corpus.

mod edges;
mod memory;
mod picker;

pub use edges::EdgeSchedule;
pub use memory::MemorySchedule;

use libafl::corpus::CorpusId;
use libafl_bolts::rands::Rand;

/// The share of turns for memory features: just after a new edge, and when none has ever come.
const LEAST_MEMORY_SHARE: f64 = 0.03;
const MOST_MEMORY_SHARE: f64 = 0.7;
/// The share when the strategy ignores edges, which leaves only the seeds for the other turns.
const SHARE_WITHOUT_EDGES: f64 = 0.95;

/// What an entry is being mutated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Edges,
    Memory,
}

pub struct Schedule {
    pub edges: EdgeSchedule,
    pub memory: MemorySchedule,
    follows_edges: bool,
    last_edge_at: u64,
}

impl Schedule {
    pub fn new(follows_edges: bool) -> Self {
        let (edges, memory) = Default::default();
        Self { edges, memory, follows_edges, last_edge_at: 0 }
    }

    pub fn note_new_edge(&mut self, now: u64) {
        self.last_edge_at = now;
    }

    /// Grows with the part of the campaign that has passed since the last new edge.
    pub fn memory_share(&self, now: u64) -> f64 {
        if !self.follows_edges {
            return SHARE_WITHOUT_EDGES;
        }
        let stall = now.saturating_sub(self.last_edge_at) as f64 / now.max(1) as f64;
        LEAST_MEMORY_SHARE + stall * (MOST_MEMORY_SHARE - LEAST_MEMORY_SHARE)
    }

    /// `None` if the corpus is empty.
    pub fn next(&mut self, rand: &mut impl Rand, now: u64) -> Option<(CorpusId, Purpose)> {
        if rand.coinflip(self.memory_share(now))
            && let Some(id) = self.memory.pick(rand)
        {
            return Some((id, Purpose::Memory));
        }
        let member = self.edges.pick(rand)?;
        Some((self.edges.id(member), Purpose::Edges))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_gets_more_turns_while_edges_stall() {
        let mut schedule = Schedule::new(true);
        schedule.note_new_edge(1000);
        assert!(schedule.memory_share(1010) < 0.05 && schedule.memory_share(10_000) > 0.5);
        schedule.note_new_edge(10_000);
        assert!(schedule.memory_share(10_010) < 0.05);
    }
}
