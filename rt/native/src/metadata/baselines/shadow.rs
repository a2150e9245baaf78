//! The compact shadow of `min-shadow`, in the format of [`memrezz_abi::shadow`].
//!
//! FuZZan moves the program into a small address space. Here the address space is folded onto a
//! small [`window`] instead, so nothing moves and no address is fixed.

use super::window::{self, Residents};
use crate::sync::Setting;
use crate::sys::{self, PAGE, peek, poke, round_down, round_up};
use core::ffi::c_int;
use core::ops::Range;
use memrezz_abi::shadow::{FORBIDDEN, SLACK, Shadow, code};
use memrezz_abi::token::{MIN_REDZONE, WORD};
use memrezz_rt_core::heap::classes::GRANULES;
use memrezz_rt_core::heap::pages;
use memrezz_rt_core::heap::space::{self, Place};

/// Serves code that runs before the runtime does.
static EARLY: Setting<[u8; SLACK]> = Setting::new([0; _]);

#[unsafe(export_name = "__memrezz_shadow")]
pub static SHADOW: Setting<Shadow> =
    Setting::new(Shadow { mask: 0, start: (&raw const EARLY).cast() });
static RESIDENTS: Setting<Residents> = Setting::new([0..0, 0..0, 0..0]);

/// Reserves the shadow and the heap. If the address space is limited, the heap is mapped on demand,
/// and small enough for its shadow to take a quarter. The last resort may share its shadow.
pub fn reserve(heap_gib: u32) -> bool {
    const SMALLEST_HEAP: usize = 32 << 20;
    let wanted = (heap_gib as usize) << 30;
    let heaps = core::iter::successors(Some(wanted), |heap| Some(heap / 2));
    let try_with = |heap: usize, window: usize, place: Place| {
        let has_heap = space::reserve_compact(heap, round_up(window / WORD + SLACK, PAGE), place);
        if has_heap {
            let start = space::metadata().start as *const u8;
            SHADOW.set(Shadow { mask: window / WORD - 1, start });
        }
        has_heap
    };
    let apart = |heap| {
        RESIDENTS.set(window::residents(heap));
        window::layouts(&RESIDENTS, space::compact_extent(heap))
            .any(|layout| try_with(heap, layout.window, Place::ReservedAt(layout.heap)))
    };
    let limit = pages::limit();
    let on_demand = |heap| {
        RESIDENTS.set(window::residents(heap / 2));
        let layouts = window::layouts(&RESIDENTS, space::compact_extent(heap));
        layouts.take_while(|layout| layout.window / WORD <= limit / 4).any(|layout| {
            let far = round_up(pages::far_place(), layout.window) + layout.heap % layout.window;
            try_with(heap, layout.window, Place::OnDemandAt(far))
        })
    };
    let limited = core::iter::successors(Some(wanted.min(limit)), |heap| Some(heap / 8 * 7));
    let mut limited =
        limited.map(|heap| round_down(heap, GRANULES[1])).take_while(|&heap| heap >= SMALLEST_HEAP);
    let anywhere = |heap| try_with(heap, 2 * space::compact_extent(heap), Place::Anywhere);
    let mut heaps = heaps.take_while(|&heap| heap >= SMALLEST_HEAP);
    limit != usize::MAX && limited.any(on_demand) || heaps.clone().any(apart) || heaps.any(anywhere)
}

#[inline(always)]
fn size() -> usize {
    SHADOW.mask + 1
}

/// The shadow of the word with this number.
#[inline(always)]
fn cell(number: usize) -> usize {
    SHADOW.start as usize + (number & SHADOW.mask)
}

/// The shadow of the words with these numbers. The second part is what wraps around.
#[inline(always)]
fn cells(numbers: Range<usize>) -> [Range<usize>; 2] {
    let (start, first, count) = (cell(0), cell(numbers.start), numbers.len().min(size()));
    let end = (first + count).min(start + size());
    [first..end, start..start + count - (end - first)]
}

#[inline(always)]
fn fill(numbers: Range<usize>, code: u8) {
    let [first, wrapped] = cells(numbers);
    set(first, code);
    if !wrapped.is_empty() {
        set(wrapped, code);
    }
}

/// Most objects have so short a shadow that a call would cost more than the stores.
#[inline(always)]
fn set(cells: Range<usize>, code: u8) {
    fn at_both_ends<const N: usize>(cells: Range<usize>, code: u8) {
        poke(cells.start, [code; N]);
        poke(cells.end - N, [code; N]);
    }
    match cells.len() {
        0 => {}
        1 => poke(cells.start, code),
        2..4 => at_both_ends::<2>(cells, code),
        4..8 => at_both_ends::<4>(cells, code),
        8..=16 => at_both_ends::<8>(cells, code),
        count => {
            real!(memset as fn(usize, c_int, usize) -> usize)(cells.start, code.into(), count);
        }
    }
}

#[inline(always)]
pub fn forbid(bytes: Range<usize>) {
    if !bytes.start.is_multiple_of(WORD) {
        poke(cell(bytes.start / WORD), code(bytes.start % WORD));
    }
    fill(bytes.start.div_ceil(WORD)..bytes.end / WORD, FORBIDDEN);
}

#[inline(always)]
pub fn allow(bytes: Range<usize>) {
    if !bytes.end.is_multiple_of(WORD) {
        poke(cell(bytes.end / WORD), code(bytes.end % WORD));
    }
    fill(bytes.start / WORD..bytes.end / WORD, 0);
}

/// Gives a long shadow back to the kernel, since most of it has never been touched.
pub fn lift(words: Range<usize>) {
    const LONGEST_WRITTEN: usize = 128 << 10;
    for cells in cells(words.start / WORD..words.end / WORD) {
        if cells.len() <= LONGEST_WRITTEN {
            set(cells, 0);
        } else {
            let pages = round_up(cells.start, PAGE)..round_down(cells.end, PAGE);
            set(cells.start..pages.start, 0);
            set(pages.end..cells.end, 0);
            sys::discard(pages);
        }
    }
}

pub fn pages_for(pages: Range<usize>) -> [Range<usize>; 2] {
    cells(pages.start / WORD..pages.end / WORD)
        .map(|cells| round_down(cells.start, PAGE)..round_up(cells.end, PAGE))
}

/// Looks once in each stretch that could hold a redzone, and at the end.
#[inline(always)]
pub fn is_unmarked(start: usize, size: usize) -> bool {
    let (mut number, last) = (start / WORD, start.wrapping_add(size).wrapping_sub(1));
    while number < last / WORD && peek::<u8>(cell(number)) == 0 {
        number += MIN_REDZONE / WORD;
    }
    let code = peek::<i8>(cell(last / WORD));
    number >= last / WORD && (code == 0 || ((last % WORD) as i8) < code)
}

/// The first marked byte of a range that is not empty.
#[inline(always)]
pub fn first(bytes: Range<usize>) -> Option<usize> {
    const AT_ONCE: usize = size_of::<u64>();
    let mut number = bytes.start / WORD;
    let last = ((bytes.end - 1) / WORD).min(number + SHADOW.mask);
    while number <= last {
        let codes = peek::<u64>(cell(number));
        let before_wrap = size() - (number & SHADOW.mask);
        let usable_words = (codes.trailing_zeros() as usize / 8).min(AT_ONCE).min(before_wrap);
        if usable_words == 0 {
            let marked = bytes.start.max(number * WORD + codes as usize % WORD);
            if marked < bytes.end && !is_anothers(marked) {
                return Some(marked);
            }
        }
        number += usable_words.max(1);
    }
    None
}

/// Whether the shadow of `address` is that of other memory, which has the better claim to it. That
/// is so for parts of very large mappings.
#[inline(never)]
pub fn is_anothers(address: usize) -> bool {
    /// More than is forbidden after the last span.
    const FRONTIER: usize = 1 << 20;
    let zones = [0, 1].map(space::carved).map(|zone| zone.start..zone.end + FRONTIER);
    let owners = || zones.iter().chain(RESIDENTS.iter());
    !owners().any(|owner| owner.contains(&address))
        && owners().any(|owner| window::folds_onto(address, owner, size() * WORD))
}
