//! The check `containers`: the calls by which libc++ and libstdc++ say what a container uses of its
//! storage. The rest is poisoned.

use super::state::is_on;
use crate::poison::{self, Reason};
use core::ffi::c_int;
use core::ops::Range;
use memrezz_abi::deep::Check;

/// Poison touches its pages, and a container may reserve far more than it ever uses.
const MOST_POISONED: usize = 64 << 10;

fn annotate(old: Range<usize>, new: Range<usize>) {
    if !is_on(Check::Containers) {
        return;
    }
    let (front, back) = (old.start..old.end.min(new.start), old.start.max(new.end)..old.end);
    if new.is_empty() {
        return poison_start_of(old);
    }
    poison_start_of(front);
    poison_start_of(back);
    if old.is_empty() {
        return poison::unpoison(new);
    }
    poison::unpoison(new.start..new.end.min(old.start));
    poison::unpoison(new.start.max(old.end)..new.end);
}

fn poison_start_of(bytes: Range<usize>) {
    poison::poison(bytes.start..bytes.end.min(bytes.start + MOST_POISONED), Reason::Container);
}

/// The first byte in use that is poisoned. Spare bytes need not be, so they prove nothing.
fn first_wrong(used: Range<usize>) -> usize {
    poison::is_in_use().then(|| poison::first_poisoned(&used)).flatten().map_or(0, |found| found.0)
}

export! {
    fn __sanitizer_annotate_contiguous_container(start: usize, _end: usize, old: usize, new: usize) {
        annotate(start..old, start..new);
    }

    fn __sanitizer_annotate_double_ended_contiguous_container(
        _start: usize, _end: usize, old_start: usize, old_end: usize, new_start: usize, new_end: usize
    ) {
        annotate(old_start..old_end, new_start..new_end);
    }

    fn __sanitizer_contiguous_container_find_bad_address(start: usize, used_end: usize) -> usize {
        first_wrong(start..used_end)
    }

    fn __sanitizer_double_ended_contiguous_container_find_bad_address(_storage: usize, start: usize, end: usize) -> usize {
        first_wrong(start..end)
    }

    fn __sanitizer_verify_contiguous_container(start: usize, used_end: usize) -> c_int {
        (first_wrong(start..used_end) == 0).into()
    }

    fn __sanitizer_verify_double_ended_contiguous_container(_storage: usize, start: usize, end: usize) -> c_int {
        (first_wrong(start..end) == 0).into()
    }
}
