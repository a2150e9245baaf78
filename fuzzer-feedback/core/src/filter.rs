//! Keeps a shared bloom filter at its stated false-positive rate.

use memrezz_abi::bloom::Bloom;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fullness {
    pub keys: usize,
    /// How many keys the filter holds, at its present size, with under 0.1% false positives.
    pub capacity: usize,
}

impl Fullness {
    pub fn percent(self) -> f64 {
        100.0 * self.keys as f64 / self.capacity.max(1) as f64
    }
}

/// The exact keys of one filter. A bloom filter cannot grow without them.
#[derive(Default)]
pub struct FilterKeys {
    keys: Vec<u64>,
    count: usize,
}

impl FilterKeys {
    pub fn insert(&mut self, filter: &mut Bloom, key: u64) {
        if self.count >= filter.capacity() && filter.can_grow() {
            filter.clear_and_grow();
            self.keys.iter().for_each(|&key| filter.insert(key));
        }
        filter.insert(key);
        self.count += 1;
        if filter.can_grow() {
            self.keys.push(key);
        } else {
            self.keys = Vec::new();
        }
    }

    pub fn fullness(&self, filter: &Bloom) -> Fullness {
        Fullness { keys: self.count, capacity: filter.capacity() }
    }
}
