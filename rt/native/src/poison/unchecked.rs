//! The accesses of `no_sanitize` functions, which must meet the program's bytes and not tokens.
//!
//! The pass puts each between [`__memrezz_reveal`] and [`__memrezz_conceal`]. If it touches poison,
//! the thread holds the lock in between, so no other can put the tokens back too early.

use super::{PAGES, Pages, UNCHECKED_THREAD, first_marked, is_in_unchecked_access};
use crate::metadata;
use crate::sync::{Guard, Lock, is_single_threaded};
use crate::sys::peek;
use crate::threads;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::token::{TAG, WORD};

struct Revealed {
    pages: Guard<'static, Pages>,
    /// Where the poison of each word began.
    starts: Vec<usize>,
}

/// Only the thread that holds the pages uses this.
static REVEALED: Lock<Option<Revealed>> = Lock::new(None);

/// With other threads, a word without the tag may be one that is revealed just now.
fn is_plainly_clear(address: usize, size: usize) -> bool {
    let is_untagged = |address: usize| peek::<u8>(address | (WORD - 1)) != TAG;
    size == 0
        || size <= WORD
            && metadata::has_tags()
            && is_single_threaded()
            && is_untagged(address)
            && is_untagged(address + size - 1)
}

/// For the one or two ranges of an access. A size may be 0.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_reveal(first: usize, first_size: usize, second: usize, second_size: usize) {
    // A signal's handler may have interrupted another.
    if is_in_unchecked_access() {
        return;
    }
    let ranges = [(first, first_size), (second, second_size)].map(|(address, size)| {
        let bytes = address..address.saturating_add(size);
        let start = if is_plainly_clear(address, size) { None } else { first_marked(&bytes) };
        start.map_or(bytes.end, |(address, _)| address)..bytes.end
    });
    if ranges.iter().all(|bytes| bytes.is_empty()) {
        return;
    }
    let (mut pages, mut starts) = (PAGES.lock(), Vec::new());
    for bytes in ranges {
        pages.change_marked(bytes, |marked, _, part| {
            marked.lift(part, |bytes| starts.push(bytes.start))
        });
    }
    UNCHECKED_THREAD.store(threads::descriptor(), Relaxed);
    *REVEALED.lock() = Some(Revealed { pages, starts });
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_conceal() {
    let Some(Revealed { mut pages, starts }) =
        is_in_unchecked_access().then(|| REVEALED.lock().take()).flatten()
    else {
        return;
    };
    for start in starts {
        pages.change_marked(start..start + 1, |marked, _, _| marked.put_back(start));
    }
    UNCHECKED_THREAD.store(0, Relaxed);
}
