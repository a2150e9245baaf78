//! The poison that the metadata shows, word by word, and what undoes it.

use super::stack::Home;
use crate::metadata::{self, tokens};
use crate::sync::Setting;
use crate::sys::{PAGE, round_down};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::ops::Range;
use memrezz_abi::token::WORD;

const WORDS: usize = PAGE / WORD;

/// For runs whose heaps must be laid out alike, whatever their memory holds.
pub static SAVES_ZEROES: Setting<bool> = Setting::new(false);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reason {
    #[default]
    Manual,
    /// A container's spare capacity.
    Container,
    /// A global whose initialiser has yet to run.
    Unconstructed,
}

#[derive(Clone, Copy, Default)]
struct Record {
    /// How many bytes at the end of the word are poisoned.
    poisoned: u8,
    /// How many lie past the end of its object.
    padding: u8,
    home: Home,
    reason: Reason,
}

struct Page {
    records: [Record; WORDS],
    /// What the metadata needs to undo each word's poison. For fresh memory, that is all zero.
    saved: Option<Box<[u64; WORDS]>>,
}

fn index(word: usize) -> usize {
    word % PAGE / WORD
}

impl Page {
    #[inline(never)]
    fn new() -> Box<Self> {
        Box::new(Self { records: [Record::default(); _], saved: None })
    }

    /// How many leading bytes of the word are usable. Memory that has been unmapped or overwritten
    /// since it was poisoned no longer counts as poisoned.
    fn usable(&self, word: usize) -> usize {
        let usable = WORD - usize::from(self.records[index(word)].poisoned);
        if usable == WORD || metadata::holds_poison(word, usable) { usable } else { WORD }
    }

    fn set_usable(&mut self, word: usize, usable: usize) {
        let before = self.usable(word);
        let mut saved = self.saved.as_ref().map_or(0, |saved| saved[index(word)]);
        self.records[index(word)].poisoned = (WORD - usable) as u8;
        metadata::move_poison(word, before, usable, &mut saved);
        if saved != 0 || self.saved.is_some() || *SAVES_ZEROES {
            self.saved.get_or_insert_with(|| Box::new([0; _]))[index(word)] = saved;
        }
    }
}

/// By page number.
pub struct Marked(BTreeMap<usize, Box<Page>>);

impl Marked {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// The part of `bytes` in the first page that has records.
    pub fn first_page_in(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        self.0.range(pages_of(bytes)).next().map(|(number, _)| within_page(bytes, *number))
    }

    /// For bytes of one page.
    pub fn poison(&mut self, bytes: Range<usize>, home: Home, reason: Reason) {
        let page = self.0.entry(bytes.start / PAGE).or_insert_with(Page::new);
        for word in words_of(&bytes) {
            let (usable, kept) = (page.usable(word), bytes.start.saturating_sub(word));
            let record = &mut page.records[index(word)];
            if usable == WORD {
                record.padding = if word + WORD >= bytes.end { padding_of(word) } else { 0 };
            }
            // A word's own padding is as good as poisoned.
            if kept < usable && word + usable.min(WORD - usize::from(record.padding)) <= bytes.end {
                (record.home, record.reason) = (home, reason);
                page.set_usable(word, kept);
            }
        }
    }

    /// For bytes of one page.
    pub fn unpoison(&mut self, bytes: Range<usize>) {
        let Some(page) = self.0.get_mut(&(bytes.start / PAGE)) else { return };
        for word in words_of(&bytes) {
            // The padding is restored with an object's last bytes, so that an overflow is named as one.
            let is_whole =
                bytes.end - word + usize::from(page.records[index(word)].padding) >= WORD;
            let wanted = if is_whole { WORD } else { bytes.end - word };
            if page.usable(word) < wanted {
                page.set_usable(word, wanted);
            }
        }
    }

    /// Unpoisons the words of `bytes`, which lie in one page, and tells what was poisoned in each.
    pub fn lift(&mut self, bytes: Range<usize>, mut tell: impl FnMut(Range<usize>)) {
        let Some(page) = self.0.get_mut(&(bytes.start / PAGE)) else { return };
        for word in words_of(&bytes) {
            if let usable @ ..WORD = page.usable(word) {
                page.set_usable(word, WORD);
                tell(word + usable..word + WORD);
            }
        }
    }

    /// Undoes [`Self::lift`] for the end of one word.
    pub fn put_back(&mut self, start: usize) {
        if let Some(page) = self.0.get_mut(&(start / PAGE)) {
            page.set_usable(round_down(start, WORD), start % WORD);
        }
    }

    pub fn first(&self, bytes: &Range<usize>) -> Option<(usize, Home, Reason)> {
        self.0.range(pages_of(bytes)).find_map(|(number, page)| {
            words_of(&within_page(bytes, *number)).find_map(|word| {
                let first = bytes.start.max(word + page.usable(word));
                let Record { home, reason, .. } = page.records[index(word)];
                (first < bytes.end.min(word + WORD)).then_some((first, home, reason))
            })
        })
    }

    /// Forgets the poison that earlier frames have left. The memory is another's now, and stays as it is.
    pub fn discard_on_stack(&mut self, bytes: Range<usize>) {
        for (number, page) in self.0.range_mut(pages_of(&bytes)) {
            for word in words_of(&within_page(&bytes, *number)) {
                let record = &mut page.records[index(word)];
                if record.home != Home::Elsewhere {
                    *record = Record::default();
                }
            }
        }
    }

    /// The same, from `address` for as long as the words are of one frame's object.
    pub fn discard_run(&mut self, address: usize) {
        let Some(page) = self.0.get_mut(&(address / PAGE)) else { return };
        let records = &mut page.records[index(address)..];
        let home = records[0].home;
        let is_stale = |record: &&mut Record| record.poisoned != 0 && record.home == home;
        records.iter_mut().take_while(is_stale).for_each(|record| *record = Record::default());
    }

    /// For whole pages with no poison.
    pub fn remove(&mut self, bytes: Range<usize>) {
        while let Some(part) = self.first_page_in(&bytes) {
            self.0.remove(&(part.start / PAGE));
        }
    }
}

fn padding_of(word: usize) -> u8 {
    // A stale token says nothing of where an object ends.
    let is_padding = |&byte: &usize| metadata::is_suspect(byte) && !tokens::is_token_at(byte);
    (word + 1..word + WORD).rev().take_while(is_padding).count() as u8
}

fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / PAGE..bytes.end.div_ceil(PAGE) }
}

fn within_page(bytes: &Range<usize>, number: usize) -> Range<usize> {
    bytes.start.max(number * PAGE)..bytes.end.min((number + 1) * PAGE)
}

fn words_of(bytes: &Range<usize>) -> impl Iterator<Item = usize> + use<> {
    (round_down(bytes.start, WORD)..if bytes.is_empty() { 0 } else { bytes.end }).step_by(WORD)
}
