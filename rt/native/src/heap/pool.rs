//! Where slots come from and go to: fresh spans, the quarantine and the free lists.

use super::recycled;
use crate::metadata::{self, baselines, is_sanitized};
use crate::sync::Lock;
use crate::sys::{self, PAGE, call, round_down, round_up};
use core::ops::Range;
use memrezz_abi::token::{self, WORD};
use memrezz_rt_core::heap::classes::{self, CLASSES};
use memrezz_rt_core::heap::quarantine::Quarantine;
use memrezz_rt_core::heap::slot::{Slot, State};
use memrezz_rt_core::heap::{pages, space, total_memory};

pub static POOL: Lock<Pool> = Lock::new(Pool::new());

/// In a short-lived process most pages of an object this large are untouched, and one `mprotect`
/// costs less than faulting them in for tokens.
const PROTECT_WHEN_COLD: usize = 32 << 10;
/// The kernel limits a process's mappings, and each protected object makes two more.
const MOST_PROTECTED: usize = 8192;

#[derive(Clone, Copy)]
struct Bin {
    free: u32,
    /// The next slot of the newest span, and how many are left there.
    fresh: Slot,
    fresh_left: u32,
}

const EMPTY_BINS: [Bin; classes::COUNT] = sys::zeroed();

/// The bins come last, so that what every run writes lies on one page.
#[repr(C)]
pub struct Pool {
    quarantine: Quarantine,
    quarantine_limit: usize,
    live_bytes: usize,
    live_limit: usize,
    /// Memory is forbidden this far past the last span, to catch the longest overflows.
    frontier: usize,
    forbidden_end: usize,
    /// Memory of the ordinary zone past this has never been written.
    dirty_end: usize,
    /// The process serves one run, so each page that it touches costs a fault.
    is_cold: bool,
    populated_end: usize,
    protected: usize,
    /// Each zone's top when the fork server started. Older objects are never reused, and a
    /// snapshot could not undo protecting them.
    run_start: [usize; 2],
    bins: [Bin; classes::COUNT],
}

/// What a run did to the heap that restoring its variables does not undo.
pub struct Usage {
    dirty_end: usize,
    forbidden_end: usize,
    huge_end: usize,
    opened: space::Opened,
}

impl Pool {
    const fn new() -> Self {
        Self {
            quarantine: Quarantine::EMPTY,
            quarantine_limit: 0,
            live_bytes: 0,
            live_limit: usize::MAX,
            frontier: 64 << 10,
            forbidden_end: 0,
            dirty_end: 0,
            is_cold: false,
            populated_end: 0,
            protected: 0,
            run_start: [0; 2],
            bins: EMPTY_BINS,
        }
    }

    /// A slot for an object of `size` bytes, and where its memory starts to be known as zero.
    #[inline(always)]
    pub(super) fn take(&mut self, class: usize, size: usize) -> Option<(Slot, usize)> {
        let taken = if let Some(taken) = self.reuse(class) {
            taken
        } else if let bin @ Bin { fresh_left: 1.., .. } = &mut self.bins[class] {
            let slot = bin.fresh;
            (bin.fresh, bin.fresh_left) = (slot.neighbour(), bin.fresh_left - 1);
            (slot, usize::MAX)
        } else {
            self.carve(class, size)?
        };
        self.live_bytes += size;
        if self.live_bytes > self.live_limit {
            crate::report::out_of_memory(size);
        }
        Some(taken)
    }

    #[inline(always)]
    fn reuse(&mut self, class: usize) -> Option<(Slot, usize)> {
        let bin = &mut self.bins[class];
        let slot = space::from_handle(bin.free)?;
        bin.free = slot.record().link;
        let is_protected = slot.record().state == State::Protected;
        Some((slot, if is_protected { self.reopen(slot) } else { usize::MAX }))
    }

    /// When the heap is full. A larger one is best, since giving up the quarantine may hide an error.
    #[cold]
    fn make_room(&mut self, class: usize, size: usize) -> Option<(Slot, usize)> {
        if baselines::has_larger_heap_for(CLASSES[class].span) {
            if self.live_bytes + size > self.live_limit {
                crate::report::out_of_memory(size);
            }
            baselines::ask_for_larger_heap();
        }
        if CLASSES[class].span > space::capacity() {
            return None;
        }
        self.shrink_quarantine(0);
        (class..classes::COUNT).find_map(|class| self.reuse(class))
    }

    #[inline(never)]
    fn carve(&mut self, class_index: usize, size: usize) -> Option<(Slot, usize)> {
        metadata::ensure_heap();
        let class = &CLASSES[class_index];
        if class.is_huge() && size > total_memory() {
            return None;
        }
        let Some(slot) = space::carve(class_index) else {
            return self.make_room(class_index, size);
        };
        if class.is_huge() {
            return Some((slot, 0));
        }
        let (dirty_end, unused) = (self.dirty_end, space::unused(0));
        // Ending on a page boundary, the frontier costs no page that would not be touched anyway.
        let forbidden_end = round_up(unused.start + self.frontier, PAGE).min(unused.end);
        let first_forbidden =
            if class.is_small() { unused.start - class.span } else { unused.start };
        if self.is_cold && forbidden_end > self.populated_end {
            let start = unused.start - class.span;
            if start < recycled::end() {
                self.populated_end = recycled::map_in(start.max(self.populated_end)..forbidden_end);
            } else if class.span <= PROTECT_WHEN_COLD {
                self.populate(start..forbidden_end);
            }
        }
        if !class.is_small() {
            metadata::lift(slot.start..self.forbidden_end.clamp(slot.start, slot.end()));
        }
        metadata::forbid(first_forbidden.max(self.forbidden_end).min(forbidden_end)..forbidden_end);
        (self.forbidden_end, self.dirty_end) = (forbidden_end, dirty_end.max(forbidden_end));
        let bin = &mut self.bins[class_index];
        (bin.fresh, bin.fresh_left) = (slot.neighbour(), u32::from(class.slots) - 1);
        Some((slot, dirty_end))
    }

    /// One call for several pages costs less than a fault for each. The more a run has allocated,
    /// the more it is likely to.
    fn populate(&mut self, bytes: Range<usize>) {
        const MOST_AHEAD: usize = 64 << 10;
        let start = round_down(bytes.start, PAGE).max(self.populated_end);
        self.populated_end =
            round_up(bytes.end + ((bytes.end - self.run_start[0]) / 2).min(MOST_AHEAD), PAGE);
        call!(SYS_madvise, start, self.populated_end - start, libc::MADV_POPULATE_WRITE);
    }

    /// Makes a live slot's object inaccessible, and delays the slot's reuse.
    #[inline(always)]
    pub(super) fn give_back(&mut self, slot: Slot) {
        let object = slot.object();
        self.live_bytes -= object.len();
        let words = object.start..round_up(object.end, WORD);
        let is_cold = self.is_cold && !(self.run_start[0]..recycled::end()).contains(&slot.start);
        let longest_filled = if is_cold { PROTECT_WHEN_COLD } else { classes::HUGE_SPAN };
        let state = if slot.class().span > longest_filled && self.protect(slot, &words) {
            State::Protected
        } else {
            if slot.class().is_small() || is_sanitized() {
                // Only a huge object that cannot be protected is longer, and its pages may be untouched.
                metadata::forbid(words.start..words.end.min(words.start + classes::HUGE_SPAN));
            }
            State::Freed
        };
        slot.update(|record| record.state = state);
        self.quarantine.push(slot);
        if self.quarantine.bytes() > self.quarantine_limit {
            self.shrink_quarantine(self.quarantine_limit);
        }
    }

    /// For a slot that has just been taken. On demand, only the pages that `object` needs are
    /// mapped; if there is no room for them, the slot goes back.
    #[inline(never)]
    pub(super) fn open_huge(&mut self, slot: Slot, object: Range<usize>) -> bool {
        if pages::is_on_demand() {
            sys::unmap(slot.span());
        }
        // A page of zeroes ends a string that runs on through the redzone, so that it can be reported.
        let needed = with_redzones(slot, &object);
        let is_open = pages::open(needed.start..slot.end().min(needed.end + PAGE));
        if !is_open {
            self.live_bytes -= object.len();
            self.make_reusable(slot, space::handle(slot));
        }
        is_open
    }

    pub(super) fn is_from_start_up(&self, slot: Slot) -> bool {
        slot.start < self.run_start[usize::from(slot.class().is_huge())]
    }

    #[inline(never)]
    fn protect(&mut self, slot: Slot, words: &Range<usize>) -> bool {
        let (pages, is_huge) = (inner_pages(slot), slot.class().is_huge());
        if self.is_from_start_up(slot) && !self.is_cold {
            return false;
        }
        if is_huge && pages::is_on_demand() {
            return sys::unmap(slot.span());
        }
        if self.protected >= MOST_PROTECTED || !sys::protect(pages.clone(), libc::PROT_NONE) {
            return false;
        }
        self.protected += 1;
        if is_huge {
            sys::discard(pages.clone());
            pages::set_dumped(slot.span(), false);
        }
        metadata::forbid(words.start.min(pages.start)..pages.start);
        metadata::forbid(pages.end..words.end.max(pages.end));
        true
    }

    /// Returns where the slot's memory starts to be zero.
    #[inline(never)]
    fn reopen(&mut self, slot: Slot) -> usize {
        if slot.class().is_huge() && pages::is_on_demand() {
            return 0;
        }
        let pages = inner_pages(slot);
        sys::protect(pages.clone(), libc::PROT_READ | libc::PROT_WRITE);
        self.protected -= 1;
        if slot.class().is_huge() { pages.start } else { usize::MAX }
    }

    /// Makes the oldest freed slots reusable.
    #[inline(never)]
    pub fn shrink_quarantine(&mut self, bytes: usize) {
        // A copy stays in registers, which makes each step of the list quicker.
        let mut quarantine = self.quarantine;
        while let Some((slot, handle)) = quarantine.pop_above(bytes) {
            if !self.is_from_start_up(slot) {
                self.make_reusable(slot, handle);
            }
        }
        self.quarantine = quarantine;
    }

    #[inline(always)]
    fn make_reusable(&mut self, slot: Slot, handle: u32) {
        let next = core::mem::replace(&mut self.bins[slot.class_index].free, handle);
        slot.update(|record| record.link = next);
    }

    pub fn set_quarantine_megabytes(&mut self, megabytes: u32) {
        self.quarantine_limit = if is_sanitized() { (megabytes as usize) << 20 } else { 0 };
        self.fit_in(pages::limit());
    }

    /// Keeps freed objects from taking much of a limited address space.
    pub(super) fn fit_in(&mut self, address_space: usize) {
        self.quarantine_limit = self.quarantine_limit.min(address_space / 8);
    }

    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// Ends the process when it holds `bytes` more than now.
    pub fn limit_growth(&mut self, bytes: usize) {
        self.live_limit = self.live_bytes.saturating_add(bytes);
    }

    /// Sets start-up's objects apart, so that runs allocate from pages of their own.
    pub fn end_start_up(&mut self) {
        self.bins = EMPTY_BINS;
        self.end_late_start_up();
    }

    /// Runs go on in the spans that start-up has begun. Their objects then lie in the same order as
    /// if they had come from `main`, which a program that compares pointers would show.
    pub fn end_late_start_up(&mut self) {
        space::skip_to_fresh_pages();
        // What most runs need is then mapped once for all.
        space::open_ahead(recycled::BYTES);
        self.run_start = [0, 1].map(|zone| space::unused(zone).start);
        self.quarantine = Quarantine::EMPTY;
        self.bins.iter_mut().for_each(|bin| bin.free = 0);
        self.frontier = 0;
        // Every run must find the same memory, whether or not another has used it before.
        sys::zero(self.run_start[0]..self.dirty_end.max(self.run_start[0]));
        metadata::lift(self.run_start[0]..self.forbidden_end.max(self.run_start[0]));
        baselines::marks::freeze();
        (self.forbidden_end, self.dirty_end) = (self.run_start[0], self.run_start[0]);
    }

    /// For a process that serves one run.
    pub fn expect_cold_pages(&mut self) {
        self.is_cold = true;
        self.dirty_end = self.dirty_end.max(recycled::end());
    }

    pub fn usage(&self) -> Usage {
        let Self { dirty_end, forbidden_end, .. } = *self;
        Usage {
            dirty_end,
            forbidden_end,
            huge_end: space::unused(1).start,
            opened: space::opened(),
        }
    }

    /// Finishes the job after a snapshot has restored the heap's variables.
    pub fn rewind(&mut self, usage: Usage) {
        self.dirty_end = usage.dirty_end;
        let huge = self.run_start[1]..usage.huge_end;
        metadata::rewind(self.run_start[0]..usage.forbidden_end, huge.clone());
        if pages::is_on_demand() {
            space::close_since(usage.opened);
            sys::unmap(huge);
            self.dirty_end = self.dirty_end.min(space::open_end());
        } else if !huge.is_empty() {
            sys::protect(huge.clone(), libc::PROT_READ | libc::PROT_WRITE);
            sys::discard(huge);
        }
    }
}

fn inner_pages(slot: Slot) -> Range<usize> {
    round_up(slot.start, PAGE)..round_down(slot.end(), PAGE)
}

/// A redzone takes as much of a large slot's slack as costs no further page.
#[inline(always)]
pub(super) fn with_redzones(slot: Slot, object: &Range<usize>) -> Range<usize> {
    let end = round_up(object.end, WORD);
    let redzone = token::redzone(end - object.start);
    let first = slot.span().start.max(round_down(object.start - redzone, PAGE));
    first..slot.end().min(round_up(end + redzone, PAGE))
}
