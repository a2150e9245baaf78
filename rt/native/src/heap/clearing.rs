//! Zeroes a huge object without touching its pages.
//!
//! Many programs clear whatever they allocate, and use little of it. A size in the input would then
//! cost them a fault for each page.

use super::POOL;
use crate::poison;
use crate::sys::{self, PAGE, call, round_down, round_up};
use core::ops::Range;
use memrezz_rt_core::heap::classes::HUGE_SPAN;
use memrezz_rt_core::heap::{first_bad_byte, space};

const SAMPLED_PAGES: usize = 64;

/// Returns false if the caller must write the bytes after all.
#[inline(always)]
pub fn clear(start: usize, size: usize) -> bool {
    size >= HUGE_SPAN / 2 && clear_long(start..start.saturating_add(size))
}

#[cold]
fn clear_long(bytes: Range<usize>) -> bool {
    let pages = round_up(bytes.start, PAGE)..round_down(bytes.end, PAGE);
    let is_cleared =
        are_replaceable(&bytes) && are_untouched(&pages) && sys::try_discard(pages.clone());
    if is_cleared {
        sys::zero(bytes.start..pages.start);
        sys::zero(pages.end..bytes.end);
    }
    is_cleared
}

/// A snapshot restores only pages that were written. And where a program has mapped or protected a
/// part of its heap, a write may reach a file, or fault.
fn are_replaceable(bytes: &Range<usize>) -> bool {
    space::find(bytes.start).is_some_and(|slot| {
        slot.class().is_huge()
            && first_bad_byte(bytes.start, bytes.len()).is_none()
            && !POOL.lock().is_from_start_up(slot)
            && !poison::has_protected_own_memory()
    })
}

/// By a sample from the middle. Pages in use are quicker to write than to replace.
fn are_untouched(pages: &Range<usize>) -> bool {
    let mut residence = [0u8; SAMPLED_PAGES];
    let first = round_down(pages.start.midpoint(pages.end), PAGE) - SAMPLED_PAGES / 2 * PAGE;
    call!(SYS_mincore, first, SAMPLED_PAGES * PAGE, residence.as_mut_ptr()) == 0
        && residence.iter().filter(|&&page| page & 1 != 0).count() < SAMPLED_PAGES / 8
}
