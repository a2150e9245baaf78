//! Pairs each constant string that a run begins to read with the data that it reads beside it.
//!
//! A loop that compares the two loads a byte of each, in either order. So the string is paired with
//! the byte of data before it, and with the one after it.

use super::logger::Logger;
use crate::sys::{self, view};
use core::ops::Range;
use memrezz_abi::comparison::shape::IS_BYTES;
use memrezz_abi::comparison::{Comparison, MAX_OPERAND_BYTES};

/// Addresses, or 0.
#[derive(Default)]
#[repr(C)]
pub(super) struct Pairing {
    last_data: usize,
    waiting_string: usize,
    string_len: usize,
}

impl Logger {
    /// `constants` holds `address`, the place of a byte that is loaded.
    #[inline(always)]
    pub fn see_constant(&self, address: usize, constants: Range<usize>, data_len: DataLen) {
        let constants = view::<u8>(constants.start, constants.len());
        let at = address - constants.as_ptr() as usize;
        if let Some(len) = string_at(constants, at).filter(|_| self.admits(address)) {
            let pairing = &mut self.scratch().pairing;
            (pairing.waiting_string, pairing.string_len) = (address, len);
            // It may have been unmapped since.
            if sys::is_readable(pairing.last_data) {
                self.list_pair(pairing.last_data, data_len);
            }
        }
    }

    #[inline(always)]
    pub fn see_data(&self, address: usize, data_len: DataLen) {
        let pairing = &mut self.scratch().pairing;
        let is_another = core::mem::replace(&mut pairing.last_data, address) != address;
        if pairing.waiting_string != 0 {
            if is_another && sys::is_readable(address) {
                self.list_pair(address, data_len);
            }
            pairing.waiting_string = 0;
        }
    }

    #[inline(never)]
    fn list_pair(&self, data: usize, data_len: DataLen) {
        let Pairing { waiting_string: string, string_len, .. } = self.scratch().pairing;
        if string != 0 {
            let sides = [view(data, data_len(data)), view(string, string_len)];
            self.channel().comparisons.push(Comparison::new(string as u32, IS_BYTES, sides));
        }
    }
}

/// How many bytes from an address may be read.
type DataLen = fn(usize) -> usize;

/// The length of the string of text that starts at `at`, if one does.
fn string_at(constants: &[u8], at: usize) -> Option<usize> {
    let is_text = |byte: &u8| (b' '..=b'~').contains(byte);
    let (before, rest) = constants.split_at(at);
    if before.last().is_some_and(is_text) {
        return None;
    }
    let len = rest.iter().take(MAX_OPERAND_BYTES + 1).position(|byte| !is_text(byte))?;
    (len >= 2 && rest[len] == 0).then_some(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_is_text_from_its_first_byte_to_a_nul() {
        let constants = b"if\0x\0else\0ab\x01\xF7do\0an end that is too far away to be listed\0cut";
        let starts = (0..constants.len()).filter_map(|at| Some((at, string_at(constants, at)?)));
        assert!(starts.eq([(0, 2), (5, 4), (14, 2)]));
    }
}
