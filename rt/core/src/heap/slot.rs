//! A slot and its record. Records lie outside the objects, where no overflow reaches them.

use super::classes::{CLASSES, Class};
use crate::sys::round_up;
use core::ops::Range;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum State {
    Unused,
    Live,
    /// Forbidden.
    Freed,
    /// Freed, with its whole pages made inaccessible, or unmapped.
    Protected,
}

/// Which functions allocated an object, and so must free it.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Family {
    Malloc,
    New,
    NewArray,
    /// The runtime's own data.
    Internal,
}

/// Unused when zeroed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    size_low: u32,
    size_high: u8,
    alignment_log2: u8,
    pub state: State,
    pub family: Family,
    /// The next slot of the quarantine or a free list, as a handle. The leak check, which sees only
    /// live slots, keeps its marks here.
    pub link: u32,
    /// Where the object was allocated and, once it is, freed: an entry of the depot.
    pub history: u32,
}

impl Record {
    #[inline(always)]
    pub fn live(size: usize, alignment: usize, family: Family, history: u32) -> Self {
        Self {
            size_low: size as u32,
            size_high: (size >> 32) as u8,
            alignment_log2: alignment.trailing_zeros() as u8,
            state: State::Live,
            family,
            link: 0,
            history,
        }
    }

    /// 1 for a `new` that names none.
    #[inline(always)]
    pub fn alignment(&self) -> usize {
        1 << self.alignment_log2
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size_low as usize | usize::from(self.size_high) << 32
    }
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub start: usize,
    pub class_index: usize,
    pub record: *mut Record,
}

impl Slot {
    #[inline(always)]
    pub fn class(&self) -> &'static Class {
        // SAFETY: a slot's class comes from the table, or from a map entry that was made from it.
        unsafe { CLASSES.get_unchecked(self.class_index) }
    }

    #[inline(always)]
    pub fn record(&self) -> Record {
        // SAFETY: records are never unmapped. Only a program that races with its own `free` can
        // read one while it changes.
        unsafe { *self.record }
    }

    /// Call with the heap locked.
    #[inline(always)]
    pub fn update(&self, change: impl FnOnce(&mut Record)) {
        // SAFETY: as for `record`; the lock keeps writers apart.
        change(unsafe { &mut *self.record });
    }

    /// The bytes of the slot's present or last object.
    #[inline(always)]
    pub fn object(&self) -> Range<usize> {
        let record = self.record();
        let start = round_up(self.start, record.alignment());
        start..start + record.size()
    }

    pub fn end(&self) -> usize {
        self.start + self.class().slot
    }

    /// Of a slot that has a span to itself.
    pub fn span(&self) -> Range<usize> {
        self.start - usize::from(self.class().lead)..self.end()
    }

    /// The next slot of the same span.
    #[inline(always)]
    pub fn neighbour(&self) -> Self {
        Self { start: self.end(), record: self.record.wrapping_add(1), ..*self }
    }
}
