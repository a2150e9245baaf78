//! The shadow of `min-shadow`: one byte for each word of a *window*, onto which the whole address
//! space is folded.
//!
//! | Byte | The word |
//! |---|---|
//! | 0 | is usable |
//! | 1 to 7 | has that many usable bytes, then forbidden ones |
//! | [`FORBIDDEN`] | has no usable byte |

use crate::token::WORD;

/// Negative, and 0 modulo the word size, so either test tells that it has no usable byte.
pub const FORBIDDEN: u8 = 0xF8;

/// Instrumented code writes the shadow of a frame up to this long by itself.
pub const LONGEST_INLINE_FRAME: usize = 1024;
/// Such a frame's shadow is written in one piece, so it may run this far past the shadow's end.
pub const SLACK: usize = LONGEST_INLINE_FRAME / WORD;

/// The shadow of `address` is at `start + (address / WORD & mask)`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shadow {
    pub mask: usize,
    pub start: *const u8,
}

/// The byte for a word with this many usable bytes.
pub const fn code(usable: usize) -> u8 {
    match usable {
        0 => FORBIDDEN,
        1..WORD => usable as u8,
        _ => 0,
    }
}
