//! The three kinds of progress: `e`, `s` and `l`. Each feature counts as one of them.

use core::ops::{BitOr, BitOrAssign};

/// Which signals were new in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signals(u8);

impl Signals {
    pub const NONE: Self = Self(0);
    pub const EDGE: Self = Self(1);
    pub const STORE: Self = Self(2);
    pub const LOAD: Self = Self(4);

    /// Ignores bits that are no signal.
    pub const fn from_bits(bits: u8) -> Self {
        Self(bits & 0b111)
    }

    pub const fn bits(self) -> u8 {
        self.0
    }

    pub const fn of_access(is_store: bool) -> Self {
        if is_store { Self::STORE } else { Self::LOAD }
    }

    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// All eight combinations.
    pub fn every() -> impl Iterator<Item = Self> {
        (0..8).map(Self)
    }
}

impl BitOr for Signals {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Signals {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
