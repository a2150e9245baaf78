//! How an unsigned integer lies in an input.

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// From 1 to 8 bytes.
    pub width: usize,
    pub is_big_endian: bool,
}

impl Layout {
    /// Those that programs use, the widest first.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let orders = |width| [false, true].map(|is_big_endian| Self { width, is_big_endian });
        [8, 4, 2, 1].into_iter().flat_map(move |width| orders(width).into_iter().take(width))
    }

    pub fn most(self) -> u64 {
        u64::MAX >> (64 - 8 * self.width)
    }

    /// High bytes that do not fit are dropped.
    pub fn encode(self, value: u64) -> SmallVec<[u8; 8]> {
        match self.is_big_endian {
            true => value.to_be_bytes()[8 - self.width..].into(),
            false => value.to_le_bytes()[..self.width].into(),
        }
    }

    pub fn read(self, input: &[u8], at: usize) -> Option<u64> {
        let bytes = input.get(at..at + self.width)?.iter();
        let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        Some(if self.is_big_endian { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    }

    pub fn write(self, input: &mut [u8], at: usize, value: u64) {
        input[at..at + self.width].copy_from_slice(&self.encode(value));
    }
}
