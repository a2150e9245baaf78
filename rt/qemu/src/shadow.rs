//! Shadow memory, outside the guest: a bit for each byte of the heap, set if it may be accessed.
//!
//! A clear bit only raises a suspicion, and the heap's records give the verdict. So the bits of a
//! huge object can wait until it is used.

use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::{self, PAGE, call, peek, poke};
use std::ops::Range;

/// For each size of access, a bit for each of its bytes. Those over 32 bytes are always suspect.
const BYTES_BY_SIZE_LOG2: [u64; 8] = [1, 3, 0xF, 0xFF, 0xFFFF, 0xFFFF_FFFF, !0, !0];

static SHADOW: Setting<Shadow> = Setting::new(Shadow { heap_start: 0, heap_size: 0, bits: 0 });

struct Shadow {
    heap_start: usize,
    heap_size: usize,
    bits: usize,
}

pub fn reserve(heap: Range<usize>) -> bool {
    let size = heap.len() / 8 + PAGE;
    let Some(bits) = sys::reserve(size) else { return false };
    call!(SYS_madvise, bits, size, libc::MADV_NOHUGEPAGE);
    SHADOW.set(Shadow { heap_start: heap.start, heap_size: heap.len(), bits });
    true
}

#[inline(always)]
pub fn suspects(address: usize, size_log2: usize) -> bool {
    let offset = address.wrapping_sub(SHADOW.heap_start);
    offset < SHADOW.heap_size
        && !(peek::<u64>(SHADOW.bits + offset / 8) >> (offset % 8)) & BYTES_BY_SIZE_LOG2[size_log2]
            != 0
}

/// Whether a short range is all allowed. A longer one is quicker to judge by the heap's records.
#[inline(always)]
pub fn clears(address: usize, size: usize) -> bool {
    let offset = address.wrapping_sub(SHADOW.heap_start);
    offset >= SHADOW.heap_size
        || (peek::<u64>(SHADOW.bits + offset / 8) >> (offset % 8)).trailing_ones() as usize >= size
}

/// Where the bits of these bytes are kept. Objects are aligned, so no two share a byte there.
pub fn of(bytes: Range<usize>) -> Range<usize> {
    let (start, end) = (bytes.start - SHADOW.heap_start, bytes.end - SHADOW.heap_start);
    SHADOW.bits + start / 8..SHADOW.bits + end.div_ceil(8)
}

#[inline]
pub fn allow(bytes: Range<usize>) {
    let (bits, rest) = (of(bytes.clone()), bytes.end % 8);
    sys::fill(bits.start..bits.end - usize::from(rest != 0), 0xFF);
    if rest != 0 {
        poke(bits.end - 1, (1u8 << rest) - 1);
    }
}

#[inline]
pub fn forbid(bytes: Range<usize>) {
    sys::zero(of(bytes));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_passes_only_if_all_its_bytes_are_allowed() {
        let (heap, start) = (0x10000..0x20000, 0x10020);
        assert!(reserve(heap.clone()));
        for object in (0..40).map(|size| start..start + size) {
            allow(object.clone());
            for (address, log2) in
                (start - 20..start + 60).flat_map(|at| (0..5).map(move |n| (at, n)))
            {
                let is_inside = address >= start && address + (1 << log2) <= object.end;
                assert_eq!(suspects(address, log2), !is_inside);
                assert_eq!(clears(address, 1 << log2), is_inside);
            }
            forbid(object);
            assert!(suspects(start, 0));
        }
        assert!(!suspects(heap.start - 8, 3) && !suspects(heap.end, 3));
    }
}
