//! Choosing the window of `min-shadow`, and the heap's place in it.
//!
//! Addresses that are a multiple of the window apart share their shadow. So the window is the
//! smallest in which the program, its libraries, its stack and the heap all lie apart.

use crate::sys::{self, call, round_down, round_up};
use core::ops::Range;

/// The program, the main stack, and the libraries with room for later mappings below them.
pub type Residents = [Range<usize>; 3];
const LIBRARIES: usize = 2;

/// What one page table covers. Extents are rounded to it.
const UNIT: usize = 2 << 20;
/// A window of this many bits holds the whole address space, so nothing folds.
const ADDRESS_BITS: u32 = 47;

#[derive(Debug, PartialEq)]
pub struct Layout {
    pub window: usize,
    /// Where the heap starts.
    pub heap: usize,
}

/// With a small `heap`, the address space is scarce, and the window should be small too.
pub fn residents(heap: usize) -> Residents {
    const MOST_ROOM: usize = 256 << 20;
    const LONGEST_LIBRARIES: usize = 64 << 30;
    let room = (heap / 4).min(MOST_ROOM);
    let end = weak_symbol!("_end");
    let program =
        Some(weak_symbol!("__ehdr_start")).filter(|&start| start != 0).unwrap_or(end)..end;

    let top = sys::stack_pointer();
    let stack = top.saturating_sub(sys::limit(libc::RLIMIT_STACK).min(room))..top + UNIT;

    // The loader is mapped first, and a probe too long for any gap comes last.
    let probe = sys::reserve(2 * UNIT).inspect(|&probe| _ = call!(SYS_munmap, probe, 2 * UNIT));
    // SAFETY: takes a constant.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let last = probe.unwrap_or(loader);
    let first = if loader.abs_diff(last) < LONGEST_LIBRARIES { loader } else { last };
    let libraries = first.min(last).saturating_sub(room)..first.max(last) + UNIT;
    [program, stack, libraries].map(|each| round_down(each.start, UNIT)..round_up(each.end, UNIT))
}

pub fn folds_onto(address: usize, extent: &Range<usize>, window: usize) -> bool {
    address.wrapping_sub(extent.start) & (window - 1) < extent.len()
}

fn share_shadow(a: &Range<usize>, b: &Range<usize>, window: usize) -> bool {
    let truly_overlap = a.start < b.end && b.start < a.end;
    !truly_overlap && (folds_onto(a.start, b, window) || folds_onto(b.start, a, window))
}

/// The ways to lay out a heap of `extent` bytes, smallest window first. The heap goes as close below
/// the libraries as it can: later mappings then pass it by, instead of folding onto it.
pub fn layouts(residents: &Residents, extent: usize) -> impl Iterator<Item = Layout> {
    let windows = (extent.ilog2() + 1..=ADDRESS_BITS).map(|bits| 1 << bits);
    windows.filter_map(move |window| {
        let is_apart = |extent: &Range<usize>| {
            extent.len() <= window
                && !residents.iter().any(|resident| share_shadow(extent, resident, window))
        };
        residents.iter().all(is_apart).then_some(())?;
        let ceiling = residents[LIBRARIES].start;
        let below = |resident: &Range<usize>| {
            ceiling.checked_sub((ceiling.wrapping_sub(resident.start) & (window - 1)) + extent)
        };
        let heap = residents.iter().filter_map(below).filter(|&at| is_apart(&(at..at + extent)));
        Some(Layout { window, heap: heap.max()? })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;
    use xxhash_rust::xxh3::xxh3_64;

    const GIB: usize = 1 << 30;

    #[test]
    fn nothing_shares_its_shadow_wherever_the_kernel_puts_it() {
        let mut compact = 0;
        for seed in 0..500u32 {
            let extent = |base: usize, units: usize| {
                let start =
                    base + xxh3_64(&(seed as usize + base).to_le_bytes()) as usize % (1 << 43);
                round_down(start, UNIT)..round_down(start, UNIT) + units * UNIT
            };
            let residents =
                [extent(0x55 << 40, 20), extent(0x77 << 40, 5), extent(0x66 << 40, 200)];
            let Layout { window, heap } = layouts(&residents, 2 * GIB).next().unwrap();
            let all = residents.iter().cloned().chain(core::iter::once(heap..heap + 2 * GIB));
            let mut taken = HashSet::new();
            assert!(all.flat_map(|each| each.step_by(UNIT)).all(|at| taken.insert(at % window)));
            assert!(residents[LIBRARIES].start - heap <= window + 2 * GIB);
            compact += usize::from(window <= 8 * GIB);
        }
        assert!(compact > 400, "{compact}");
    }

    #[test]
    fn a_program_longer_than_the_window_widens_it() {
        let residents = [0..5 * GIB, 1006 * GIB..1006 * GIB + UNIT, 999 * GIB..999 * GIB + UNIT];
        let layout = layouts(&residents, GIB).next();
        assert_eq!(layout, Some(Layout { window: 8 * GIB, heap: 997 * GIB }));
    }
}
