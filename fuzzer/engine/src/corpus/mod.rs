//! The inputs that a campaign has kept, and which of them is mutated next. No step looks at the
//! whole corpus.

mod changed;
mod edge_schedule;
mod entry;
mod memory_schedule;
mod picker;

pub use changed::Changed;
pub use entry::{Entry, EntryId, Origin, Purpose, Reasons};
pub use picker::Picker;

use edge_schedule::EdgeSchedule;
use libafl_bolts::rands::Rand;
use memory_schedule::MemorySchedule;
use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use memrezz_fuzzer_feedback::{Finds, Hit};
use memrezz_output::names::SavedInput;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128;

/// Trimming preserves this many of an entry's features, records first.
const MAX_REMEMBERED_FEATURES: usize = 64;
/// A turn costs as much as this many runs of a usual entry, so a fast entry gets more runs.
const USUAL_RUNS: u64 = 128;
const LEAST_TURN_COST: u64 = 2 * MILLISECOND;
/// A slow target's first turns are shorter, or its campaign would be old before each seed had had one.
const FEWEST_USUAL_RUNS: u64 = 16;
const FIRST_TURN_COST: u64 = 16 * MILLISECOND;
const TURNS_PER_AGE: u64 = 1000;
/// A run is slow when it costs this many usual ones.
const SLOW_FACTOR: u64 = 4;

/// Where edges carry a campaign, entries for memory alone are stepping stones, and few are needed
/// at a time.
const EDGE_ENTRIES_PER_OTHER: usize = 6;
const FEWEST_FOR_MEMORY: usize = 32;
const THINNING_SAMPLE: usize = 12;

/// An input that is to be kept.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub input: &'a [u8],
    pub origin: Origin<'a>,
    pub finds: &'a Finds,
    pub hits: &'a [Hit],
    pub cost: u64,
    pub loop_cost: u64,
}

#[derive(Default)]
pub struct Corpus {
    /// By id.
    pub entries: Vec<Entry>,
    pub edges: EdgeSchedule,
    /// The campaign's, when the turn began.
    pub age: u64,
    memory: MemorySchedule,
    tables: MemorySchedule,
    /// The entries that were kept for memory alone, with some that have been retired since.
    for_memory: Vec<EntryId>,
    live_for_memory: usize,
    retired: usize,
    /// Of every input that has been added.
    hashes: FxHashSet<u128>,
}

impl Corpus {
    pub fn has_had(&self, input: &[u8]) -> bool {
        self.hashes.contains(&xxh3_128(input))
    }

    pub fn count(&self) -> usize {
        self.entries.len() - self.retired
    }

    /// With `is_one_queue`, an entry is scheduled as for edges whatever it was kept for.
    pub fn add(&mut self, arrival: &Arrival, file: SavedInput, is_one_queue: bool) -> &Entry {
        let Arrival { input, origin, finds, hits, cost, loop_cost } = *arrival;
        let id = self.entries.len();
        self.hashes.insert(xxh3_128(input));
        let is_member = finds.for_edges
            || is_one_queue
            || self.edges.len() == 0
            || matches!(origin, Origin::Seed { .. } | Origin::Faster { .. });
        self.memory.add_records(id, &finds.features);
        if !is_member {
            let (inline, logged): (Vec<_>, Vec<_>) =
                finds.features.iter().partition(|it| it.is_inline());
            self.memory.add_members(id, &logged);
            self.tables.add_members(id, &inline);
        }
        if !is_member && !origin.is_given() {
            self.for_memory.push(id);
            self.live_for_memory += 1;
        }
        let mut features = finds.features.clone();
        features.sort_by_key(|feature| !feature.is_record());
        features.truncate(MAX_REMEMBERED_FEATURES);
        features.shrink_to_fit();
        self.entries.push(Entry {
            input: input.into(),
            untrimmed: None,
            ancestry: file.ancestry(),
            file,
            is_given: origin.is_given(),
            is_seed: origin.is_seed(),
            has_new_edges: finds.for_edges,
            is_retired: false,
            depth: 1 + origin.parent().map_or(0, |parent| self.entries[parent].depth),
            cost,
            loop_cost,
            member: is_member.then(|| self.edges.add(id, cost, input.len(), hits)),
            reasons: Some(Box::new(Reasons { hits: finds.hits.clone(), features })),
            turns: 0,
        });
        &self.entries[id]
    }

    /// Returns whether the entry could be spared.
    pub fn retire(&mut self, id: EntryId) -> bool {
        let entry = &mut self.entries[id];
        let is_spared = !entry.is_given && entry.member.is_none() && !entry.is_retired;
        if is_spared {
            // A file that the user has already removed is no loss.
            let _ = std::fs::remove_file(std::mem::take(&mut entry.file.path));
            (entry.input, entry.reasons, entry.is_retired) = (Box::default(), None, true);
            (self.retired, self.live_for_memory) = (self.retired + 1, self.live_for_memory - 1);
            self.memory.remove(id);
            self.tables.remove(id);
        }
        is_spared
    }

    /// Retires the entry for memory with the least claim among a few, if there are too many.
    /// Returns whether there were.
    pub fn thin_out(&mut self, rand: &mut impl Rand) -> bool {
        let most = FEWEST_FOR_MEMORY.max(self.edges.len() / EDGE_ENTRIES_PER_OTHER);
        if self.live_for_memory <= most {
            return false;
        }
        let mut weakest = None::<(f64, EntryId)>;
        for _ in 0..THINNING_SAMPLE {
            let index = rand.below_or_zero(self.for_memory.len());
            let id = self.for_memory[index];
            if self.entries[id].is_retired {
                self.for_memory.swap_remove(index);
            } else if let claim = self.memory.claim(id).max(self.tables.claim(id))
                && id + 1 < self.entries.len()
                && weakest.is_none_or(|(least, _)| claim < least)
            {
                weakest = Some((claim, id));
            }
        }
        weakest.is_some_and(|(_, id)| self.retire(id))
    }

    /// `None` if no entry has that purpose.
    pub fn pick(&mut self, rand: &mut impl Rand, purpose: Purpose) -> Option<EntryId> {
        match purpose {
            Purpose::Edges => self.edges.pick(rand).map(|member| self.edges.id(member)),
            Purpose::Memory => self.memory.pick(rand),
            Purpose::Tables => self.tables.pick(rand),
        }
    }

    /// For splicing. Entries kept for memory alone are many and much alike, so they donate only as
    /// far as the campaign is running on them.
    pub fn donor(&self, rand: &mut impl Rand, memory_share: f64) -> &[u8] {
        let any = rand.coinflip(memory_share).then(|| rand.choose(&self.entries)).flatten();
        let for_edges = || &self.entries[self.edges.id(rand.below_or_zero(self.edges.len()))];
        &any.filter(|entry| !entry.is_retired).unwrap_or_else(for_edges).input
    }

    pub fn is_favoured(&self, id: EntryId) -> bool {
        self.entries[id].member.is_some_and(|member| self.edges.is_favoured(member))
    }

    /// For when every run has become that much slower.
    pub fn add_to_costs(&mut self, cost: u64) {
        self.entries.iter_mut().for_each(|entry| entry.cost += cost);
        self.edges.add_to_costs(cost);
    }

    pub fn turn_cost(&self) -> u64 {
        let (usual, by_age) = (self.edges.usual_cost(), FIRST_TURN_COST + self.age / TURNS_PER_AGE);
        by_age.clamp(FEWEST_USUAL_RUNS * usual, USUAL_RUNS * usual).max(LEAST_TURN_COST)
    }

    pub fn is_slow(&self, cost: u64) -> bool {
        self.affordable_runs(USUAL_RUNS as usize, cost) < USUAL_RUNS as usize
    }

    /// Whether one run costs more than a whole turn. Checks and logging multiply that.
    pub fn is_very_slow(&self, cost: u64) -> bool {
        cost > self.turn_cost()
    }

    /// How many of `runs` to make when each costs `cost`. One slow entry could otherwise use up a
    /// stage's whole budget.
    pub fn affordable_runs(&self, runs: usize, cost: u64) -> usize {
        let slow = SLOW_FACTOR * self.turn_cost() / USUAL_RUNS;
        (runs as u64 * slow / cost.max(slow)) as usize
    }
}
