//! Poison on a stack, which ends with its frame.
//!
//! A return must cost nothing more, so it does not tell the runtime. Instead a frame that has poison
//! gets a mark, which its exit wipes with the rest, and which no later frame starts with.

use crate::sys::stack_pointer;
use crate::{frames, threads};
use core::ops::Range;
use memrezz_rt_core::heap;

/// Where a word was when it was poisoned.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Home {
    #[default]
    Elsewhere,
    /// In a function that has no redzones.
    Stack,
    Frame,
}

/// A coroutine's stack has no known end, and searching all memory above it would be slow.
fn is_on_coroutine_stack(address: usize) -> bool {
    const LONGEST: usize = 1 << 20;
    address.wrapping_sub(stack_pointer()) < LONGEST
        && threads::current_stack().is_none()
        && heap::object_at(address) == heap::object_at(stack_pointer())
}

/// Finds the home of poison at `address`. If that is a frame's first, also returns the frame.
pub fn claim(address: usize) -> (Home, Option<Range<usize>>) {
    let is_on_stack = threads::is_main_stack(address) || frames::is_in_use_here(address);
    if !is_on_stack && !frames::fake_stack::contains(address) && !is_on_coroutine_stack(address) {
        return (Home::Elsewhere, None);
    } else if frames::has_poisoned_frame_over(address) {
        return (Home::Frame, None);
    }
    match frames::live_frame_over(address, 0) {
        Some(frame) => {
            frame.note_poison();
            (Home::Frame, Some(frame.start..frame.end()))
        }
        None => (if is_on_stack { Home::Stack } else { Home::Elsewhere }, None),
    }
}

impl Home {
    /// Whether poison at `address` that had this home still counts.
    pub fn lasts(self, address: usize) -> bool {
        self == Self::Elsewhere
            || frames::live_frame_over(address, 0)
                .map_or(self == Self::Stack, |frame| frame.has_poison())
    }
}
