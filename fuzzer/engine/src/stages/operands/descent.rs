//! Changes the bytes that move a comparison's operands until the gap between those closes.

use super::gap::Gap;
use crate::mutate::Layout;
use anyhow::Result;
use std::collections::BTreeSet;

/// Of the secant method, on one field.
const MOST_STEPS: usize = 20;

/// `measure` runs an input, and gives `None` if that does not reach the comparison.
pub struct Descent<M> {
    input: Vec<u8>,
    gap: Gap,
    runs_left: usize,
    measure: M,
}

impl<M: FnMut(&[u8]) -> Result<Option<Gap>>> Descent<M> {
    pub fn new(input: Vec<u8>, gap: Gap, runs: usize, measure: M) -> Self {
        Self { input, gap, runs_left: runs, measure }
    }

    /// Returns whether the gap has closed.
    pub fn solve(&mut self, mut bytes: Vec<usize>) -> Result<bool> {
        bytes.sort_unstable();
        // A division may hide a field's lowest byte.
        let is_whole = |&(layout, at): &(Layout, usize)| {
            let known = (at..at + layout.width).filter(|it| bytes.contains(it)).count();
            4 * known >= 3 * layout.width && at + layout.width <= self.input.len()
        };
        let starts: BTreeSet<_> = bytes.iter().flat_map(|&at| [at.saturating_sub(1), at]).collect();
        let fields = Layout::all().flat_map(|layout| starts.iter().map(move |&at| (layout, at)));
        let fields: Vec<_> = fields.filter(is_whole).collect();
        while !self.is_over() {
            let earlier = self.runs_left;
            let (start, start_gap) = (self.input.clone(), self.gap);
            // Each kind leaves runs to the next, since a hash has no slope, and a sum of bytes no wide field.
            for (is_wide, reserve) in [(true, earlier * 2 / 3), (false, earlier / 4)] {
                for &(layout, at) in fields.iter().filter(|(it, _)| (it.width > 1) == is_wide) {
                    if self.runs_left > reserve {
                        self.follow_slope(layout, at)?;
                    }
                }
            }
            if self.gap.is_exact {
                self.flip_bits(&bytes)?;
            }
            if self.input == start
                || self.gap.difference == start_gap.difference
                || self.runs_left == earlier
            {
                break;
            }
        }
        Ok(self.gap.is_closed())
    }

    fn is_over(&self) -> bool {
        self.runs_left == 0 || self.gap.is_closed()
    }

    /// Takes the variant if it closes the gap, or `is_better`.
    fn attempt(
        &mut self,
        layout: Layout,
        at: usize,
        value: u64,
        is_better: fn(&Gap, &Gap) -> bool,
    ) -> Result<Option<Gap>> {
        if self.is_over() {
            return Ok(None);
        }
        self.runs_left -= 1;
        let mut variant = self.input.clone();
        layout.write(&mut variant, at, value);
        let gap = (self.measure)(&variant)?;
        if let Some(gap) = gap.filter(|it| it.is_closed() || is_better(it, &self.gap)) {
            (self.input, self.gap) = (variant, gap);
        }
        Ok(gap)
    }

    fn follow_slope(&mut self, layout: Layout, at: usize) -> Result<()> {
        let is_nearer = |new: &Gap, old: &Gap| new.difference.abs() < old.difference.abs();
        let (first, first_gap) = (layout.read(&self.input, at).unwrap_or(0), self.gap);
        // A division or a shift hides a step of 1.
        let mut second = None;
        for step in (0..layout.width).map(|byte| 1u64 << (8 * byte)).chain([16]) {
            let value = first
                .checked_add(step)
                .filter(|&it| it <= layout.most())
                .unwrap_or(first.wrapping_sub(step));
            let Some(gap) = self.attempt(layout, at, value, is_nearer)? else { return Ok(()) };
            if gap.difference != first_gap.difference || gap.wrapped != first_gap.wrapped {
                second = Some((value, gap));
                break;
            }
        }
        let Some((value, gap)) = second else { return Ok(()) };
        if first_gap.is_exact && layout.width > 1 {
            let slope =
                gap.wrapped.wrapping_sub(first_gap.wrapped).wrapping_mul(value.wrapping_sub(first));
            let root =
                solve_modular(slope, first_gap.wrapped).map(|steps| first.wrapping_sub(steps));
            let is_xor = (gap.bits ^ first_gap.bits) & layout.most() == value ^ first;
            for guess in root
                .filter(|_| value.abs_diff(first) == 1)
                .into_iter()
                .chain(is_xor.then_some(first ^ first_gap.bits))
            {
                self.attempt(layout, at, guess, is_nearer)?;
            }
        }
        let mut points = [(first, first_gap.difference), (value, gap.difference)];
        for number in 0..MOST_STEPS {
            let [(x0, y0), (x1, y1)] = points;
            // Between two points that enclose the goal, a curve would make the secant creep.
            let part = if y0 * y1 < 0.0 && number % 2 == 1 { 0.5 } else { y1 / (y1 - y0) };
            let step = part * (i128::from(x0) - i128::from(x1)) as f64;
            // Whole steps, and at least one.
            let step = if step.abs() < 1.0 { step.signum() } else { step.round() };
            let next = i128::from(x1).saturating_add(step as i128);
            // A wide field may be signed, but a byte is mostly one term of a sum.
            let next =
                if layout.width == 1 { next.clamp(0, 0xFF) } else { next } as u64 & layout.most();
            if !step.is_finite() || next == x0 || next == x1 {
                break;
            }
            let Some(gap) = self.attempt(layout, at, next, is_nearer)? else { break };
            let opposite = points.into_iter().rev().find(|(_, y)| y * gap.difference < 0.0);
            let nearer = if y0.abs() < y1.abs() { points[0] } else { points[1] };
            if opposite.is_none() && gap.difference.abs() >= y0.abs().max(y1.abs()) {
                break;
            }
            points = [opposite.unwrap_or(nearer), (next, gap.difference)];
        }
        Ok(())
    }

    /// For operands whose bits are moved about, as by shifts and masks.
    fn flip_bits(&mut self, bytes: &[usize]) -> Result<()> {
        const BYTE: Layout = Layout { width: 1, is_big_endian: false };
        for (&at, bit) in bytes.iter().flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            let flipped = u64::from(self.input[at] ^ 1 << bit);
            self.attempt(BYTE, at, flipped, |new, old| new.bit_count < old.bit_count)?;
        }
        Ok(())
    }
}

/// The `x` for which `slope * x` is `product`, in arithmetic that wraps.
fn solve_modular(slope: u64, product: u64) -> Option<u64> {
    let twos = slope.trailing_zeros();
    let odd = slope.checked_shr(twos).filter(|_| product.trailing_zeros() >= twos)?;
    // Each of Newton's steps doubles the bits that are right.
    let inverse =
        (0..5).fold(odd, |it, _| it.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(it))));
    Some((product >> twos).wrapping_mul(inverse))
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::comparison::Comparison;
    use memrezz_abi::comparison::shape::{IS_ORDERED, OR_EQUAL};

    fn solves(shape: u32, right: u32, left: fn(u32) -> u32) -> bool {
        let compare = |input: &[u8]| {
            let number = u32::from_be_bytes(input[1..5].try_into().unwrap());
            Comparison::new(1, shape, [&left(number).to_le_bytes(), &right.to_le_bytes()])
        };
        let (input, first) = (b".\0\0\x01\x02.".to_vec(), compare(b".\0\0\x01\x02."));
        let measure = |input: &[u8]| Ok(Some(Gap::of(&compare(input), &first)));
        Descent::new(input, Gap::of(&first, &first), 256, measure).solve(vec![1, 2, 3, 4]).unwrap()
    }

    #[test]
    fn arithmetic_that_hides_an_operand_is_undone() {
        assert!(solves(0, 0xDEAD_BEEF, |x| x.wrapping_mul(0x9E37_79B1).wrapping_add(77)));
        assert!(solves(0, 123_456, |x| x / 1000));
        assert!(solves(0, 0xDEAD_BEEF, |x| (x ^ 0x1234_5678).rotate_left(13)));
        assert!(solves(0, 3000 * 3000, |x| x.wrapping_mul(x)));
        assert!(solves(IS_ORDERED | OR_EQUAL, 3_000_000, |x| x / 7 + 5));
        assert!(!solves(0, 1, |x| x.wrapping_mul(2)));
    }
}
