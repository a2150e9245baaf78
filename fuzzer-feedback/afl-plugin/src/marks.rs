//! Deals out marks that are new to AFL++.

use memrezz_abi::plugin::Mark;

/// One hit count from each of AFL's buckets.
const COUNTS: [u8; 8] = [1, 2, 3, 4, 8, 16, 32, 128];

/// Each slot is used once, which makes its input a favourite of AFL++. After that, slots serve
/// again with other counts: such inputs are still kept, but compete for favour.
pub struct Marks {
    pub slots: u32,
    pub used: u32,
}

impl Marks {
    pub fn mark(&self, number: u32) -> Option<Mark> {
        let count = *COUNTS.get((number / self.slots) as usize)?;
        Some(Mark { slot: number % self.slots, count })
    }

    pub fn are_left(&self) -> bool {
        self.mark(self.used).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::edges::bucket;
    use std::collections::HashSet;

    #[test]
    fn each_mark_is_a_new_bucket_until_all_are_used() {
        let marks = Marks { slots: 5, used: 0 };
        let all = (0..100).filter_map(|number| marks.mark(number));
        let buckets: Vec<_> = all.map(|mark| (mark.slot, bucket(mark.count))).collect();
        assert_eq!(buckets.len(), 40);
        assert_eq!(buckets.iter().collect::<HashSet<_>>().len(), 40);
    }
}
