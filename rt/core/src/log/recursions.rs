//! Lists the recursions of a run, each with the stack that it left.

use super::logger::Logger;
use memrezz_abi::distance::{Distances, FAR, Place, kind};

/// The longest cycle of calls that is seen. A parser may have a function for each precedence.
pub const FRAMES_SEARCHED: usize = 32;

/// Spares a run from looking at one stack twice, and the campaign from looking up one call twice.
#[repr(C)]
pub(super) struct Recursions {
    last_frame: u64,
    seen_frames: [u64; 1 << 10],
    /// Addresses in code, each with the start of its function.
    functions: [[usize; 2]; 1 << 13],
}

impl Logger {
    /// Whether the run's last access was made with another frame. Most follow one of their own function.
    #[inline(always)]
    pub fn has_left_frame(&self, frame: usize) -> bool {
        let (scratch, key) = (self.scratch(), frame as u64 ^ self.scratch().epoch);
        core::mem::replace(&mut scratch.recursions.last_frame, key) != key
    }

    /// Whether this run has not yet been this deep in the stack after that call.
    #[inline(always)]
    pub fn is_new_frame(&self, stack_left: i64, return_address: usize) -> bool {
        let scratch = self.scratch();
        let key = (stack_left as u64 ^ (return_address as u64) << 24).wrapping_mul(SPREAD);
        let seen = &mut scratch.recursions.seen_frames[(key >> 54) as usize];
        core::mem::replace(seen, key ^ scratch.epoch) != key ^ scratch.epoch
    }

    /// `stack` is innermost first. `function_at` gives 0 for an address in no function.
    pub fn list_recursion(&self, stack: &[usize], left: i64, function_at: fn(usize) -> usize) {
        let functions = stack.iter().map(|&address| {
            let slot = (address as u64).wrapping_mul(SPREAD) >> 51;
            let known = &mut self.scratch().recursions.functions[slot as usize];
            if known[0] != address {
                *known = [address, function_at(address)];
            }
            known[1]
        });
        if let Some(function) = innermost_cycle(functions) {
            let place = Place { site: function as u32, context: 0, kind: kind::RECURSION };
            self.list_distances(Distances { place, size: 0, to_end: left, to_start: FAR });
        }
    }
}

const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

/// A cycle goes by its least function, wherever in it the stack ends.
fn innermost_cycle(functions: impl Iterator<Item = usize>) -> Option<usize> {
    let mut inner = [0; FRAMES_SEARCHED];
    for (depth, function) in functions.take_while(|&it| it != 0).take(FRAMES_SEARCHED).enumerate() {
        if let Some(first) = inner[..depth].iter().position(|&it| it == function) {
            return inner[first..depth].iter().copied().min();
        }
        inner[depth] = function;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_has_one_name_and_its_helpers_and_callers_have_no_part_in_it() {
        let cycle = |stack: &[usize]| innermost_cycle(stack.iter().copied());
        assert_eq!(cycle(&[1, 7, 5, 6, 7, 5, 2]), Some(5));
        assert_eq!(cycle(&[6, 7, 5, 6, 2]), Some(5));
        assert_eq!(cycle(&[9, 9, 3, 3]), Some(9));
        assert_eq!([cycle(&[1, 2, 3]), cycle(&[1, 0, 0])], [None; 2]);
    }
}
