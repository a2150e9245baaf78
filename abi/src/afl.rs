//! The words of AFL++'s fork-server protocol. The runtime speaks it as a target, and
//! `memrezz-fuzz` as a fuzzer, on the descriptors of [`crate::channel`].
//!
//! After a handshake, each run is a request (non-zero if the last run timed out), answered by the
//! id of the process to kill on a time-out, and then by a wait status.

use core::ffi::CStr;

/// Each of these names a System V segment.
pub const MAP_VARIABLE: &CStr = c"__AFL_SHM_ID";
pub const COMPARISONS_VARIABLE: &CStr = c"__AFL_CMPLOG_SHM_ID";
/// The segment holds a 32-bit length, and then the input.
pub const INPUT_VARIABLE: &CStr = c"__AFL_SHM_FUZZ_ID";

pub const MAX_INPUT_BYTES: usize = 1 << 20;

/// One word of options. The fuzzer replies with one if it grants a shared input or is offered a
/// dictionary. Every version of AFL++ accepts this, except for logging comparisons.
pub mod old_handshake {
    pub const OPTIONS: u32 = 0x8000_0001;
    pub const ERROR: u32 = 0xF800_008F;
    pub const MAP_SIZE: u32 = 0x4000_0000;
    pub const DICTIONARY: u32 = 0x1000_0000;
    pub const COMPARISONS: u32 = 0x0200_0000;
    pub const SHARED_INPUT: u32 = 0x0100_0000;
    const SIZE_BITS: u32 = 0x00FF_FFFE;

    /// A size that the word cannot hold becomes the largest that it can.
    pub fn pack_map_size(size: usize) -> u32 {
        MAP_SIZE | (size.min(unpack_map_size(SIZE_BITS)) as u32 - 1) << 1
    }

    pub const fn unpack_map_size(options: u32) -> usize {
        ((options & SIZE_BITS) >> 1) as usize + 1
    }
}

/// The greeting, its complement in reply, a word of options, their values, and the greeting again.
pub mod new_handshake {
    pub const GREETING: u32 = 0x4146_4C01;
    pub const MAP_SIZE: u32 = 0x1;
    pub const SHARED_INPUT: u32 = 0x2;
    pub const DICTIONARY: u32 = 0x800;
}

#[cfg(test)]
mod tests {
    use super::old_handshake::*;

    #[test]
    fn a_map_size_survives_packing_or_is_capped() {
        let sent = |size| unpack_map_size(OPTIONS | pack_map_size(size));
        assert_eq!([1, 65536, 1 << 23].map(sent), [1, 65536, 1 << 23]);
        assert_eq!(sent((1 << 23) + 64), 1 << 23);
    }
}
