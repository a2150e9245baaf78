//! Poison, for programs with their own pools and for containers.
//!
//! The records here give the verdict on a poisoned byte. As with ASan, only the end of a word can be
//! poisoned without its start.

mod mappings;
mod marked;
mod memory;
mod ranges;
mod stack;
mod unchecked;

pub use marked::{Reason, SAVES_ZEROES};
pub use memory::has_protected_own_memory;

use crate::sync::{Lock, Setting};
use crate::sys::{round_down, round_up};
use crate::{metadata, threads};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use marked::Marked;
use memory::{Access, Memory};
use memrezz_abi::token::WORD;
use ranges::Ranges;
use stack::Home;

#[unsafe(export_name = "__memrezz_poisoning")]
pub static IN_USE: Setting<bool> = Setting::new(false);
pub static PAGES: Lock<Pages> =
    Lock::new(Pages { marked: Marked::new(), unmarked: Ranges::new(), memory: Memory::new() });
/// The thread that is in an [`unchecked`] access, or 0.
static UNCHECKED_THREAD: AtomicUsize = AtomicUsize::new(0);

pub struct Pages {
    marked: Marked,
    /// Poison that the metadata does not show: in memory that cannot be touched yet, or is shared.
    unmarked: Ranges,
    memory: Memory,
}

impl Pages {
    fn poison(&mut self, mut bytes: Range<usize>, home: Home, reason: Reason) {
        while !bytes.is_empty() {
            let (part, access) = self.memory.first_part(&bytes);
            bytes.start = part.end;
            if access == Access::Barred {
                let joins_more = self.unmarked.first(&(part.end..part.end + 1)).is_some();
                self.unmarked.insert(
                    part.start..if joins_more { part.end } else { round_down(part.end, WORD) },
                );
            } else {
                access.open(part.start, || self.marked.poison(part, home, reason));
            }
        }
    }

    fn unpoison(&mut self, bytes: Range<usize>) {
        self.unmarked.remove(round_down(bytes.start, WORD)..bytes.end);
        self.change_marked(bytes, |marked, _, part| marked.unpoison(part));
    }

    /// Visits the parts of `bytes` that have records, a page at a time, while they can be written.
    fn change_marked(
        &mut self,
        mut bytes: Range<usize>,
        mut change: impl FnMut(&mut Marked, &mut Ranges, Range<usize>),
    ) {
        while let Some(part) = self.marked.first_page_in(&bytes) {
            bytes.start = part.end;
            let access = self.memory.of_page(part.start);
            access.open(part.start, || change(&mut self.marked, &mut self.unmarked, part));
        }
    }
}

#[inline(always)]
pub fn is_in_use() -> bool {
    *IN_USE
}

pub fn poison(bytes: Range<usize>, reason: Reason) {
    if bytes.is_empty() || !metadata::is_sanitized() {
        return;
    }
    IN_USE.set(true);
    let (home, new_frame) = stack::claim(bytes.start);
    let mut pages = PAGES.lock();
    new_frame.into_iter().for_each(|frame| pages.marked.discard_on_stack(frame));
    pages.poison(bytes, home, reason);
}

pub fn unpoison(bytes: Range<usize>) {
    if is_in_use() && !bytes.is_empty() {
        PAGES.lock().unpoison(bytes);
    }
}

/// Unpoisons an object that is being freed, padding included.
#[inline(always)]
pub fn forget(object: impl FnOnce() -> Range<usize>) {
    if is_in_use() {
        let object = object();
        unpoison(object.start..round_up(object.end, WORD));
    }
}

pub fn reason_at(address: usize) -> Option<Reason> {
    Some(is_in_use().then(|| first_poisoned(&(address..address + 1)))??.1)
}

/// A long copy in such an access calls `memcpy`, which asks about poison.
fn is_in_unchecked_access() -> bool {
    let thread = UNCHECKED_THREAD.load(Relaxed);
    thread != 0 && thread == threads::descriptor()
}

pub fn first_poisoned(bytes: &Range<usize>) -> Option<(usize, Reason)> {
    if is_in_unchecked_access() {
        return None;
    }
    let unmarked = PAGES.lock().unmarked.first(bytes).map(|found| found.start);
    first_marked(&(bytes.start..unmarked.unwrap_or(bytes.end)))
        .or(unmarked.map(|it| (it, Reason::Manual)))
}

/// Drops what ended frames have left on the way.
fn first_marked(bytes: &Range<usize>) -> Option<(usize, Reason)> {
    loop {
        // The lock is not held for the verdict: the unwinder calls functions that are checked.
        let (address, home, reason) = PAGES.lock().marked.first(bytes)?;
        if home.lasts(address) {
            return Some((address, reason));
        }
        PAGES.lock().marked.discard_run(address);
    }
}
