//! Manual poisoning, for programs with their own pools.
//!
//! The pages here give the verdict on a poisoned byte. As with ASan, only the end of a word can be
//! poisoned without its start.

use crate::metadata;
use crate::sync::{Lock, Setting};
use crate::sys::{PAGE, round_down, round_up};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::ffi::c_int;
use core::ops::Range;
use memrezz_abi::token::WORD;

pub static IN_USE: Setting<bool> = Setting::new(false);
pub static PAGES: Lock<BTreeMap<usize, Box<Page>>> = Lock::new(BTreeMap::new());

const WORDS: usize = PAGE / WORD;

pub struct Page {
    /// What the metadata needs to undo each word's poison.
    saved: [u64; WORDS],
    /// How many bytes at the end of each word are poisoned.
    poisoned: [u8; WORDS],
}

impl Page {
    /// How many leading bytes of the word are usable. Memory that has been unmapped or overwritten
    /// since it was poisoned no longer counts as poisoned.
    fn usable(&self, word: usize) -> usize {
        let usable = WORD - usize::from(self.poisoned[word % PAGE / WORD]);
        if usable == WORD || metadata::holds_poison(word, usable) { usable } else { WORD }
    }

    fn set_usable(&mut self, word: usize, usable: usize) {
        let (index, before) = (word % PAGE / WORD, self.usable(word));
        self.poisoned[index] = (WORD - usable) as u8;
        metadata::move_poison(word, before, usable, &mut self.saved[index]);
    }
}

#[inline(always)]
pub fn is_in_use() -> bool {
    *IN_USE
}

pub fn poison(bytes: Range<usize>) {
    IN_USE.set(true);
    let mut pages = PAGES.lock();
    for word in words_of(&bytes) {
        let page = pages
            .entry(word / PAGE)
            .or_insert_with(|| Box::new(Page { saved: [0; _], poisoned: [0; _] }));
        let (usable, kept) = (page.usable(word), bytes.start.saturating_sub(word));
        // A word's own padding, after the end of its object, is as good as poisoned.
        let reaches_the_rest = word + usable <= bytes.end
            || metadata::is_suspect(bytes.end) && is_object_end(bytes.end);
        if kept < usable && reaches_the_rest {
            page.set_usable(word, kept);
        }
    }
}

fn is_object_end(address: usize) -> bool {
    crate::heap::object_at(address - 1).is_some_and(|object| object.end == address)
}

pub fn unpoison(bytes: Range<usize>) {
    if !is_in_use() || bytes.is_empty() {
        return;
    }
    // An object's padding is restored with its last bytes, so that an overflow is named as one.
    let end = if is_object_end(bytes.end) { round_up(bytes.end, WORD) } else { bytes.end };
    for (number, page) in PAGES.lock().range_mut(bytes.start / PAGE..=(bytes.end - 1) / PAGE) {
        for word in words_of(&within_page(&bytes, *number)) {
            let wanted = (end - word).min(WORD);
            if page.usable(word) < wanted {
                page.set_usable(word, wanted);
            }
        }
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

/// For memory that is about to be unmapped.
pub fn forget_unmapped(bytes: Range<usize>) {
    if is_in_use() && metadata::outlives_memory() {
        unpoison(bytes);
    }
}

fn forget_pages(start: usize, size: usize) {
    forget_unmapped(start..round_down(start.saturating_add(size).saturating_add(PAGE - 1), PAGE));
}

fn map(
    start: usize,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> usize {
    if flags & libc::MAP_FIXED != 0 {
        forget_pages(start, size);
    }
    let map = real!(mmap as fn(usize, usize, c_int, c_int, c_int, usize) -> usize);
    map(start, size, protection, flags, file, offset)
}

export! {
    fn munmap(start: usize, size: usize) -> c_int {
        forget_pages(start, size);
        real!(munmap as fn(usize, usize) -> c_int)(start, size)
    }

    fn mremap(start: usize, size: usize, new_size: usize, flags: c_int, new_start: usize) -> usize {
        forget_pages(start, size);
        real!(mremap as fn(usize, usize, usize, c_int, usize) -> usize)(start, size, new_size, flags, new_start)
    }

    fn mmap(start: usize, size: usize, protection: c_int, flags: c_int, file: c_int, offset: usize) -> usize {
        map(start, size, protection, flags, file, offset)
    }

    fn mmap64(start: usize, size: usize, protection: c_int, flags: c_int, file: c_int, offset: usize) -> usize {
        map(start, size, protection, flags, file, offset)
    }
}

pub fn is_poisoned(address: usize) -> bool {
    is_in_use() && first_poisoned(&(address..address + 1)).is_some()
}

pub fn first_poisoned(bytes: &Range<usize>) -> Option<usize> {
    PAGES.lock().range(bytes.start / PAGE..bytes.end.div_ceil(PAGE)).find_map(|(number, page)| {
        words_of(&within_page(bytes, *number)).find_map(|word| {
            let first = bytes.start.max(word + page.usable(word));
            (first < bytes.end.min(word + WORD)).then_some(first)
        })
    })
}

fn within_page(bytes: &Range<usize>, number: usize) -> Range<usize> {
    bytes.start.max(number * PAGE)..bytes.end.min((number + 1) * PAGE)
}

fn words_of(bytes: &Range<usize>) -> impl Iterator<Item = usize> + use<> {
    (round_down(bytes.start, WORD)..if bytes.is_empty() { 0 } else { bytes.end }).step_by(WORD)
}
