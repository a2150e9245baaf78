//! Where objects lie, and what is known about each.

pub mod classes;
pub mod fresh;
pub mod pages;
pub mod quarantine;
pub mod slot;
pub mod space;

use crate::sys::{self, call};
use core::ops::Range;
use memrezz_abi::token::{self, MIN_REDZONE};
use slot::{Slot, State};

/// The live object that holds `address`.
#[inline(always)]
pub fn object_at(address: usize) -> Option<Range<usize>> {
    let slot = space::find(address)?;
    Some(slot.object())
        .filter(|object| slot.record().state == State::Live && object.contains(&address))
}

/// The first of `size` bytes that lies in the heap, but not in the object where they start.
#[inline(never)]
pub fn first_bad_byte(address: usize, size: usize) -> Option<usize> {
    if size == 0 || !space::contains(address) {
        return None;
    }
    match object_at(address) {
        Some(object) => (size > object.end - address).then_some(object.end),
        None => Some(address),
    }
}

/// The slot whose object best explains an access at `address`: the nearest, and a live one first.
pub fn nearest(address: usize) -> Option<Slot> {
    let around = (0..=classes::SMALL_SPAN).step_by(MIN_REDZONE);
    let slots = around
        .flat_map(|distance| [address - distance, address + distance])
        .filter_map(space::find);
    slots.filter(|slot| slot.record().state != State::Unused).min_by_key(|slot| {
        let object = slot.object();
        let distance =
            object.start.saturating_sub(address).max((address + 1).saturating_sub(object.end));
        let is_far = distance > token::redzone(object.len());
        (!object.contains(&address), is_far, slot.record().state != State::Live, distance)
    })
}

/// The kernel refuses a mapping larger than this, and so must an allocator.
pub fn total_memory() -> usize {
    let mut info: libc::sysinfo = sys::zeroed();
    match call!(SYS_sysinfo, &raw mut info) {
        0 => (info.totalram + info.totalswap) as usize * info.mem_unit as usize,
        _ => usize::MAX,
    }
}
