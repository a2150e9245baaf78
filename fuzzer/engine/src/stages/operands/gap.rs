//! How far a comparison is from the other outcome.

use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::*;

#[derive(Clone, Copy, Debug)]
pub struct Gap {
    /// The left operand less the one that would turn the comparison. 0 once it has turned.
    pub difference: f64,
    /// For integers, the same modulo their range, which loses no bit.
    pub wrapped: u64,
    /// The bits in which they differ.
    pub bits: u64,
    /// How many those are, also in operands that are longer than a word.
    pub bit_count: u32,
    /// Whether nothing but equal operands will do.
    pub is_exact: bool,
}

impl Gap {
    /// `first` is the same comparison in the run that is to be changed.
    pub fn of(comparison: &Comparison, first: &Comparison) -> Self {
        let (has_turned, is_exact) = (
            holds(comparison) != holds(first),
            !first.has(IS_ORDERED) && !first.is_equal() || first.has(IS_BYTES),
        );
        // `a < b` turns at `b` from below, and at `b - 1` from above.
        let beyond = match (is_exact, holds(first), first.has(OR_EQUAL)) {
            (false, true, true) => 1,
            (false, false, false) => -1,
            _ if first.is_equal() && !first.has(IS_ORDERED) => 1,
            _ => 0,
        };
        let [left, right] = [0, 1].map(|side| comparison.unsigned(side));
        let difference = match comparison.has(IS_FLOAT) {
            _ if has_turned => 0.0,
            true => {
                comparison.float(0)
                    - comparison.float(1)
                        * (1.0 + f64::from(beyond) * 1e-6 * comparison.float(1).signum())
            }
            false => (integer(comparison, 0) - integer(comparison, 1) - i128::from(beyond)) as f64,
        };
        let pairs = comparison.operand(0).iter().zip(comparison.operand(1));
        let bit_count = pairs.map(|(left, right)| (left ^ right).count_ones()).sum();
        let difference = if comparison.has(IS_BYTES) && !has_turned {
            f64::from(bit_count).max(1.0)
        } else {
            difference
        };
        let wrapped = left.wrapping_sub(right).wrapping_sub(beyond as u64);
        Self { difference, wrapped, bits: left ^ right, bit_count, is_exact }
    }

    pub fn is_closed(&self) -> bool {
        self.difference == 0.0
    }
}

fn integer(comparison: &Comparison, side: usize) -> i128 {
    let is_signed = comparison.has(IS_SIGNED) || !comparison.has(IS_ORDERED);
    if is_signed { comparison.signed(side).into() } else { comparison.unsigned(side).into() }
}

fn holds(comparison: &Comparison) -> bool {
    let order = match comparison.has(IS_FLOAT) {
        _ if comparison.has(IS_BYTES) || !comparison.has(IS_ORDERED) => {
            return comparison.is_equal();
        }
        true => comparison.float(0).partial_cmp(&comparison.float(1)),
        false => Some(integer(comparison, 0).cmp(&integer(comparison, 1))),
    };
    order.is_some_and(|it| it.is_lt() || it.is_eq() && comparison.has(OR_EQUAL))
}
