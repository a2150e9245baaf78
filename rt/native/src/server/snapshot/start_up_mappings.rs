//! A program unmaps at its end what it has mapped at its start. A worker only takes all access away,
//! which faults just the same and can be undone.

use crate::maps;
use crate::sys::{self, PAGE};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::ops::Range;

type Protected = (Range<usize>, c_int);

pub struct StartUpMappings {
    all: ArrayVec<Protected, 512>,
    hidden: ArrayVec<Protected, 32>,
}

impl StartUpMappings {
    pub fn record() -> Option<Self> {
        let (file, mut buffer) = (sys::open(c"/proc/self/maps", libc::O_RDONLY)?, [0; 1024]);
        let mut all = ArrayVec::new();
        all.extend(
            maps::list(file, &mut buffer).map(|it| (it.pages, it.protection)).take(all.capacity()),
        );
        sys::close(file);
        Some(Self { all, hidden: ArrayVec::new() })
    }

    /// Returns false, and does nothing, unless they lie in one mapping.
    pub fn hide(&mut self, pages: Range<usize>) -> bool {
        let holds = |(all, _): &&Protected| all.start <= pages.start && pages.end <= all.end;
        let Some(&(_, protection)) = self.all.iter().find(holds) else { return false };
        pages.start.is_multiple_of(PAGE)
            && !pages.is_empty()
            && self.hidden.try_push((pages.clone(), protection)).is_ok()
            && sys::protect(pages, libc::PROT_NONE)
    }

    #[inline]
    pub fn restore(&mut self) {
        for (pages, protection) in self.hidden.drain(..) {
            sys::protect(pages, protection);
        }
    }
}
