//! Measures an access, and the stack that it is made on, for aiming.

use crate::{objects, sys, threads, unwind};
use core::ops::Range;
use memrezz_abi::channel::flags::LOG_DISTANCES;
use memrezz_abi::distance::{Distances, FAR, Place, kind};
use memrezz_rt_core::heap::space;
use memrezz_rt_core::log::{FRAMES_SEARCHED, Logger, wanting};

/// [`FAR`] on any stack but the main thread's.
#[inline(always)]
pub fn to_stack_limit() -> i64 {
    let (stack, here) = (threads::main_stack(), sys::stack_pointer());
    if stack.contains(&here) { (here - stack.start) as i64 } else { FAR }
}

#[inline(always)]
pub fn of_stack() {
    if let Some(logger) = wanting(LOG_DISTANCES)
        && logger.has_left_frame(unwind::frame_pointer())
    {
        find_recursion(logger);
    }
}

#[inline(never)]
fn find_recursion(logger: &Logger) {
    let left = to_stack_limit();
    if left != FAR
        && let [_, caller] = unwind::quick(2).frames[..]
        && logger.is_new_frame(left, caller)
    {
        logger.list_recursion(&unwind::quick(FRAMES_SEARCHED).frames, left, unwind::function_at);
    }
}

#[inline(always)]
pub fn of_compared(sides: [usize; 2], size: usize) {
    if let Some(logger) = wanting(LOG_DISTANCES) {
        list_compared(logger, sides, size);
    }
}

#[cold]
fn list_compared(logger: &Logger, sides: [usize; 2], size: usize) {
    let [call] = unwind::quick(1).frames[..] else { return };
    for (side, start) in sides.into_iter().enumerate() {
        of_access(logger, (call + side) as u32, kind::COMPARISON, start..start + size, 0..0);
    }
}

/// `known` is the object, or empty unless the compiler knows it.
#[inline(always)]
pub fn of_access(logger: &Logger, site: u32, kind: u32, bytes: Range<usize>, known: Range<usize>) {
    let mut found =
        Distances { place: Place { site, context: 0, kind }, size: 0, to_end: FAR, to_start: FAR };
    let is_fixed = !known.is_empty() || !space::contains(bytes.start);
    let object = if known.is_empty() { objects::at(bytes.start) } else { Some(known) };
    if let Some(object) = object.filter(|_| !bytes.is_empty()) {
        found.size = object.len() as u64;
        found.place.context = if is_fixed { found.size as u32 } else { 0 };
        found.to_end = object.end.wrapping_sub(bytes.end) as i64;
        found.to_start = bytes.start.wrapping_sub(object.start) as i64;
    }
    logger.list_distances(found);
}
