//! A set of addresses, as ranges that neither overlap nor touch.

use alloc::collections::BTreeMap;
use core::ops::Range;

/// From each range's end to its start.
pub struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// The first stretch of `bytes` that is in the set.
    pub fn first(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        let (&end, &start) = self.0.range(bytes.start.checked_add(1)?..).next()?;
        Some(start.max(bytes.start)..end.min(bytes.end)).filter(|found| !found.is_empty())
    }

    pub fn insert(&mut self, mut bytes: Range<usize>) {
        if bytes.is_empty() {
            return;
        }
        while let Some((&end, &start)) = self.0.range(bytes.start..).next()
            && start <= bytes.end
        {
            self.0.remove(&end);
            bytes = bytes.start.min(start)..bytes.end.max(end);
        }
        self.0.insert(bytes.end, bytes.start);
    }

    pub fn remove(&mut self, bytes: Range<usize>) {
        while self.first(&bytes).is_some()
            && let Some((&end, &start)) = self.0.range(bytes.start + 1..).next()
        {
            self.0.remove(&end);
            self.insert(start..bytes.start);
            self.insert(bytes.end..end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_join_and_split() {
        let mut set = Ranges::new();
        [10..20, 30..40, 20..30, 50..60].into_iter().for_each(|bytes| set.insert(bytes));
        assert_eq!(set.first(&(0..100)), Some(10..40));
        set.remove(15..55);
        let found = [0..100, 15..100, 15..55, 57..58].map(|bytes| set.first(&bytes));
        assert_eq!(found, [Some(10..15), Some(55..60), None, Some(57..58)]);
    }
}
