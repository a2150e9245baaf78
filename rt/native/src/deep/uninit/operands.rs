//! Whether unset bits decide a comparison. Two fillings seldom give `x == 5` two results, so the
//! bits in which the operands differ between the runs are taken to be unset.

use memrezz_abi::comparison::shape::*;

#[derive(Clone, Copy)]
pub struct Operands {
    /// Both have their sign bits flipped if they are signed, which makes their order unsigned.
    left: u64,
    right: u64,
    shape: u32,
}

impl Operands {
    #[inline(always)]
    pub fn new(left: u64, right: u64, shape: u32) -> Self {
        let sign = u64::from(shape & IS_SIGNED != 0) << (bits(shape).wrapping_sub(1) % u64::BITS);
        Self { left: left ^ sign, right: right ^ sign, shape }
    }

    #[inline(always)]
    pub fn difference(self) -> u64 {
        self.left ^ self.right
    }

    #[inline(always)]
    pub fn result(self) -> bool {
        let holds_if_equal = self.shape & (IS_ORDERED | OR_EQUAL) != IS_ORDERED;
        self.shape & IS_ORDERED != 0 && self.left < self.right
            || holds_if_equal && self.left == self.right
    }

    /// The optimiser tests a field by comparing its whole word, unset neighbours and all. So this
    /// asks whether any values of the `unset` bits could change the result.
    pub fn depend_on(self, unset: u64) -> bool {
        if self.shape & IS_ORDERED == 0 {
            return self.difference() & !unset == 0;
        }
        let with_left = |left| Self { left, ..self }.result();
        let with_right = |right| Self { right, ..self }.result();
        // Which side has them is not known.
        with_left(self.left & !unset) != with_left(self.left | unset)
            && (self.shape & HAS_CONSTANT_RIGHT != 0
                || with_right(self.right & !unset) != with_right(self.right | unset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_depends_on_the_unset_bits_exactly_if_some_values_of_them_change_it() {
        let orders = [0, IS_ORDERED, IS_ORDERED | OR_EQUAL, IS_ORDERED | IS_SIGNED];
        for shape in orders.map(|order| 4 | order | HAS_CONSTANT_RIGHT) {
            for (left, right, unset) in (0..4096).map(|it| (it % 16, it / 16 % 16, it / 256)) {
                let result = |bits| Operands::new(left ^ bits & unset, right, shape).result();
                let can_change = (0..16).any(|bits| result(bits) != result(0));
                let depends = unset != 0 && Operands::new(left, right, shape).depend_on(unset);
                assert_eq!(depends, can_change, "{left} {right} {unset} {shape:x}");
            }
        }
    }
}
