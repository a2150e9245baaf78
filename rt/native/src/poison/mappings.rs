//! The calls that change memory under its poison.

use super::memory;
use super::stack::Home;
use super::{PAGES, is_in_use};
use crate::maps::Mapping;
use crate::sys::{self, PAGE, round_down};
use core::ffi::c_int;
use core::ops::Range;

const FAILED: usize = usize::MAX;

fn pages(start: usize, size: usize) -> Range<usize> {
    start..round_down(start.saturating_add(size).saturating_add(PAGE - 1), PAGE)
}

/// As with ASan, poison ends with its mapping. Its bytes come back first, since they may live on.
fn forget(start: usize, size: usize) {
    if is_in_use() && start.is_multiple_of(PAGE) {
        let mut records = PAGES.lock();
        records.unpoison(pages(start, size));
        records.marked.remove(pages(start, size));
        records.memory.forget(&pages(start, size));
    }
}

/// Keeps the poison across a `call` that changes the pages. One that `loses_tokens` wipes them, or
/// bars the runtime from them.
fn keep(start: usize, size: usize, loses_tokens: bool, call: impl FnOnce() -> c_int) -> c_int {
    if !is_in_use() || !start.is_multiple_of(PAGE) {
        return call();
    }
    let mut pages = pages(start, size);
    if loses_tokens {
        PAGES.lock().change_marked(pages.clone(), |marked, unmarked, part| {
            marked.lift(part, |bytes| unmarked.insert(bytes))
        });
    }
    let (result, error) = (call(), sys::errno());
    let mut records = PAGES.lock();
    records.memory.forget(&pages);
    while let Some(bytes) = records.unmarked.first(&pages) {
        pages.start = bytes.end;
        records.unmarked.remove(bytes.clone());
        records.poison(bytes, Home::Elsewhere, super::Reason::Manual);
    }
    sys::set_errno(error);
    result
}

fn protect(start: usize, size: usize, protection: c_int, call: impl FnOnce() -> c_int) -> c_int {
    memory::notice_protection(start);
    keep(start, size, protection & (libc::PROT_READ | libc::PROT_WRITE) == 0, call)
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
        memory::notice_protection(start);
        forget(start, size);
    }
    let map = real!(mmap as fn(usize, usize, c_int, c_int, c_int, usize) -> usize);
    let start = map(start, size, protection, flags, file, offset);
    if is_in_use() && start != FAILED {
        forget(start, size);
        let (pages, is_shared) = (pages(start, size), flags & libc::MAP_SHARED != 0);
        let has_file = flags & libc::MAP_ANONYMOUS == 0;
        PAGES.lock().memory.remember(Mapping { pages, protection, is_shared, has_file });
    }
    start
}

export! {
    fn mmap(start: usize, size: usize, protection: c_int, flags: c_int, file: c_int, offset: usize) -> usize {
        map(start, size, protection, flags, file, offset)
    }

    fn mmap64(start: usize, size: usize, protection: c_int, flags: c_int, file: c_int, offset: usize) -> usize {
        map(start, size, protection, flags, file, offset)
    }

    fn munmap(start: usize, size: usize) -> c_int {
        forget(start, size);
        real!(munmap as fn(usize, usize) -> c_int)(start, size)
    }

    fn mremap(start: usize, size: usize, new_size: usize, flags: c_int, new_start: usize) -> usize {
        forget(start, size);
        if flags & libc::MREMAP_FIXED != 0 {
            forget(new_start, new_size);
        }
        real!(mremap as fn(usize, usize, usize, c_int, usize) -> usize)(start, size, new_size, flags, new_start)
    }

    fn mprotect(start: usize, size: usize, protection: c_int) -> c_int {
        protect(start, size, protection, || real!(mprotect as fn(usize, usize, c_int) -> c_int)(start, size, protection))
    }

    fn madvise(start: usize, size: usize, advice: c_int) -> c_int {
        let advise = || real!(madvise as fn(usize, usize, c_int) -> c_int)(start, size, advice);
        if [libc::MADV_DONTNEED, libc::MADV_FREE].contains(&advice) { keep(start, size, true, advise) } else { advise() }
    }
}
