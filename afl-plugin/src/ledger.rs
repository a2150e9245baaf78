//! The inputs that AFL++ has kept, and what each was kept for.

use memrezz_abi::feature::Kind;
use memrezz_abi::knowledge::Knowledge;
use memrezz_fuzzer_feedback::{Finds, Novelty, Run, Strategy, is_record};
use std::collections::HashMap;

pub struct Entry {
    pub input_hash: u64,
    pub mark: Option<u32>,
    pub finds: Finds,
    /// It was kept only for records, and all have been beaten.
    pub is_replaced: bool,
    records: usize,
}

impl Entry {
    pub fn is_for_memory(&self) -> bool {
        self.mark.is_some() && !self.finds.for_edges
    }

    pub fn holds_record(&self) -> bool {
        self.records > 0
    }
}

pub struct Ledger {
    novelty: Novelty<&'static mut Knowledge>,
    pub entries: Vec<Entry>,
    by_hash: HashMap<u64, usize>,
    /// The records that memory entries hold.
    holders: HashMap<(usize, Kind), usize>,
    pub is_unsaved: bool,
}

impl Ledger {
    pub fn new(knowledge: &'static mut Knowledge, strategy: Strategy) -> Self {
        let novelty = Novelty::new(knowledge, strategy);
        Self {
            novelty,
            entries: Vec::new(),
            by_hash: HashMap::new(),
            holders: HashMap::new(),
            is_unsaved: true,
        }
    }

    pub fn admit(&mut self, input_hash: u64, mark: Option<u32>, run: &Run) -> usize {
        let number = self.entries.len();
        let finds = self.novelty.admit(run, number);
        for &loser in &finds.replaced {
            self.entries[loser].is_replaced = true;
        }
        let mut entry = Entry { input_hash, mark, finds, is_replaced: false, records: 0 };
        for record in entry.finds.features.iter().filter(|feature| is_record(feature)) {
            let key = (record.site(), record.kind());
            if let Some(loser) = self.holders.remove(&key) {
                self.entries[loser].records -= 1;
            }
            if entry.is_for_memory() {
                self.holders.insert(key, number);
                entry.records += 1;
            }
        }
        self.entries.push(entry);
        self.set_input(number, input_hash);
        number
    }

    /// Trimming changes an entry's input.
    pub fn set_input(&mut self, number: usize, input_hash: u64) {
        self.entries[number].input_hash = input_hash;
        self.by_hash.insert(input_hash, number);
        self.is_unsaved = true;
    }

    pub fn has_holders(&self) -> bool {
        !self.holders.is_empty()
    }

    pub fn find(&self, input_hash: u64) -> Option<usize> {
        self.by_hash.get(&input_hash).copied()
    }
}
