//! What each signal has cost and found, and which of them an input owes something to.

use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use memrezz_fuzzer_feedback::search::{AIMING, BLIND, SPELLING, STRINGS, TABLES};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// Mutants of the entries that were kept for their edges, and all else that is no other's.
pub const EDGES: &str = "edges";
/// Logged loads and stores, and mutants of the entries that were kept for them.
pub const ACCESSES: &str = "accesses";
/// Mutants of the bytes that rare loads read.
pub const FOCUS: &str = "focus";
pub const OPERANDS: &str = "operands";
pub const SIZES: &str = "sizes";
pub const FRAGMENTS: &str = "fragments";
/// Recognising them. What a bypass lets other work find is that work's.
pub const CHECKSUMS: &str = "checksums";
pub const ALL: [&str; 12] = [
    EDGES, OPERANDS, SIZES, FRAGMENTS, CHECKSUMS, SPELLING, BLIND, TABLES, STRINGS, AIMING, FOCUS,
    ACCESSES,
];
pub const OF_MEMORY: [&str; 5] = [TABLES, STRINGS, AIMING, FOCUS, ACCESSES];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Yield {
    pub nanoseconds: u64,
    pub entries: u64,
    pub edges: u64,
    pub crashes: u64,
}

impl Yield {
    pub fn add(&mut self, other: Self) {
        *self = self.with(other, u64::saturating_add);
    }

    pub fn since(self, earlier: Self) -> Self {
        self.with(earlier, u64::saturating_sub)
    }

    /// Its rows of `fuzzer_stats`.
    pub(crate) fn rows(self, signal: &str) -> impl Iterator<Item = (String, u64)> + use<> {
        let figures = [self.nanoseconds / MILLISECOND, self.entries, self.edges, self.crashes];
        keys(signal).into_iter().zip(figures)
    }

    pub(crate) fn from_rows(signal: &str, number: impl Fn(&str) -> u64) -> Self {
        let [milliseconds, entries, edges, crashes] = keys(signal).map(|key| number(&key));
        Self { nanoseconds: milliseconds.saturating_mul(MILLISECOND), entries, edges, crashes }
    }

    fn with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            nanoseconds: combine(self.nanoseconds, other.nanoseconds),
            entries: combine(self.entries, other.entries),
            edges: combine(self.edges, other.edges),
            crashes: combine(self.crashes, other.crashes),
        }
    }
}

fn keys(signal: &str) -> [String; 4] {
    ["ms", "entries", "edges", "crashes"].map(|figure| format!("by_{signal}_{figure}"))
}

/// The memory signals that kept or made an input, or one of its ancestors. It reads `tables+aiming`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ancestry(u8);

impl Ancestry {
    /// Any other name adds nothing.
    pub fn with(self, signal: &str) -> Self {
        Self(self.0 | OF_MEMORY.iter().position(|&it| it == signal).map_or(0, |bit| 1 << bit))
    }

    pub fn parse(text: &str) -> Self {
        text.split('+').fold(Self::default(), Self::with)
    }

    pub fn signals(self) -> Vec<&'static str> {
        OF_MEMORY.into_iter().filter(|signal| self.with(signal) == self).collect()
    }
}

impl Display for Ancestry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.signals().join("+"))
    }
}
