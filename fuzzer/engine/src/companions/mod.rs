//! Companions: builds with another sanitizer, which see what the target's cannot. They are far
//! slower than the target, so they get a share of the time, and the inputs most likely to repay it.

mod backlog;
mod warnings;

pub use backlog::{Backlog, Candidate};

use crate::client::{Client, Companion, Executor};
use crate::cost::{Allowance, MILLISECOND};
use crate::events::Events;
use crate::options::Options;
use crate::programs::Programs;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::time::Instant;
use xxhash_rust::xxh3::Xxh3;

/// Enough for the seeds of a short campaign.
const ADVANCE: u64 = 30 * MILLISECOND;
/// Companions run in bursts, because they and the target push each other out of the caches.
const LEAST_BURST: u64 = 5 * MILLISECOND;

#[derive(clap::Args)]
pub struct CompanionOptions {
    /// Also run new kinds of input through this build, made by clang with MSan, UBSan or ASan
    #[arg(short = 'w', value_name = "BINARY")]
    pub paths: Vec<PathBuf>,

    /// The share of the time that all the builds after -w get together
    #[arg(long, value_name = "PERCENT", default_value_t = 5, requires = "paths")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=95))]
    companion_share: u8,
}

pub struct Companions {
    /// With their numbers among the programs.
    pub all: Vec<(usize, Companion)>,
    pub backlog: Backlog,
    /// Changes when a companion is added, removed or rebuilt.
    pub identity: u64,
    allowance: Allowance,
    started: Instant,
}

impl Companions {
    /// `None` if there are none. `client` is the target's.
    pub fn start(
        options: &Options,
        programs: &Programs,
        client: &Client,
        events: &Events,
    ) -> Result<Option<Self>> {
        let may_persist = options.executor.fixed().is_none_or(|own| own == Executor::Persistent);
        let (mut all, mut identity) = (Vec::new(), Xxh3::new());
        for (number, target) in programs.companions() {
            let companion = Companion::start(target, programs.companion_server, may_persist)?;
            let sanitizer = companion.sanitizer.map_or("no sanitizer", |own| own.name());
            let executor = if companion.is_persistent() { "persistent" } else { "fork" };
            let program = target.program.display();
            events.note_once(format!("companion: {program} ({sanitizer}, {executor})"));
            for warning in warnings::check(&companion, client) {
                events.note_once(format!("warning: {warning}"));
            }
            let file = target.program.metadata()?;
            (&target.program, file.len(), file.modified()?).hash(&mut identity);
            all.push((number, companion));
        }
        let share = f64::from(options.companions.companion_share) / 100.0;
        Ok((!all.is_empty()).then(|| Self {
            all,
            backlog: Backlog::new(),
            identity: identity.finish(),
            allowance: Allowance::new(share, ADVANCE),
            started: Instant::now(),
        }))
    }

    /// How many nanoseconds a burst may take now, if one is due. Time that is counted, not
    /// measured, could not hold companions to their share, so this goes by the real clock.
    pub fn due_burst(&self) -> Option<u64> {
        let left = self.allowance.left(self.started.elapsed().as_nanos() as u64);
        (left >= LEAST_BURST).then_some(left)
    }

    pub fn charge(&mut self, nanoseconds: u64) {
        self.allowance.spend(nanoseconds);
    }
}

/// How far along the queue the companions have come, for a resume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckedEntries {
    /// See [`Companions::identity`].
    companions: u64,
    below: u32,
}

impl CheckedEntries {
    /// Every entry with a lower number has been through these companions.
    pub fn below(&self, companions: u64) -> u32 {
        if companions == self.companions { self.below } else { 0 }
    }

    pub fn advance(&mut self, companions: u64, below: u32) {
        *self = Self { companions, below: below.max(self.below(companions)) };
    }
}
