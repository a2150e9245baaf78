//! Size classes. A span is a run of the heap that holds slots of one class, after a leading
//! redzone. A slot holds one object and its redzone.

use memrezz_abi::token::MIN_REDZONE;

/// Small spans are short, so that a run which uses many classes still touches few pages.
pub const SMALL_SPAN: usize = 2048;
const SMALL_SLOTS: [usize; 12] = [48, 64, 80, 96, 112, 128, 176, 224, 288, 400, 496, 672];
const LARGEST_SMALL_SLOT: usize = SMALL_SLOTS[SMALL_SLOTS.len() - 1];

/// Larger spans have one slot, and four sizes per doubling, from `1 << FIRST_DOUBLING` up.
const FIRST_DOUBLING: usize = 9;
const LAST_DOUBLING: usize = 36;
pub const COUNT: usize = SMALL_SLOTS.len() + 4 * (LAST_DOUBLING + 1 - FIRST_DOUBLING);

/// Spans above this size are left to the kernel to zero and to guard. Below it, writing costs less
/// than faulting the pages in again.
pub const HUGE_SPAN: usize = 1 << 20;
/// The units in which spans are carved, for ordinary spans and for huge ones.
pub const GRANULES: [usize; 2] = [512, 1 << 21];

#[derive(Clone, Copy)]
pub struct Class {
    pub span: usize,
    pub slot: usize,
    /// Multiplying by it and dropping 32 bits divides by `slot`. It is 0 for a span of one slot.
    reciprocal: u32,
    pub lead: u16,
    pub slots: u16,
}

pub static CLASSES: [Class; COUNT] = {
    let mut classes = [Class::new(0); COUNT];
    let mut index = 0;
    while index < COUNT {
        classes[index] = Class::new(index);
        index += 1;
    }
    classes
};

static SMALL_CLASS_BY_SIXTEENTHS: [u8; LARGEST_SMALL_SLOT / 16 + 1] = {
    let (mut table, mut class, mut index) = ([0; _], 0, 0);
    while index <= LARGEST_SMALL_SLOT / 16 {
        if index * 16 > SMALL_SLOTS[class] {
            class += 1;
        }
        table[index] = class as u8;
        index += 1;
    }
    table
};

impl Class {
    const fn new(index: usize) -> Self {
        if index < SMALL_SLOTS.len() {
            let slot = SMALL_SLOTS[index];
            return Self {
                span: SMALL_SPAN,
                slot,
                reciprocal: u32::MAX / slot as u32 + 1,
                lead: MIN_REDZONE as u16,
                slots: ((SMALL_SPAN - MIN_REDZONE) / slot) as u16,
            };
        }
        let step = index - SMALL_SLOTS.len();
        let size = (5 + step % 4) << (FIRST_DOUBLING + step / 4 - 2);
        let lead = memrezz_abi::token::redzone(size);
        let span = (lead + size).next_multiple_of(GRANULES[(lead + size > HUGE_SPAN) as usize]);
        Self { span, slot: span - lead, reciprocal: 0, lead: lead as u16, slots: 1 }
    }

    pub fn is_small(&self) -> bool {
        self.slots > 1
    }

    pub fn is_huge(&self) -> bool {
        self.span > HUGE_SPAN
    }

    /// The slot that holds, or is nearest to, this offset into the span.
    #[inline(always)]
    pub fn slot_at(&self, offset: usize) -> usize {
        let index = (offset.saturating_sub(self.lead.into()) * self.reciprocal as usize) >> 32;
        index.min(usize::from(self.slots) - 1)
    }
}

/// The class whose slots hold `bytes`.
#[inline(always)]
pub fn for_bytes(bytes: usize) -> Option<usize> {
    if bytes <= LARGEST_SMALL_SLOT {
        return Some(SMALL_CLASS_BY_SIXTEENTHS[bytes.div_ceil(16)].into());
    }
    let doubling = (bytes - 1).ilog2() as usize;
    let quarter = (bytes - 1) >> (doubling - 2) & 3;
    (doubling <= LAST_DOUBLING)
        .then(|| SMALL_SLOTS.len() + 4 * (doubling - FIRST_DOUBLING) + quarter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_fits_its_class() {
        let around_powers =
            (13..37).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for bytes in (1..5000).chain(around_powers) {
            assert!(CLASSES[for_bytes(bytes).unwrap()].slot >= bytes, "{bytes}");
        }
        assert_eq!(for_bytes((1 << 37) + 1), None);
    }

    #[test]
    fn the_reciprocal_divides_exactly() {
        for class in CLASSES.iter().filter(|class| class.is_small()) {
            for offset in 0..class.slot * usize::from(class.slots) {
                assert_eq!(class.slot_at(usize::from(class.lead) + offset), offset / class.slot);
            }
        }
    }
}
