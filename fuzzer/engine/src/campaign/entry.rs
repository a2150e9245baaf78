//! What the campaign knows about an input in its corpus, and where inputs come from.

use super::Campaign;
use crate::output::field_value;
use crate::peers::Offer;
use crate::schedule::Purpose;
use anyhow::Result;
use libafl::corpus::{Corpus, CorpusId};
use libafl::state::HasCorpus;
use memrezz_abi::feature::Feature;
use memrezz_fuzzer_feedback::Hit;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Seed {
        name: &'a str,
    },
    /// A file in this instance's own queue.
    Resumed {
        number: u32,
        name: &'a str,
    },
    Imported(&'a Offer),
    Mutant {
        parent: CorpusId,
        operation: &'static str,
    },
    /// A much faster variant of a slow entry.
    Lightened {
        parent: CorpusId,
    },
    /// An input that was run to compare builds or executors.
    Sampled,
}

impl Origin<'_> {
    pub fn is_given(self) -> bool {
        matches!(self, Self::Seed { .. } | Self::Resumed { .. })
    }

    /// Whether the input is kept even if nothing in it is new.
    pub fn is_kept_anyway(self) -> bool {
        self.is_given() || matches!(self, Self::Lightened { .. })
    }
}

/// What trimming must preserve.
#[derive(Default)]
pub struct Reasons {
    pub hits: Vec<Hit>,
    pub features: Vec<Feature>,
}

pub struct Entry {
    /// Of its file in the queue.
    pub number: u32,
    pub name: String,
    /// A seed, or from before a resume: its file is never changed or removed.
    pub is_given: bool,
    pub depth: u32,
    /// Of one run without logging.
    pub cost: u64,
    /// Its number in the schedule for edges, if it is there.
    pub member: Option<usize>,
    /// `None` once it has been trimmed.
    pub reasons: Option<Box<Reasons>>,
    /// The input as it was found, if trimming it for its edges lost a feature.
    pub untrimmed: Option<Box<[u8]>>,
    pub turns: u32,
    pub compares_at_turn: u32,
}

impl Campaign<'_> {
    pub(super) fn input_of(&self, id: CorpusId, purpose: Purpose) -> Result<Vec<u8>> {
        match &self.entries[id.0].untrimmed {
            Some(untrimmed) if purpose == Purpose::Memory => Ok(untrimmed.to_vec()),
            _ => Ok(self.state.corpus().cloned_input_for_id(id)?.into_inner()),
        }
    }

    /// The part of a file's name that says, as AFL++ does, where the input came from.
    pub(super) fn describe(&self, origin: Origin) -> String {
        let runs = self.totals.runs + self.executor.runs;
        let milliseconds = match self.executor.clock.is_counted() {
            true => self.now() / crate::cost::MILLISECOND,
            false => self.milliseconds(),
        };
        let when = format!("time:{milliseconds},execs:{runs}");
        match origin {
            Origin::Seed { name } => format!("time:0,execs:0,orig:{}", field_value(name)),
            Origin::Resumed { number, .. } => format!("src:{number:06},{when},op:resume"),
            Origin::Imported(Offer { peer, number, .. }) => {
                format!("sync:{},src:{:06},{when}", field_value(peer), number.unwrap_or(0))
            }
            Origin::Sampled => format!("{when},op:sample"),
            Origin::Lightened { parent } => {
                self.describe(Origin::Mutant { parent, operation: "lighten" })
            }
            Origin::Mutant { parent, operation } => {
                format!("src:{:06},{when},op:{operation}", self.entries[parent.0].number)
            }
        }
    }
}
