//! What the stages of one campaign have in common.

use crate::corpus::{Corpus, Origin};
use crate::events::Events;
use crate::meter::Meter;
use crate::mutate::Dictionary;
use crate::options::Options;
use crate::programs::Programs;
use libafl_bolts::rands::StdRand;
use memrezz_abi::seen::SeenFeatures;
use memrezz_fuzzer_feedback::FeatureSet;
use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use memrezz_output::InstanceWriter;
use memrezz_output::names::{Provenance, Source, ancestry_of};
use memrezz_output::signals::Ancestry;
use memrezz_output::stats::Stats;
use memrezz_target::executor::Shared;
use std::sync::Arc;

pub struct State {
    pub options: Arc<Options>,
    pub programs: Arc<Programs>,
    pub events: Events,
    pub folder: InstanceWriter,
    pub corpus: Corpus,
    pub features: FeatureSet<Shared<SeenFeatures>>,
    pub dictionary: Dictionary,
    pub rand: StdRand,
    /// Each part keeps its own figures up to date. Time and runs are those from before a resume.
    pub stats: Stats,
}

impl State {
    pub fn provenance<'a>(&self, origin: Origin<'a>, meter: &Meter) -> Provenance<'a> {
        let from = |id: usize, operation| Source::Entry {
            number: self.corpus.entries[id].file.number,
            operation,
        };
        let source = match origin {
            Origin::Seed { name } => Source::Seed { name },
            Origin::Resumed(file) => Source::Entry { number: file.number, operation: "resume" },
            Origin::Imported(offer) => {
                Source::Peer { name: &offer.peer, number: offer.number.unwrap_or(0) }
            }
            Origin::Mutant { parent, operation } => from(parent, operation),
            Origin::Faster { parent } => from(parent, "speed-trim"),
            Origin::Sampled => Source::Sample,
        };
        let earlier = if meter.clock.is_counted() { 0 } else { self.stats.totals.milliseconds };
        let milliseconds = earlier + meter.clock.now() / MILLISECOND;
        let runs = self.stats.totals.runs + meter.runs;
        Provenance { source, milliseconds, runs, ancestry: self.ancestry(origin) }
    }

    fn ancestry(&self, origin: Origin) -> Ancestry {
        let of = |id: usize| self.corpus.entries[id].ancestry;
        match origin {
            Origin::Seed { .. } | Origin::Sampled => Ancestry::default(),
            Origin::Resumed(file) => file.ancestry(),
            Origin::Imported(offer) => ancestry_of(&offer.path),
            Origin::Mutant { parent, operation } => of(parent).with(operation),
            Origin::Faster { parent } => of(parent),
        }
    }
}
