//! Edge counters: AFL's hit-count buckets, and the scan for new ones.

use crate::channel::{Slot, flags};
use core::arch::x86_64::*;

/// Scans work in blocks of this many counters, so map lengths are rounded up to it.
pub const BLOCK: usize = 128;

const BUCKET_BY_LOW_NIBBLE: [u8; 16] = [0, 1, 2, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16];
const BUCKET_BY_HIGH_NIBBLE: [u8; 16] =
    [0, 32, 64, 64, 64, 64, 64, 64, 128, 128, 128, 128, 128, 128, 128, 128];

/// One bit for each of 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and 128-255 hits; 0 for none.
#[inline]
pub fn bucket(count: u8) -> u8 {
    BUCKET_BY_LOW_NIBBLE[usize::from(count % 16)]
        .max(BUCKET_BY_HIGH_NIBBLE[usize::from(count / 16)])
}

/// A bit for each counter that is not zero.
#[inline(always)]
pub fn taken(counts: &[u8; 64]) -> u64 {
    // SAFETY: every x86-64 processor has SSE2, and both types are plain bytes of the same size.
    let zeroes = |counts: &[u8; 16]| unsafe {
        let counts = core::mem::transmute::<[u8; 16], __m128i>(*counts);
        _mm_movemask_epi8(_mm_cmpeq_epi8(counts, _mm_setzero_si128())) as u64
    };
    !counts.as_chunks().0.iter().rfold(0, |bits, counts| bits << 16 | zeroes(counts))
}

/// The scan that suits this processor.
#[derive(Clone, Copy)]
pub struct Scanner {
    avx2: bool,
}

impl Scanner {
    pub fn fastest() -> Self {
        Self { avx2: crate::cpu::has_avx2() }
    }

    /// Zeroes `counters`, and says whether any was in a bucket that `seen` lacks.
    pub fn drain(self, counters: &mut [u8], seen: &[u8]) -> bool {
        self.drain_blocks(counters, seen, |_, _| {})
    }

    /// Does after a run what a request's `flags` ask for. Returns whether an edge is new.
    #[inline]
    pub fn screen(self, flags: u32, counters: &mut [u8], seen: &[u8], slot: &mut Slot) -> bool {
        match flags & (flags::INSPECT | flags::PATTERN) {
            0 => self.drain(counters, seen),
            flags::PATTERN => {
                let (is_new, pattern) = self.drain_with_pattern(counters, seen);
                slot.pattern = pattern;
                is_new
            }
            _ => false,
        }
    }

    /// A run's pattern is a hash of which edges it took, however often.
    fn drain_with_pattern(self, counters: &mut [u8], seen: &[u8]) -> (bool, u32) {
        let mut pattern = 0u64;
        let add = |index, block: &_| pattern = pattern.wrapping_add(hash_taken(index, block));
        (self.drain_blocks(counters, seen, add), (pattern ^ pattern >> 32) as u32)
    }

    /// `visit` sees each block that has a count, with its index.
    fn drain_blocks(self, counters: &mut [u8], seen: &[u8], visit: impl Visitor) -> bool {
        if self.avx2 {
            // SAFETY: only `fastest` sets the flag, after asking the processor.
            unsafe { drain_avx2(counters, seen, visit) }
        } else {
            drain_portable(counters, seen, visit)
        }
    }

    /// As [`Self::drain`], but leaves the counters for AFL++ to read.
    pub fn has_novelty(self, counters: &[u8], seen: &[u8]) -> bool {
        if self.avx2 {
            // SAFETY: as for `drain`.
            unsafe { has_novelty_avx2(counters, seen) }
        } else {
            counters.iter().zip(seen).any(|(&count, seen)| count != 0 && bucket(count) & !seen != 0)
        }
    }
}

trait Visitor: FnMut(usize, &[u8; BLOCK]) {}
impl<F: FnMut(usize, &[u8; BLOCK])> Visitor for F {}

/// One multiplication hashes a bit for each counter.
#[inline(always)]
fn hash_taken(index: usize, block: &[u8; BLOCK]) -> u64 {
    const KEYS: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xD6E8_FEB8_6659_FD93];
    let [low, high] = [0, 1].map(|half| taken(&block.as_chunks().0[half]));
    let low = low ^ KEYS[0].wrapping_mul(index as u64 + 1);
    let product = u128::from(low) * u128::from(high ^ KEYS[1]);
    let folded = product as u64 ^ (product >> 64) as u64;
    (folded ^ folded >> 29).wrapping_mul(KEYS[0])
}

fn drain_portable(counters: &mut [u8], seen: &[u8], mut visit: impl Visitor) -> bool {
    let mut novelty = 0;
    let blocks = counters.as_chunks_mut::<BLOCK>().0.iter_mut().zip(seen.as_chunks::<BLOCK>().0);
    for (index, (block, seen)) in blocks.enumerate() {
        let words = block.as_chunks::<8>().0.iter().zip(seen.as_chunks::<8>().0);
        let mut has_count = false;
        for (counts, seen) in words.filter(|(counts, _)| **counts != [0; 8]) {
            novelty |= u64::from_ne_bytes(counts.map(bucket)) & !u64::from_ne_bytes(*seen);
            has_count = true;
        }
        if has_count {
            visit(index, block);
            *block = [0; BLOCK];
        }
    }
    novelty != 0
}

#[target_feature(enable = "avx2")]
fn drain_avx2(counters: &mut [u8], seen: &[u8], mut visit: impl Visitor) -> bool {
    let mut novelty = _mm256_setzero_si256();
    let blocks = counters.as_chunks_mut::<BLOCK>().0.iter_mut().zip(seen.as_chunks::<BLOCK>().0);
    for (index, (block, seen)) in blocks.enumerate() {
        if add_novelty(&mut novelty, block, seen) {
            visit(index, block);
            *block = [0; BLOCK];
        }
    }
    _mm256_testz_si256(novelty, novelty) == 0
}

#[target_feature(enable = "avx2")]
fn has_novelty_avx2(counters: &[u8], seen: &[u8]) -> bool {
    let mut novelty = _mm256_setzero_si256();
    for (block, seen) in counters.as_chunks::<BLOCK>().0.iter().zip(seen.as_chunks::<BLOCK>().0) {
        add_novelty(&mut novelty, block, seen);
    }
    _mm256_testz_si256(novelty, novelty) == 0
}

/// Adds the buckets that `seen` lacks to `novelty`. Returns whether the block has any count.
#[inline]
#[target_feature(enable = "avx2")]
fn add_novelty(novelty: &mut __m256i, block: &[u8; BLOCK], seen: &[u8; BLOCK]) -> bool {
    // SAFETY: both types are plain bytes of the same size.
    let vectors = |block| unsafe { core::mem::transmute::<[u8; BLOCK], [__m256i; 4]>(block) };
    // SAFETY: likewise.
    let table = |half| unsafe { core::mem::transmute::<[[u8; 16]; 2], __m256i>([half; 2]) };
    let [a, b, c, d] = vectors(*block);
    let any = _mm256_or_si256(_mm256_or_si256(a, b), _mm256_or_si256(c, d));
    if _mm256_testz_si256(any, any) != 0 {
        return false;
    }
    let (by_low, by_high) = (table(BUCKET_BY_LOW_NIBBLE), table(BUCKET_BY_HIGH_NIBBLE));
    let nibble = _mm256_set1_epi8(0xF);
    for (counts, seen) in [a, b, c, d].into_iter().zip(vectors(*seen)) {
        let low = _mm256_shuffle_epi8(by_low, _mm256_and_si256(counts, nibble));
        let high = _mm256_and_si256(_mm256_srli_epi16::<4>(counts), nibble);
        let buckets = _mm256_max_epu8(low, _mm256_shuffle_epi8(by_high, high));
        *novelty = _mm256_or_si256(*novelty, _mm256_andnot_si256(seen, buckets));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const PORTABLE: Scanner = Scanner { avx2: false };

    #[test]
    fn buckets_are_afls() {
        let firsts = [0, 1, 2, 3, 4, 8, 16, 32, 128];
        let lasts = [0, 1, 2, 3, 7, 15, 31, 127, 255];
        assert_eq!(firsts.map(bucket), [0, 1, 2, 4, 8, 16, 32, 64, 128]);
        assert_eq!(lasts.map(bucket), firsts.map(bucket));
    }

    #[test]
    fn both_scans_see_each_new_bucket_and_clear_the_map() {
        for scanner in [PORTABLE, Scanner::fastest()] {
            for count in 1..=255 {
                let edge = usize::from(count) * 7 % (2 * BLOCK);
                for (known, is_new) in [(bucket(count), false), (!bucket(count), true)] {
                    let (mut counters, mut seen) = ([0; 2 * BLOCK], [0; 2 * BLOCK]);
                    (counters[edge], seen[edge]) = (count, known);
                    assert_eq!(scanner.has_novelty(&counters, &seen), is_new);
                    assert_eq!(scanner.drain(&mut counters, &seen), is_new);
                    assert_eq!(counters, [0; 2 * BLOCK]);
                }
            }
        }
    }

    #[test]
    fn a_pattern_tells_every_pair_of_edges_apart_but_not_their_counts() {
        const EDGES: usize = 2 * BLOCK;
        let pattern = |scanner: Scanner, edges: [usize; 2], count| {
            let mut counters = [0; EDGES];
            edges.into_iter().for_each(|edge| counters[edge] = count);
            scanner.drain_with_pattern(&mut counters, &[0; EDGES]).1
        };
        let mut patterns = std::collections::HashSet::new();
        for pair in (0..EDGES).flat_map(|last| (0..=last).map(move |first| [first, last])) {
            let own = pattern(Scanner::fastest(), pair, 1);
            assert_eq!(own, pattern(PORTABLE, pair, 200));
            patterns.insert(own);
        }
        // A perfect hash of 32 bits would have 0.13 collisions.
        assert!(patterns.len() + 3 > EDGES * (EDGES + 1) / 2, "{}", patterns.len());
    }
}
