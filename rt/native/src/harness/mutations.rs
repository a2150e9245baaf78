//! `LLVMFuzzerMutate`, the byte-level mutation that custom mutators build on. It is the only way by
//! which words and compared values reach such a harness.

use crate::fuzzer;
use crate::sync::Setting;
use core::ops::Range;
use memrezz_abi::channel::Hint;
use xxhash_rust::xxh3::xxh3_64;

/// How many hints are tried, for one whose old bytes the data holds.
const MOST_HINTS_TRIED: usize = 32;
/// Those bytes are looked for in this much of the data.
const SEARCHED_BYTES: usize = 256;

static RANDOM: Setting<u64> = Setting::new(0);

pub fn seed(seed: u32) {
    RANDOM.set(seed.into());
}

fn below(bound: usize) -> usize {
    RANDOM.set(xxh3_64(&RANDOM.to_le_bytes()));
    *RANDOM as usize % bound.max(1)
}

fn hints() -> impl Iterator<Item = [&'static [u8]; 2]> {
    let all = fuzzer::channel().map_or(&[][..], |channel| channel.hints.as_slice());
    all.iter().cycle().skip(below(all.len())).take(all.len()).map(Hint::old_and_new)
}

struct Data<'a> {
    room: &'a mut [u8],
    size: usize,
}

impl Data<'_> {
    /// `None` if there is no room.
    fn splice(&mut self, old: Range<usize>, new: &[u8]) -> Option<()> {
        let size = Some(self.size - old.len() + new.len()).filter(|&it| it <= self.room.len())?;
        self.room.copy_within(old.end..self.size, old.start + new.len());
        self.room[old.start..][..new.len()].copy_from_slice(new);
        self.size = size;
        Some(())
    }

    /// Empty only if the data is.
    fn span(&self, longest: usize) -> Range<usize> {
        let start = below(self.size);
        start..self.size.min(start + 1 + below(longest))
    }

    fn replace_operand(&mut self) -> Option<()> {
        let start = below(self.size.saturating_sub(SEARCHED_BYTES) + 1);
        let searched = &self.room[start..self.size.min(start + SEARCHED_BYTES)];
        let mut pairs = hints().filter(|[old, _]| !old.is_empty()).take(MOST_HINTS_TRIED);
        let (old, new) = pairs.find_map(|[old, new]| {
            let at = start + searched.windows(old.len()).position(|part| part == old)?;
            Some((at..at + old.len(), new))
        })?;
        self.splice(old, new)
    }

    fn mutate(&mut self) -> Option<()> {
        let (gap, span) = (below(self.size + 1), self.span(16));
        let word = || Some(hints().next()?[1]);
        match below(14) {
            0 => self.splice(gap..gap, &[below(256) as u8]),
            1 => self.splice(gap..gap, &[below(256) as u8; 64][..1 + below(64)]),
            2 => self.splice(gap..gap, word()?),
            3 => word().and_then(|word| self.splice(gap..self.size.min(gap + word.len()), word)),
            4 => self.splice(0..self.size, word()?),
            _ if span.is_empty() => None,
            5 | 6 => self.replace_operand(),
            7 => (span.len() < self.size).then(|| self.splice(span, &[]))?,
            8 => {
                let mut copy = [0; 16];
                copy[..span.len()].copy_from_slice(&self.room[span.clone()]);
                let replaced = self.size.min(gap + below(2) * span.len());
                self.splice(gap..replaced, &copy[..span.len()])
            }
            choice => {
                let byte = &mut self.room[span.start];
                *byte = match choice {
                    9 => *byte ^ 1 << below(8),
                    10 => byte.wrapping_add(below(33) as u8).wrapping_sub(16),
                    11 => [0, 1, 0x7F, 0x80, 0xFF][below(5)],
                    _ => below(256) as u8,
                };
                Some(())
            }
        }
    }
}

export! {
    fn LLVMFuzzerMutate(start: *mut u8, size: usize, capacity: usize) -> usize {
        const MOST_TRIES: usize = 32;
        if capacity == 0 {
            return 0;
        }
        // SAFETY: the caller's buffer holds `capacity` bytes.
        let room = unsafe { core::slice::from_raw_parts_mut(start, capacity) };
        let mut data = Data { room, size: size.min(capacity) };
        (0..MOST_TRIES).filter_map(|_| data.mutate()).take(1 << below(3).min(below(3))).for_each(drop);
        data.size
    }
}
