//! Picks among numbered items in proportion to their weights, in logarithmic time.

use libafl_bolts::rands::Rand;

/// Weights are held as integers, so that sums do not drift.
const UNIT: f64 = (1u64 << 32) as f64;

/// A Fenwick tree.
#[derive(Default)]
pub struct Picker {
    weights: Vec<u64>,
    /// `sums[n - 1]` covers the `lowest_bit(n)` weights that end with the `n`th.
    sums: Vec<u64>,
    total: u64,
}

impl Picker {
    /// Adds an item that weighs nothing, and returns its number.
    pub fn push(&mut self) -> usize {
        let position = self.weights.len() + 1;
        let covered =
            (0..position.trailing_zeros()).map(|bit| self.sums[position - (1 << bit) - 1]);
        self.sums.push(covered.sum());
        self.weights.push(0);
        position - 1
    }

    /// Whether there is nothing to pick.
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    pub fn weight(&self, item: usize) -> f64 {
        self.weights[item] as f64 / UNIT
    }

    pub fn set(&mut self, item: usize, weight: f64) {
        let weight = (weight * UNIT).ceil() as u64;
        let change = weight.wrapping_sub(std::mem::replace(&mut self.weights[item], weight));
        self.total = self.total.wrapping_add(change);
        let mut position = item + 1;
        while let Some(sum) = self.sums.get_mut(position - 1) {
            *sum = sum.wrapping_add(change);
            position += 1 << position.trailing_zeros();
        }
    }

    pub fn pick(&self, rand: &mut impl Rand) -> Option<usize> {
        let mut rest = rand.next().checked_rem(self.total)?;
        let mut passed = 0;
        for bit in (0..=self.sums.len().ilog2()).rev() {
            if let Some(&sum) = self.sums.get(passed + (1 << bit) - 1).filter(|&&sum| sum <= rest) {
                rest -= sum;
                passed += 1 << bit;
            }
        }
        Some(passed)
    }
}

impl FromIterator<f64> for Picker {
    fn from_iter<Weights: IntoIterator<Item = f64>>(weights: Weights) -> Self {
        let mut picker = Self::default();
        for weight in weights {
            let item = picker.push();
            picker.set(item, weight);
        }
        picker
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libafl_bolts::rands::StdRand;

    #[test]
    fn picks_follow_the_weights_as_they_change() {
        let (mut picker, mut rand) = (Picker::default(), StdRand::with_seed(1));
        assert_eq!(picker.pick(&mut rand), None);
        for _ in 0..13 {
            let item = picker.push();
            picker.set(item, 5.0);
        }
        (0..13).for_each(|item| picker.set(item, (item % 3) as f64));
        let mut counts = [0usize; 13];
        (0..120_000).for_each(|_| counts[picker.pick(&mut rand).unwrap()] += 1);
        for (item, count) in counts.into_iter().enumerate() {
            assert!(count.abs_diff(item % 3 * 10_000) <= item % 3 * 400, "{counts:?}");
        }
    }
}
