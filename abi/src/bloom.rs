//! A bloom filter in shared memory. All of a key's bits lie in one word, so a look-up costs one
//! cache miss at most.

const MIN_WORDS: usize = 1 << 12;
const MAX_WORDS: usize = 1 << 22;
const BITS_PER_KEY: u32 = 5;

/// With up to this many keys per word, fewer than 0.1% of absent keys seem present.
const KEYS_PER_WORD: usize = 2;

/// Empty when zeroed. It starts small, to stay in the cache; its owner doubles it as it fills.
#[repr(C)]
pub struct Bloom {
    doublings: usize,
    words: [u64; MAX_WORDS],
}

impl Bloom {
    #[inline]
    pub fn contains(&self, hash: u64) -> bool {
        let bits = bits(hash);
        self.words[self.index(hash)] & bits == bits
    }

    pub fn insert(&mut self, hash: u64) {
        self.words[self.index(hash)] |= bits(hash);
    }

    /// How many keys it holds at the stated false-positive rate.
    pub fn capacity(&self) -> usize {
        self.len() * KEYS_PER_WORD
    }

    pub fn can_grow(&self) -> bool {
        self.len() < MAX_WORDS
    }

    /// Empties the filter and doubles it, if it can grow. The owner inserts its keys again.
    pub fn clear_and_grow(&mut self) {
        let len = self.len();
        self.words[..len].fill(0);
        self.doublings += usize::from(self.can_grow());
    }

    #[inline]
    fn len(&self) -> usize {
        MIN_WORDS << self.doublings
    }

    #[inline]
    fn index(&self, hash: u64) -> usize {
        (hash >> 32) as usize & (self.len() - 1) & (MAX_WORDS - 1)
    }
}

#[inline]
fn bits(hash: u64) -> u64 {
    (0..BITS_PER_KEY).fold(0, |bits, i| bits | 1 << (hash >> (6 * i) & 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_filter_keeps_its_keys_and_its_false_positive_rate() {
        // SAFETY: a zeroed filter is a valid, empty one.
        let mut filter: Box<Bloom> = unsafe { Box::new_zeroed().assume_init() };
        filter.clear_and_grow();
        let hash = |key: usize| xxhash_rust::xxh3::xxh3_64(&key.to_le_bytes());
        let keys = filter.capacity();
        assert_eq!(keys, 16384);
        (0..keys).for_each(|key| filter.insert(hash(key)));
        assert!((0..keys).all(|key| filter.contains(hash(key))));
        let false_positives = (keys..keys + 1_000_000).filter(|&key| filter.contains(hash(key)));
        assert!(false_positives.count() < 1000);
    }
}
