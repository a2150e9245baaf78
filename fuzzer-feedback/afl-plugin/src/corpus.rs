//! The inputs that AFL++ has kept, and what each was kept for.

use memrezz_abi::feature::Feature;
use memrezz_abi::seen::SeenFeatures;
use memrezz_fuzzer_feedback::{FeatureSet, Finds, Run, Strategy};
use std::collections::HashMap;

pub struct Entry {
    pub input_hash: u64,
    pub mark: Option<u32>,
    pub finds: Finds,
    /// It was kept only for records, and all have been beaten.
    pub is_replaced: bool,
    /// It was kept for memory, and has a record that is not beaten yet.
    pub holds_record: bool,
}

impl Entry {
    pub fn is_for_memory(&self) -> bool {
        self.mark.is_some() && !self.finds.for_edges
    }
}

pub struct Corpus {
    feature_set: FeatureSet<&'static mut SeenFeatures>,
    pub entries: Vec<Entry>,
    by_hash: HashMap<u64, usize>,
    /// How many entries have [`Entry::holds_record`].
    holders: usize,
    pub is_unsaved: bool,
}

impl Corpus {
    pub fn new(seen: &'static mut SeenFeatures, strategy: Strategy) -> Self {
        let feature_set = FeatureSet::new(seen, strategy);
        Self {
            feature_set,
            entries: Vec::new(),
            by_hash: HashMap::new(),
            holders: 0,
            is_unsaved: true,
        }
    }

    pub fn admit(&mut self, input_hash: u64, mark: Option<u32>, run: &Run) -> usize {
        let number = self.entries.len();
        let finds = self.feature_set.admit(run, number);
        for &loser in &finds.replaced {
            self.entries[loser].is_replaced = true;
        }
        for &loser in &finds.beaten {
            self.holders -= usize::from(std::mem::take(&mut self.entries[loser].holds_record));
        }
        let mut entry = Entry { input_hash, mark, finds, is_replaced: false, holds_record: false };
        entry.holds_record =
            entry.is_for_memory() && entry.finds.features.iter().any(Feature::is_record);
        self.holders += usize::from(entry.holds_record);
        self.entries.push(entry);
        self.set_input(number, input_hash);
        number
    }

    /// For an input that AFL++ has not kept. Its new elements go to the search that walks automata.
    pub fn admit_elements(&mut self, run: &Run) -> Finds {
        let features = run.features.iter().copied().filter(|it| it.is_inline()).collect();
        self.feature_set.admit(&Run { hits: Vec::new(), features }, usize::MAX)
    }

    pub fn has_first_edge(&self, run: &Run) -> bool {
        self.feature_set.has_first_edge(run)
    }

    /// Trimming changes an entry's input.
    pub fn set_input(&mut self, number: usize, input_hash: u64) {
        self.entries[number].input_hash = input_hash;
        self.by_hash.insert(input_hash, number);
        self.is_unsaved = true;
    }

    pub fn has_holders(&self) -> bool {
        self.holders > 0
    }

    pub fn find(&self, input_hash: u64) -> Option<usize> {
        self.by_hash.get(&input_hash).copied()
    }
}
