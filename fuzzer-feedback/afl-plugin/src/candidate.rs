//! What is known of the input that AFL++ is running.

use memrezz_fuzzer_feedback::Run;
use std::path::PathBuf;

/// AFL++ calibrates what it keeps at once, with at least three runs. Chance rarely makes two.
const REPEATS_OF_A_KEPT_INPUT: u32 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Mutant,
    Trimming,
    /// A search has asked for the run, at this time.
    Offer(u64),
    /// AFL++ is resuming, and runs an entry that the corpus has.
    Known,
}

/// An input that AFL++ may keep, through all its runs in a row.
#[derive(Default)]
pub struct Candidate {
    pub input_hash: u64,
    pub purpose: Purpose,
    pub repeats: u32,
    pub mark: Option<u32>,
    pub was_logged: bool,
    pub is_kept: bool,
    pub path: Option<PathBuf>,
    pub run: Run,
}

impl Candidate {
    /// Whether AFL++ may keep it.
    pub fn is_new(&self) -> bool {
        matches!(self.purpose, Purpose::Mutant | Purpose::Offer(_))
    }

    pub fn repeat(&mut self) {
        self.repeats += 1;
        self.is_kept |= self.is_new() && self.repeats >= REPEATS_OF_A_KEPT_INPUT;
    }
}
