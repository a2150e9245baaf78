//! What the campaign knows about an input in its corpus, and where inputs come from.

use memrezz_abi::feature::Feature;
use memrezz_fuzzer_feedback::Hit;
use memrezz_output::names::SavedInput;
use memrezz_output::signals::Ancestry;
use memrezz_sync::Offer;

/// An entry's place in the corpus, which it keeps for ever.
pub type EntryId = usize;

/// What an entry is being mutated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Edges,
    /// Its logged loads and stores.
    Memory,
    /// Its elements of tables.
    Tables,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Seed {
        name: &'a str,
    },
    /// A file in this instance's own queue.
    Resumed(&'a SavedInput),
    Imported(&'a Offer),
    Mutant {
        parent: EntryId,
        operation: &'static str,
    },
    /// A much faster variant of a slow entry.
    Faster {
        parent: EntryId,
    },
    /// An input that was run to compare builds or executors.
    Sampled,
}

impl Origin<'_> {
    pub fn is_seed(self) -> bool {
        matches!(self, Self::Seed { .. })
    }

    pub fn is_given(self) -> bool {
        self.is_seed() || matches!(self, Self::Resumed(_))
    }

    /// Whether the input is kept even if nothing in it is new.
    pub fn is_kept_anyway(self) -> bool {
        self.is_given() || matches!(self, Self::Faster { .. })
    }

    pub fn parent(self) -> Option<EntryId> {
        match self {
            Self::Mutant { parent, .. } | Self::Faster { parent } => Some(parent),
            _ => None,
        }
    }
}

/// What an entry was kept for.
pub struct Reasons {
    pub hits: Vec<Hit>,
    pub features: Vec<Feature>,
}

pub struct Entry {
    pub input: Box<[u8]>,
    /// The input as it was found, if trimming it for its edges lost a feature.
    pub untrimmed: Option<Box<[u8]>>,
    pub file: SavedInput,
    /// A seed, or from before a resume: its file is never changed or removed.
    pub is_given: bool,
    pub is_seed: bool,
    pub has_new_edges: bool,
    /// It was kept for memory alone, and has been beaten or crowded out.
    pub is_retired: bool,
    pub depth: u32,
    /// With the signal that it was kept for.
    pub ancestry: Ancestry,
    /// Of one run without logging.
    pub cost: u64,
    /// The part of a counted cost that its hits do not show.
    pub loop_cost: u64,
    /// Its number in the schedule for edges, if it is there.
    pub member: Option<usize>,
    /// `None` once it has been trimmed.
    pub reasons: Option<Box<Reasons>>,
    pub turns: u32,
}

impl Entry {
    pub fn input_for(&self, purpose: Purpose) -> &[u8] {
        self.untrimmed.as_ref().filter(|_| purpose == Purpose::Memory).unwrap_or(&self.input)
    }
}
