//! How the heap's addresses get their pages.
//!
//! Usually all are reserved at once, so that growing costs no system call. A limit on the address
//! space counts reservations, so under one the heap maps only what it uses, at addresses that the
//! kernel gives to nobody else.

use crate::sync::Setting;
use crate::sys::{self, call};
use core::ops::Range;

/// Above the libraries of Linux's old layout, and below the program.
const FAR: Range<usize> = 0x44 << 40..0x48 << 40;

static IS_ON_DEMAND: Setting<bool> = Setting::new(false);
static IS_DUMPED: Setting<bool> = Setting::new(false);

/// The address space that the process may have, or the greatest number.
pub fn limit() -> usize {
    sys::limit(libc::RLIMIT_AS).min(sys::limit(libc::RLIMIT_DATA))
}

/// It is random if the stack's place is.
pub fn far_place() -> usize {
    FAR.start + (sys::stack_pointer() >> 24 & 0x3FF) * (1 << 30)
}

pub(super) fn is_far(address: usize) -> bool {
    FAR.contains(&address)
}

#[inline(always)]
pub fn is_on_demand() -> bool {
    *IS_ON_DEMAND
}

pub(super) fn set_on_demand(is_on_demand: bool) {
    IS_ON_DEMAND.set(is_on_demand);
}

/// From now on, pages that are opened go into a core dump. Not under a fuzzer: that splits the
/// reservation, and each part makes `fork` slower.
pub(super) fn start_dumping() {
    IS_DUMPED.set(true);
}

pub fn set_dumped(pages: Range<usize>, is_dumped: bool) {
    if *IS_DUMPED {
        let advice = if is_dumped { libc::MADV_DODUMP } else { libc::MADV_DONTDUMP };
        call!(SYS_madvise, pages.start, pages.len(), advice);
    }
}

/// Readies pages for their first use. Returns false if the address space is used up.
#[cold]
pub fn open(pages: Range<usize>) -> bool {
    if is_on_demand() {
        if sys::reserve_at(pages.start, pages.len()).is_none() {
            return false;
        }
        keep_small(pages.clone());
    }
    set_dumped(pages, true);
    true
}

/// Huge pages would multiply the cost of each first touch.
pub(super) fn keep_small(pages: Range<usize>) {
    call!(SYS_madvise, pages.start, pages.len(), libc::MADV_NOHUGEPAGE);
}
