//! The inputs that wait for the companions.

use libafl::corpus::CorpusId;
use std::collections::VecDeque;

/// Few mutants wait, so that they come from what the campaign is working on now.
const MAX_MUTANTS: usize = 256;
const REMEMBERED_PATTERNS: usize = 1 << 18;

pub struct Candidate {
    pub input: Vec<u8>,
    /// The entry that it is, or that it is a mutant of.
    pub source: CorpusId,
    pub operation: &'static str,
    /// Of its run in the target.
    pub cost: u64,
    /// Its number in the queue, unless it is only a mutant.
    pub number: Option<u32>,
}

#[derive(Clone, Copy)]
enum Lane {
    /// Seeds, and entries that took an edge for the first time.
    Pioneers,
    Entries,
    /// Mutants with a set of edges that no candidate had before.
    Patterns,
    /// Any mutants. What data alone decides, such as how much of a buffer is set, shows in no
    /// pattern.
    Others,
}

/// The lanes take turns, so that a flood in one starves no other.
const ROTA: [Lane; 8] = {
    use Lane::*;
    [Pioneers, Entries, Pioneers, Patterns, Pioneers, Entries, Patterns, Others]
};

pub struct Backlog {
    lanes: [VecDeque<Candidate>; 4],
    turn: usize,
    /// A pattern pushes out the one before it at its place, which may then be checked again.
    patterns: Box<[u32]>,
    /// The number that follows those of the entries so far.
    next_number: u32,
}

impl Backlog {
    pub fn new() -> Self {
        let patterns = vec![0; REMEMBERED_PATTERNS].into();
        Self { lanes: Default::default(), turn: 0, patterns, next_number: 0 }
    }

    /// Entries must come in the order of their numbers.
    pub fn add_entry(&mut self, entry: Candidate, is_pioneer: bool) {
        self.next_number = entry.number.map_or(self.next_number, |number| number + 1);
        self.lanes[if is_pioneer { Lane::Pioneers } else { Lane::Entries } as usize]
            .push_back(entry);
    }

    /// While this is false, patterns need not even be computed.
    pub fn wants_patterns(&self) -> bool {
        self.lanes[Lane::Patterns as usize].len() < MAX_MUTANTS
    }

    /// Returns whether the pattern was taken. One that finds no room stays new.
    pub fn add_if_new(&mut self, pattern: u32, mutant: impl FnOnce() -> Candidate) -> bool {
        let place = pattern as usize % REMEMBERED_PATTERNS;
        let is_taken = self.patterns[place] != pattern && self.wants_patterns();
        if is_taken {
            self.patterns[place] = pattern;
            self.lanes[Lane::Patterns as usize].push_back(mutant());
        }
        is_taken
    }

    pub fn add_if_room(&mut self, mutant: impl FnOnce() -> Candidate) {
        let lane = &mut self.lanes[Lane::Others as usize];
        if lane.len() < MAX_MUTANTS {
            lane.push_back(mutant());
        }
    }

    /// Other mutants get more than their turn only when nothing else waits.
    pub fn take(&mut self) -> Option<Candidate> {
        (0..ROTA.len()).find_map(|_| {
            let lane = ROTA[self.turn];
            self.turn = (self.turn + 1) % ROTA.len();
            self.lanes[lane as usize].pop_front()
        })
    }

    /// For an entry whose check was cut short.
    pub fn put_back(&mut self, candidate: Candidate) {
        if candidate.number.is_some() {
            self.lanes[Lane::Pioneers as usize].push_front(candidate);
        }
    }

    pub fn waiting_entries(&self) -> usize {
        self.lanes[Lane::Pioneers as usize].len() + self.lanes[Lane::Entries as usize].len()
    }

    /// Every entry with a lower number has been taken.
    pub fn first_waiting_number(&self) -> u32 {
        let oldest = self.lanes.iter().flat_map(|lane| lane.iter().take(2));
        oldest.filter_map(|candidate| candidate.number).min().unwrap_or(self.next_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(operation: &'static str, number: Option<u32>) -> Candidate {
        Candidate { input: Vec::new(), source: CorpusId(0), operation, cost: 1, number }
    }

    #[test]
    fn a_pattern_is_taken_once_and_stays_new_while_there_is_no_room() {
        let mut backlog = Backlog::new();
        let mut add = |pattern| backlog.add_if_new(pattern, || candidate("", None));
        assert!(add(1) && !add(1));
        assert_eq!((2..1000).filter(|&pattern| add(pattern)).count(), MAX_MUTANTS - 1);
        backlog.take().unwrap();
        assert!(backlog.add_if_new(999, || candidate("", None)));
    }

    #[test]
    fn a_flood_of_seeds_starves_no_mutant_and_no_entry_is_dropped() {
        let mut backlog = Backlog::new();
        (0..1000).for_each(|number| backlog.add_entry(candidate("seed", Some(number)), true));
        backlog.add_entry(candidate("entry", Some(1000)), false);
        backlog.add_if_new(1, || candidate("pattern", None));
        backlog.add_if_room(|| candidate("other", None));
        let first: Vec<_> = (0..6).map(|_| backlog.take().unwrap().operation).collect();
        assert_eq!(first, ["seed", "entry", "seed", "pattern", "seed", "other"]);
        assert_eq!((backlog.first_waiting_number(), backlog.waiting_entries()), (3, 997));
        assert_eq!(std::iter::from_fn(|| backlog.take()).count(), 997);
        assert_eq!(backlog.first_waiting_number(), 1001);
    }
}
