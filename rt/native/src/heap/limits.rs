//! Requests that are too large or malformed. Whether they fail or are errors is for the options to say.

use crate::options::{OPTIONS, limit_in_bytes};
use crate::report;
use core::fmt::Arguments;
use memrezz_abi::evidence::kind;

/// No limit is lower.
pub const LEAST: usize = 1 << 20;
/// More than any class holds, and little enough that sums cannot overflow.
const MOST: usize = (1 << 40) - 1;

fn greatest() -> usize {
    limit_in_bytes(OPTIONS.max_allocation_size_mb).min(MOST)
}

#[inline(never)]
pub fn admit(size: usize, alignment: usize) -> bool {
    if size > greatest() || alignment > MOST {
        return false;
    }
    if size >= limit_in_bytes(OPTIONS.malloc_call_limit_mb) {
        let limit = OPTIONS.malloc_call_limit_mb;
        let sentence = format_args!("malloc({size}) passes the limit of {limit} MB for one call");
        report::plain(kind::OUT_OF_MEMORY, sentence);
    }
    true
}

/// For a request that gets no object.
#[cold]
#[inline(never)]
pub fn fail(size: usize) {
    let most = greatest();
    if size > most {
        let sentence = format_args!(
            "requested allocation size {size:#x} exceeds maximum supported size of {most:#x}"
        );
        refuse("allocation-size-too-big", sentence);
    }
    refuse(kind::OUT_OF_MEMORY, format_args!("the heap cannot hold {size} more bytes"));
}

/// Returns if the call may simply fail.
#[cold]
pub fn refuse(kind: &str, sentence: Arguments) {
    if !OPTIONS.allocator_may_return_null {
        report::plain(
            kind,
            format_args!("{sentence}; with allocator_may_return_null=1 the call would fail"),
        );
    }
}
