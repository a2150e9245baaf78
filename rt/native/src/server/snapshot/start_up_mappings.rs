//! The memory that was mapped before the snapshot.

use crate::sys::{self, PAGE};
use crate::{maps, readable};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use memrezz_rt_core::heap::{object_at, space};

type Protected = (Range<usize>, c_int);

pub struct StartUpMappings {
    all: ArrayVec<Protected, 512>,
    hidden: ArrayVec<Protected, 32>,
}

impl StartUpMappings {
    pub fn record() -> Option<Self> {
        let mut all = ArrayVec::new();
        let has_maps = maps::for_each(|it| _ = all.try_push((it.pages, it.protection)));
        has_maps.then_some(Self { all, hidden: ArrayVec::new() })
    }

    /// Whether the program is sure to have this access to `size` bytes.
    pub fn allows(&self, start: usize, size: usize, access: c_int) -> bool {
        let bytes = start..start.saturating_add(size);
        let holds = |all: &Range<usize>| all.start <= bytes.start && bytes.end <= all.end;
        if space::contains(start) {
            return object_at(start).is_some_and(|object| holds(&object));
        }
        readable::is_on_live_stack(&bytes)
            || self.hidden.is_empty()
                && self.all.iter().rev().any(|(all, given)| holds(all) && given & access != 0)
    }

    pub fn holds_string(&self, address: usize, string: &CStr) -> bool {
        let bytes = string.to_bytes_with_nul();
        self.allows(address, bytes.len(), libc::PROT_READ)
            && sys::view::<u8>(address, bytes.len()) == bytes
    }

    /// A program unmaps at its end what it has mapped at its start. This only takes all access away,
    /// which faults just the same and can be undone. It returns false unless they were all mapped then.
    pub fn hide(&mut self, pages: Range<usize>) -> bool {
        let part = |(all, protection): &Protected| {
            (all.start.max(pages.start)..all.end.min(pages.end), *protection)
        };
        let parts = self.all.iter().map(part).filter(|(part, _)| !part.is_empty());
        let can_hide = pages.start.is_multiple_of(PAGE)
            && !pages.is_empty()
            && parts.clone().map(|(part, _)| part.len()).sum::<usize>() == pages.len()
            && parts.clone().count() <= self.hidden.remaining_capacity();
        self.hidden.extend(parts.filter(|_| can_hide));
        can_hide && sys::protect(pages, libc::PROT_NONE)
    }

    #[inline]
    pub fn restore(&mut self) {
        for (pages, protection) in self.hidden.drain(..) {
            sys::protect(pages, protection);
        }
    }
}
