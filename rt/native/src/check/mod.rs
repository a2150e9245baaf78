//! Checks: from an address or a range to a [`Fault`], and from there to a report.

pub mod entry;

use crate::fault::{Fault, Place};
use crate::frames::{self, fake_stack};
use crate::metadata::{self, is_sanitized, tokens};
use crate::options::OPTIONS;
use crate::readable::is_readable;
use crate::report::{self, Access, suppressions};
use crate::sys::{PAGE, peek, round_down};
use crate::{modules, poison, test_case, threads, unwind};
use core::ffi::CStr;
use core::ops::Range;
use memrezz_abi::deep::Check;
use memrezz_abi::token::{MIN_REDZONE, TAG, WORD};
use memrezz_rt_core::heap::{self, space};

/// Up to this size, looking at the metadata is quicker than asking the heap.
const SHORT_RANGE: usize = 128;
/// From this size on, finding a global or a stack object is quicker, and touches no fresh pages.
const LONG_RANGE: usize = 2048;

/// The verdict on a byte that the metadata suspects.
fn judge(address: usize) -> Option<Place> {
    if let Some(reason) = poison::reason_at(address) {
        Some(Place::Poisoned(reason))
    } else if let Some(object) = heap::object_at(address) {
        // Coroutines and signal handlers keep their stacks on the heap, and plugins their threads' data.
        frames::judge(address, object.start).map(Place::Stack).or_else(|| thread_local(address))
    } else if space::contains(address) {
        Some(Place::on_heap(address))
    } else if threads::is_main_stack(address) || fake_stack::contains(address) {
        frames::judge(address, 0).map(Place::Stack)
    } else if let Some(input) = test_case::overflowed_at(address) {
        Some(Place::TestCase(input))
    } else if let Some(global) = modules::global_near(address).filter(metadata::has_redzone) {
        match global.bytes() {
            object if object.contains(&address) => {
                frames::judge(address, object.start).map(Place::Stack)
            }
            _ => Some(Place::Global(global)),
        }
    } else {
        thread_local(address).or_else(|| frames::judge(address, 0).map(Place::Stack))
    }
}

/// Only the compiler's tokens follow one, and no frame has those.
fn thread_local(address: usize) -> Option<Place> {
    let may_be = metadata::has_tokens() && tokens::is_near_static_token(address);
    may_be.then(|| modules::thread_local_before(address))?.map(Place::Global)
}

/// The first fault among `size` bytes at `start`.
#[inline(always)]
pub fn find_fault(start: usize, size: usize) -> Option<Fault> {
    if is_plainly_valid(start, size) { None } else { examine(start, size) }
}

/// A quick test that never accepts an invalid range, and accepts most valid ones.
#[inline(always)]
fn is_plainly_valid(start: usize, size: usize) -> bool {
    if size.wrapping_sub(1) >= SHORT_RANGE {
        if size == 0 || space::contains(start) {
            let fits = |object: Range<usize>| size <= object.end - start;
            return size == 0 || !poison::is_in_use() && heap::object_at(start).is_some_and(fits);
        } else if size >= LONG_RANGE {
            return false;
        }
    }
    let last = start + size - 1;
    let is_untagged = |address: usize| peek::<u8>(address | (WORD - 1)) != TAG;
    let mut samples = core::iter::successors(Some(start), |it| Some(it + MIN_REDZONE))
        .take_while(|&it| it < round_down(last, WORD));
    metadata::has_tags()
        && !poison::is_in_use()
        && samples.all(is_untagged)
        && (is_untagged(last) || peek::<u8>(last) != TAG && !tokens::is_token_at(last))
}

/// As [`find_fault`], without the quick test.
#[inline(never)]
pub fn examine(start: usize, size: usize) -> Option<Fault> {
    if !is_sanitized() {
        return None;
    }
    let bytes = start..start.saturating_add(size);
    let poisoned = poison::is_in_use().then(|| poison::first_poisoned(&bytes)).flatten();
    let before = find_redzone_fault(start..poisoned.map_or(bytes.end, |(address, _)| address));
    let poisoned =
        poisoned.map(|(address, reason)| Fault { address, place: Place::Poisoned(reason) });
    let fault = before.or(poisoned)?;
    match fault.check() {
        Some(Check::Containers) if is_container_excused() => {
            poison::unpoison(bytes.clone());
            find_redzone_fault(bytes)
        }
        Some(check) if suppressions::silence_here(check) => None,
        _ if matches!(fault.place, Place::Global(_)) && !OPTIONS.report_globals => None,
        _ => Some(fault),
    }
}

/// A library that was built without annotations grows a container unannounced.
#[cold]
fn is_container_excused() -> bool {
    !modules::is_in_instrumented_file(unwind::here().top())
        || suppressions::silence_here(Check::Containers)
}

fn find_redzone_fault(bytes: Range<usize>) -> Option<Fault> {
    if bytes.is_empty() {
        return None;
    }
    if space::contains(bytes.start) {
        match heap::object_at(bytes.start) {
            None => {
                return Some(Fault { address: bytes.start, place: Place::on_heap(bytes.start) });
            }
            Some(object) if bytes.end > object.end => {
                return Some(Fault { address: object.end, place: Place::on_heap(object.start) });
            }
            Some(_) if bytes.len() > SHORT_RANGE => return None,
            Some(_) => {}
        }
    } else if bytes.len() >= LONG_RANGE
        && known_object(bytes.start).is_some_and(|object| bytes.end <= object.end)
    {
        return None;
    }
    let judge = |address| judge(address).filter(|place| !treats_stack_as_data(&bytes, place));
    metadata::first_confirmed(bytes.clone(), judge).map(|(address, place)| Fault { address, place })
}

/// A scheduler may copy or clear the stack of a coroutine, frames and all.
fn treats_stack_as_data(bytes: &Range<usize>, place: &Place) -> bool {
    let Place::Stack(frames::StackObject { frame, .. }) = place else { return false };
    bytes.start <= frame.start
        && frame.end() <= bytes.end
        && !threads::is_main_stack(frame.start)
        && !frames::is_in_use_here(frame.start)
}

fn known_object(address: usize) -> Option<Range<usize>> {
    frames::object_near_header(address).or_else(|| modules::global_at(address))
}

/// The first fault in a buffer that a call may or may not fill, so that `size` may overstate it.
/// The search stops at memory that cannot be read.
pub fn find_fault_in_buffer(start: usize, size: usize) -> Option<Fault> {
    const LONGEST_SEARCH: usize = 1 << 20;
    if space::contains(start) {
        return find_fault(start, size);
    }
    let end = start.saturating_add(size);
    test_case::make_room(start..end);
    if size >= LONG_RANGE
        && let Some(object) = known_object(start)
    {
        return if end <= object.end && !poison::is_in_use() {
            None
        } else {
            find_fault(start, size.min(object.end + WORD - start))
        };
    }
    let readable_end = if threads::is_main_stack(start) {
        threads::main_stack().end
    } else {
        let limit = end.min(start.saturating_add(LONGEST_SEARCH));
        (round_down(start, PAGE)..limit)
            .step_by(PAGE)
            .find(|&page| !is_readable(page))
            .unwrap_or(limit)
    };
    find_fault(start, end.min(readable_end).saturating_sub(start))
}

/// Reports the access if it has a fault.
#[inline(always)]
pub fn range(access: Access) {
    if !is_plainly_valid(access.address, access.size) {
        examine_and_report(access.function, access.address, access.size, access.is_store);
    }
}

#[inline(never)]
fn examine_and_report(
    function: Option<&'static CStr>,
    address: usize,
    size: usize,
    is_store: bool,
) {
    if size < LONG_RANGE && !poison::is_in_use() && metadata::is_unmarked(address, size) {
        return;
    }
    let access = Access { function, address, size, is_store };
    if size > isize::MAX as usize && is_sanitized() {
        report::negative_size(access);
    }
    match examine(address, size) {
        Some(Fault { place: Place::TestCase(_), .. })
            if is_store && test_case::extend_to(address.saturating_add(size)) => {}
        Some(fault) => report_unless_allowed(access, fault),
        None => {}
    }
}

#[cold]
pub fn report_unless_allowed(access: Access, fault: Fault) {
    if !access.function.is_some_and(suppressions::allow_call) {
        report::bad_access(access, fault);
    }
}

/// Checks what a library function reads.
#[inline(never)]
pub fn read(function: &'static CStr, address: usize, size: usize) {
    range(Access { function: Some(function), address, size, is_store: false });
}

/// Checks what a library function writes.
#[inline(never)]
pub fn write(function: &'static CStr, address: usize, size: usize) {
    range(Access { function: Some(function), address, size, is_store: true });
}
