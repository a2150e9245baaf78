//! The inputs that have lately travelled, in a fixed amount of memory. One that is forgotten only
//! travels twice.

use xxhash_rust::xxh3::xxh3_64;

const SLOTS: usize = 1 << 18;

/// Its pages cost nothing until they are used.
pub struct RecentInputs(Vec<u64>);

impl Default for RecentInputs {
    fn default() -> Self {
        Self(vec![0; SLOTS])
    }
}

impl RecentInputs {
    pub fn contains(&self, input: &[u8]) -> bool {
        let hash = xxh3_64(input);
        self.0[hash as usize % SLOTS] == hash
    }

    pub fn insert(&mut self, input: &[u8]) {
        let hash = xxh3_64(input);
        self.0[hash as usize % SLOTS] = hash;
    }
}
