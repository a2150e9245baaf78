//! Remembers inputs that were run, so that a slow target is spared the repeats.

use bloomfilter::Bloom;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A look-up costs about 0.2 µs and a few mutants in a hundred are repeats, so it pays for runs
/// that cost more than this.
const WORTHWHILE_COST: u64 = 20_000;
const CAPACITY: usize = 1 << 20;
const FALSE_POSITIVE_RATE: f64 = 0.01;

pub struct TriedInputs {
    filter: Bloom<u64>,
    count: usize,
    /// Changes when the filter is emptied, so that a false positive does not last.
    generation: u64,
    pub repeats: u64,
}

impl TriedInputs {
    pub fn new() -> Self {
        let key = std::array::from_fn(|index| index as u8);
        let filter = Bloom::new_for_fp_rate_with_seed(CAPACITY, FALSE_POSITIVE_RATE, &key);
        Self { filter: filter.expect("the size is valid"), count: 0, generation: 0, repeats: 0 }
    }

    /// Whether to skip `input`. A logged run can show more than an unlogged one did, so `flags`
    /// are part of what is remembered.
    pub fn is_repeat(&mut self, input: &[u8], flags: u32, cost: u64) -> bool {
        if cost < WORTHWHILE_COST {
            return false;
        }
        if self.count == CAPACITY {
            self.filter.clear();
            (self.count, self.generation) = (0, self.generation + 1);
        }
        let hash = xxh3_64_with_seed(input, self.generation << 32 | u64::from(flags));
        let is_repeat = self.filter.check_and_set(&hash);
        self.count += usize::from(!is_repeat);
        self.repeats += u64::from(is_repeat);
        is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_run_with_the_same_flags_is_a_repeat() {
        let mut tried = TriedInputs::new();
        assert!(!tried.is_repeat(b"a", 0, WORTHWHILE_COST));
        assert!(tried.is_repeat(b"a", 0, WORTHWHILE_COST));
        assert!(!tried.is_repeat(b"a", 1, WORTHWHILE_COST) && !tried.is_repeat(b"a", 0, 1));
    }
}
