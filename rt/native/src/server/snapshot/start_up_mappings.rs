//! The memory that was mapped before the snapshot.

use crate::sys::{self, PAGE, call};
use crate::{maps, readable};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use memrezz_rt_core::heap::{object_at, space};

/// What one table of pages covers. Moving a whole table costs as little as protecting one page.
const PAGE_TABLE_SPAN: usize = 2 << 20;

type Protected = (Range<usize>, c_int);

struct Hidden {
    pages: Range<usize>,
    protection: c_int,
    /// The reservation that the pages have been moved to, and their place in it.
    parking: Option<(Range<usize>, usize)>,
}

pub struct StartUpMappings {
    all: ArrayVec<Protected, 512>,
    hidden: ArrayVec<Hidden, 32>,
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
        let parked = |(pages, protection)| Hidden { parking: park(&pages), pages, protection };
        self.hidden.extend(parts.filter(|_| can_hide).map(parked));
        can_hide && sys::protect(pages, libc::PROT_NONE)
    }

    /// Returns false if any pages could not be brought back.
    #[inline]
    pub fn restore(&mut self) -> bool {
        self.hidden.drain(..).rev().all(|Hidden { pages, protection, parking }| {
            parking.is_none_or(|(reservation, place)| {
                move_pages(place, pages.start, pages.len(), 0) && sys::unmap(reservation)
            }) && sys::protect(pages, protection)
        })
    }
}

/// Leaves a long mapping in place with no pages in it, where the kernel can.
fn park(pages: &Range<usize>) -> Option<(Range<usize>, usize)> {
    let size = (pages.len() >= 2 * PAGE_TABLE_SPAN).then_some(pages.len() + PAGE_TABLE_SPAN)?;
    let start = sys::reserve(size)?;
    let place = start + pages.start.wrapping_sub(start) % PAGE_TABLE_SPAN;
    if !move_pages(pages.start, place, pages.len(), libc::MREMAP_DONTUNMAP) {
        sys::unmap(start..start + size);
        return None;
    }
    Some((start..start + size, place))
}

fn move_pages(from: usize, to: usize, size: usize, flags: c_int) -> bool {
    let flags = flags | libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    call!(SYS_mremap, from, size, size, flags, to) == to as isize
}
