//! What a new object holds. Zeroes would pass for null pointers and ends of strings that the
//! program never wrote.

use crate::sys::{self, PAGE};
use core::ops::Range;

/// As in ASan. Eight of them are no valid address, and as a number they are vast or negative.
pub const PATTERN: u8 = 0xBE;
/// A longer object gets pages straight from the kernel, and filling them all would cost every run
/// a fault for each.
const LONGEST_FILLED: usize = 768 << 10;
const FILLED_AT_START: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Unset,
    Zeroes,
}

impl Contents {
    #[inline(always)]
    pub fn byte(self) -> u8 {
        match self {
            Self::Unset => PATTERN,
            Self::Zeroes => 0,
        }
    }

    /// Memory from `dirty_end` on is zero already. The result depends on nothing but the object's
    /// size, so that a replay sees what the campaign saw.
    #[inline]
    pub fn fill(self, object: Range<usize>, dirty_end: usize) {
        if self == Self::Unset && object.len() <= LONGEST_FILLED {
            return sys::fill(object, PATTERN);
        }
        sys::zero(object.start..dirty_end.clamp(object.start, object.end));
        if self == Self::Unset {
            sys::fill(object.start..object.start + FILLED_AT_START, PATTERN);
            sys::fill(object.end - PAGE..object.end, PATTERN);
        }
    }
}

/// For a new object that `realloc` has copied `kept` bytes into.
#[inline]
pub fn fill_growth(object: Range<usize>, kept: usize) {
    if object.len() > LONGEST_FILLED {
        let start = object.start + kept;
        sys::fill(start..object.end.min(start + FILLED_AT_START), PATTERN);
    }
}
