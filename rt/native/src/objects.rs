//! The quick search for the object that holds an address, in a run that uses the functions' copies.

use crate::frames::{entered, fake_stack};
use crate::{modules, threads};
use core::ops::Range;
use memrezz_rt_core::heap::{self, space};

#[inline(always)]
pub fn at(address: usize) -> Option<Range<usize>> {
    if space::contains(address) {
        heap::object_at(address)
    } else if threads::is_main_stack(address) {
        entered::object_at(address)
    } else if let Some(slot) = fake_stack::Slot::at(address) {
        slot.open_frame()?.object_at(address)
    } else {
        modules::indexed_global_at(address)
    }
}
