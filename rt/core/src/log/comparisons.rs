//! Lists the operands of a run's failed comparisons, for input-to-state mutation.

use super::logger::Logger;
use crate::sys::{self, PAGE, peek};
use memrezz_abi::channel::{Comparison, MAX_OPERAND_BYTES};
use xxhash_rust::xxh3::xxh3_64;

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
    pub fn admits(&self, site: usize) -> bool {
        let counts = &mut self.scratch().comparisons_by_site;
        let count = &mut counts[xxh3_64(&site.to_le_bytes()) as usize % (1 << 14)];
        *count = count.saturating_add(1);
        *count <= MOST_PER_SITE
    }

    pub fn list(&self, site: usize, is_bytes: bool, sides: [&[u8]; 2]) {
        let sides = sides.map(|side| &side[..side.len().min(MAX_OPERAND_BYTES)]);
        let operands =
            sides.map(|side| core::array::from_fn(|index| side.get(index).copied().unwrap_or(0)));
        let lens = sides.map(|side| side.len() as u8);
        self.channel().comparisons.push(Comparison {
            site: site as u32,
            is_bytes: is_bytes.into(),
            lens,
            operands,
        });
    }

    pub fn list_integers(&self, site: usize, left: u64, right: u64, bytes: u32) {
        let bytes = (bytes as usize).min(size_of::<u64>());
        self.list(site, false, [&left.to_le_bytes()[..bytes], &right.to_le_bytes()[..bytes]]);
    }
}
