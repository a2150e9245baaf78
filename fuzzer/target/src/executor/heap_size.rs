//! The heap size of a `min-shadow` target: the smallest that its runs fit in.

use memrezz_abi::channel::HEAP_SIZES_GIB;

/// The runs after which the smallest size is tried again. Each time that it fails doubles them.
const FIRST_PATIENCE: u64 = 50_000;

#[derive(Default)]
pub struct HeapSize {
    index: usize,
    runs_since_growth: u64,
    shrinks: u32,
    pub growths: u64,
}

impl HeapSize {
    pub fn gib(&self) -> u32 {
        HEAP_SIZES_GIB[self.index]
    }

    /// Returns false if there is no larger size.
    pub fn grow(&mut self) -> bool {
        let can_grow = self.index + 1 < HEAP_SIZES_GIB.len();
        if can_grow {
            (self.index, self.runs_since_growth) = (self.index + 1, 0);
            self.growths += 1;
        }
        can_grow
    }

    /// Counts runs, and returns whether the size has changed.
    pub fn shrink_if_due(&mut self, runs: usize) -> bool {
        self.runs_since_growth += runs as u64;
        let is_due = self.index > 0 && self.runs_since_growth >> self.shrinks > FIRST_PATIENCE;
        if is_due {
            (self.index, self.shrinks) = (0, self.shrinks + 1);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_by_steps_and_shrinks_less_and_less_often() {
        let (mut size, patience) = (HeapSize::default(), FIRST_PATIENCE as usize + 1);
        assert!(!size.shrink_if_due(10 * patience));
        let sizes: Vec<_> = std::iter::from_fn(|| size.grow().then(|| size.gib())).collect();
        assert_eq!(sizes, [4, 8, 16]);
        assert!(size.shrink_if_due(patience) && size.gib() == 1);
        assert!(size.grow() && !size.shrink_if_due(patience) && size.shrink_if_due(patience));
    }
}
