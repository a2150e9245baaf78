//! Lists the operands of a run's comparisons.

use super::logger::Logger;
use crate::sys::{self, PAGE, peek};
use memrezz_abi::channel::flags;
use memrezz_abi::comparison::shape::{FOLLOWS_BYTES, IS_BYTES, IS_POINTER};
use memrezz_abi::comparison::{Comparison, MAX_OPERAND_BYTES};

/// A comparison in a loop must not fill the list.
const MOST_PER_SITE: u8 = 16;

/// How much of a string to list. A failed comparison does not show that the string ends within its
/// object, so this stops at the first byte that `is_bad`.
#[inline(never)]
pub fn prefix_length(string: usize, limit: usize, is_bad: impl Fn(usize) -> bool) -> usize {
    let is_part = |&address: &usize| {
        (!address.is_multiple_of(PAGE) || sys::is_readable(address))
            && !is_bad(address)
            && peek::<u8>(address) != 0
    };
    (string..string + limit.min(MAX_OPERAND_BYTES)).take_while(is_part).count()
}

impl Logger {
    #[inline(always)]
    pub fn admits(&self, site: usize) -> bool {
        let counts = &mut self.scratch().comparisons_by_site;
        let shift = usize::BITS - counts.len().ilog2();
        let count = &mut counts[site.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift];
        *count = count.saturating_add(1);
        *count <= MOST_PER_SITE
    }

    pub fn is_watching(&self) -> bool {
        self.flags & flags::WATCH != 0
    }

    /// While sites are watched, it waits for the comparison that tests its result.
    pub fn list_bytes(&self, site: usize, sides: [&[u8]; 2]) {
        /// Of the equal bytes before a difference, enough to find their place in the input.
        const LEAD: usize = 4;
        let equal = sides[0].iter().zip(sides[1]).take_while(|(left, right)| left == right).count();
        let start = if equal < MAX_OPERAND_BYTES { 0 } else { equal - LEAD };
        let comparison = Comparison::new(site as u32, IS_BYTES, sides.map(|side| &side[start..]));
        match self.is_watching() {
            true => self.scratch().last_bytes = comparison,
            false => self.channel().comparisons.push(comparison),
        }
    }

    #[inline(never)]
    pub fn list_numbers(&self, site: usize, left: u64, right: u64, shape: u32) {
        self.channel().comparisons.push(Comparison::of_numbers(site as u32, shape, [left, right]));
    }

    /// For a run that [`Self::is_watching`].
    #[inline(never)]
    pub fn list_if_watched(&self, site: u32, left: u64, right: u64, shape: u32) {
        let last = &mut self.scratch().last_bytes;
        // Only a call that has failed leaves its operands, and a result of 0 is mostly a success.
        let bytes = (shape & FOLLOWS_BYTES != 0 && last.has(IS_BYTES))
            .then(|| core::mem::replace(last, Comparison::new(0, 0, [&[], &[]])))
            .filter(|_| left != 0 || shape & IS_POINTER != 0);
        // Equal operands are counted apart, or many right checksums would hide a wrong one.
        let counted_as = site as usize ^ usize::from(left == right);
        if site == 0 || !self.channel().watched.contains(site) || !self.admits(counted_as) {
            return;
        }
        match bytes {
            Some(it) => {
                let sides = [it.operand(0), it.operand(1)];
                self.channel().comparisons.push(Comparison::new(site, shape | IS_BYTES, sides))
            }
            None => self.list_numbers(site as usize, left, right, shape),
        }
    }
}
