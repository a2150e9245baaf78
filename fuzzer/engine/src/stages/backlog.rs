//! The inputs that wait for a check that is too slow for every run.

use crate::corpus::{Arrival, EntryId};
use crate::evaluator::Screened;
use crate::state::State;
use memrezz_abi::channel::flags;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};

/// Few mutants wait, so that they come from what the campaign is working on now.
const MAX_MUTANTS: usize = 256;
/// More than this many from one batch would crowd out the mutants of other entries.
const PATTERNS_PER_BATCH: usize = 8;
const OTHERS_PER_BATCH: usize = 4;
const REMEMBERED_PATTERNS: usize = 1 << 18;

pub struct Candidate {
    pub input: Vec<u8>,
    /// The entry that it is, or that it is a mutant of.
    pub source: EntryId,
    pub operation: &'static str,
    /// Of its run in the target.
    pub cost: u64,
    /// Its number in the queue, unless it is only a mutant.
    pub number: Option<u32>,
}

#[derive(Clone, Copy)]
enum Lane {
    Pioneers,
    Entries,
    Patterns,
    Others,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    All,
    Entries,
    Mutants,
}

impl Lanes {
    /// The lanes take turns, so that a flood in one starves no other.
    fn schedule(self) -> &'static [Lane] {
        use Lane::*;
        match self {
            Self::All => {
                &[Pioneers, Entries, Pioneers, Patterns, Pioneers, Entries, Pioneers, Others]
            }
            Self::Entries => &[Pioneers, Pioneers, Entries],
            Self::Mutants => &[Patterns, Patterns, Patterns, Others],
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    /// By number: entries that may have an edge which no check has run, with all their edges.
    pioneers: BTreeMap<u32, (Candidate, Vec<u32>)>,
    /// By cost and number, so that a few slow ones do not hold up all the others.
    entries: BTreeMap<(u64, u32), Candidate>,
    /// Mutants with a set of edges that no candidate had before.
    patterns: VecDeque<Candidate>,
    /// Any mutants. What data alone decides, such as how much of a buffer is set, shows in no
    /// pattern.
    others: VecDeque<Candidate>,
    turn: usize,
    taken_edges: FxHashSet<u32>,
    /// A pattern pushes out the one before it at its place, which may then be checked again.
    taken_patterns: Box<[u32]>,
    /// The number that follows those of the entries so far.
    next_number: u32,
    /// See [`memrezz_output::stats::CheckedEntries`].
    pub identity: u64,
}

impl Backlog {
    pub fn new(identity: u64) -> Self {
        Self { taken_patterns: vec![0; REMEMBERED_PATTERNS].into(), identity, ..Self::default() }
    }

    /// `edges` are given if the entry was the first to take one of them. A mutant is dropped.
    pub fn add_entry(&mut self, entry: Candidate, edges: Option<Vec<u32>>) {
        let Some(number) = entry.number else { return };
        self.next_number = self.next_number.max(number + 1);
        match edges {
            Some(edges) => _ = self.pioneers.insert(number, (entry, edges)),
            None => _ = self.entries.insert((entry.cost, number), entry),
        }
    }

    /// While this is false, patterns need not even be computed.
    pub fn wants_patterns(&self) -> bool {
        self.patterns.len() < MAX_MUTANTS
    }

    /// Returns whether the pattern was taken. One that finds no room stays new.
    pub fn add_if_new(&mut self, pattern: u32, mutant: impl FnOnce() -> Candidate) -> bool {
        let place = pattern as usize % REMEMBERED_PATTERNS;
        let is_taken = self.taken_patterns[place] != pattern && self.wants_patterns();
        if is_taken {
            self.taken_patterns[place] = pattern;
            self.patterns.push_back(mutant());
        }
        is_taken
    }

    pub fn add_if_room(&mut self, mutant: impl FnOnce() -> Candidate) {
        if self.others.len() < MAX_MUTANTS {
            self.others.push_back(mutant());
        }
    }

    pub fn drop_mutants(&mut self) {
        self.patterns.clear();
        self.others.clear();
    }

    pub fn take(&mut self, lanes: Lanes) -> Option<Candidate> {
        // Twice round, because pioneers may join the entries after those have had their turn.
        let schedule = lanes.schedule();
        (0..2 * schedule.len()).find_map(|_| {
            let lane = schedule[self.turn % schedule.len()];
            self.turn += 1;
            match lane {
                Lane::Pioneers => self.take_pioneer(),
                Lane::Entries => self.entries.pop_first().map(|(_, entry)| entry),
                Lane::Patterns => self.patterns.pop_front(),
                Lane::Others => self.others.pop_front(),
            }
        })
    }

    /// The newest first. It often takes the edges of its ancestors, which can then wait.
    fn take_pioneer(&mut self) -> Option<Candidate> {
        loop {
            let (number, (entry, edges)) = self.pioneers.pop_last()?;
            let earlier = self.taken_edges.len();
            self.taken_edges.extend(edges);
            if self.taken_edges.len() > earlier {
                return Some(entry);
            }
            self.entries.insert((entry.cost, number), entry);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Candidate> {
        self.pioneers.values().map(|(entry, _)| entry).chain(self.entries.values())
    }

    pub fn waiting_entries(&self) -> usize {
        self.pioneers.len() + self.entries.len()
    }

    /// Every entry with a lower number has been taken.
    pub fn first_waiting_number(&self) -> u32 {
        self.entries().filter_map(|entry| entry.number).min().unwrap_or(self.next_number)
    }

    pub fn wanted_flags(&self) -> u32 {
        if self.wants_patterns() { flags::PATTERN } else { 0 }
    }

    /// Returns how many were taken for their patterns.
    pub fn add_mutants(&mut self, mutants: &Screened) -> usize {
        let Screened { batch, ref slots, flags, parent, operation } = *mutants;
        let candidate = |slot| {
            let (input, cost) = (batch.input(slot).to_vec(), batch.slot(slot).nanoseconds);
            Candidate { input, source: parent, operation, cost, number: None }
        };
        slots.clone().take(OTHERS_PER_BATCH).for_each(|slot| self.add_if_room(|| candidate(slot)));
        let with_patterns = if flags & flags::PATTERN == 0 { 0..0 } else { slots.clone() };
        let is_taken =
            |&slot: &usize| self.add_if_new(batch.slot(slot).pattern, || candidate(slot));
        with_patterns.filter(is_taken).take(PATTERNS_PER_BATCH).count()
    }

    /// A resume leaves out the entries whose numbers are below `first_unchecked`.
    pub fn add_arrival(
        &mut self,
        source: EntryId,
        arrival: &Arrival,
        state: &State,
        first_unchecked: u32,
    ) {
        let number = state.corpus.entries[source].file.number;
        if number >= first_unchecked {
            let (input, cost, number) = (arrival.input.to_vec(), arrival.cost, Some(number));
            let edges = || arrival.hits.iter().map(|hit| hit.edge).collect();
            let entry = Candidate { input, source, operation: "none", cost, number };
            let is_pioneer = arrival.finds.first_edges > 0 && !state.corpus.is_very_slow(cost);
            self.add_entry(entry, is_pioneer.then(edges));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(operation: &'static str, number: Option<u32>) -> Candidate {
        Candidate { input: Vec::new(), source: 0, operation, cost: 1, number }
    }

    #[test]
    fn a_pattern_is_taken_once_and_stays_new_while_there_is_no_room() {
        let mut backlog = Backlog::new(0);
        let mut add = |pattern| backlog.add_if_new(pattern, || candidate("", None));
        assert!(add(1) && !add(1));
        assert_eq!((2..1000).filter(|&pattern| add(pattern)).count(), MAX_MUTANTS - 1);
        backlog.take(Lanes::All).unwrap();
        assert!(backlog.add_if_new(999, || candidate("", None)));
    }

    #[test]
    fn a_flood_of_seeds_starves_no_mutant_and_no_entry_is_dropped() {
        let mut backlog = Backlog::new(0);
        for number in 0..1000 {
            backlog.add_entry(candidate("seed", Some(number)), Some(vec![number]));
        }
        backlog.add_entry(candidate("entry", Some(1000)), None);
        backlog.add_if_new(1, || candidate("pattern", None));
        backlog.add_if_room(|| candidate("other", None));
        let first: Vec<_> = (0..7).map(|_| backlog.take(Lanes::All).unwrap().operation).collect();
        assert_eq!(first, ["seed", "entry", "seed", "pattern", "seed", "seed", "other"]);
        assert_eq!((backlog.first_waiting_number(), backlog.waiting_entries()), (0, 996));
        assert_eq!(std::iter::from_fn(|| backlog.take(Lanes::All)).count(), 996);
        assert_eq!(backlog.first_waiting_number(), 1001);
    }

    #[test]
    fn an_entry_whose_edges_have_all_been_run_waits_for_those_that_have_not() {
        let mut backlog = Backlog::new(0);
        for (number, edges) in (0..).zip([vec![7], vec![1], vec![1, 2], vec![1, 2, 3]]) {
            backlog.add_entry(candidate("", Some(number)), Some(edges));
        }
        let order: Vec<_> = std::iter::from_fn(|| backlog.take(Lanes::All)?.number).collect();
        assert_eq!(order, [3, 0, 1, 2]);
    }
}
