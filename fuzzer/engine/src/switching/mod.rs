//! Several builds of one target, of which the campaign uses the one that suits its inputs best.
//!
//! The builds number their edges and sites alike and map the same seen features, so a switch only
//! swaps one client for another.

mod fitness;
mod pace;
mod ranking;
mod sampling;

pub use sampling::Crash;

use crate::client::{Client, Settings, Shared};
use crate::options::Options;
use crate::programs::Programs;
use anyhow::Result;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::seen::SeenFeatures;
use pace::Pace;
use ranking::Ranking;
use sampling::Sampling;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const SAMPLE_SIZE: usize = 16;
/// FuZZan's threshold: below this many accesses to its metadata, a run is fastest with the tree.
const FEW_ACCESSES: u32 = 1000;

#[derive(clap::Args)]
pub struct SwitchingOptions {
    /// Another build of the target, with another MEMREZZ_SANITIZER. The campaign keeps sampling
    /// its builds, and fuzzes with the best
    #[arg(long = "build", value_name = "BINARY")]
    pub builds: Vec<PathBuf>,

    /// What makes a build the best
    #[arg(long, value_name = "RULE", default_value = "time", requires = "builds")]
    switch_by: Rule,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Rule {
    /// The least time on recent inputs
    Time,
    /// FuZZan's rule: the tree below 1,000 accesses to its metadata, else min-shadow
    Counts,
}

pub struct Builds {
    /// The number of the one in use, whose client the executor holds.
    pub active: usize,
    /// The rest, in order.
    idle: Vec<Client>,
    rule: Rule,
    ranking: Ranking,
    pace: Pace,
    /// Recent inputs, the newest first.
    sample: VecDeque<Vec<u8>>,
    started: Instant,
}

/// What a sampling showed.
pub struct Choice {
    pub best: usize,
    pub reason: String,
    pub crashes: Vec<Crash>,
}

impl Builds {
    /// `target` is the first build's client, and `survivors` are the first sample.
    pub fn start(
        options: &Options,
        programs: &Programs,
        target: &Client,
        seen: &Shared<SeenFeatures>,
        mut survivors: Vec<Vec<u8>>,
    ) -> Result<Self> {
        let mut idle = Vec::new();
        for build in &programs.builds()[1..] {
            let client = Client::start(build, Settings::new(target.executor()), seen)?;
            fitness::check(target, &client)?;
            idle.push(client);
        }
        let rule = options.switching.switch_by;
        if rule == Rule::Counts {
            fitness::check_for_counts(idle.iter().chain([target]))?;
        }
        survivors.truncate(if idle.is_empty() { 0 } else { SAMPLE_SIZE });
        Ok(Self {
            active: 0,
            ranking: Ranking::new(1 + idle.len()),
            idle,
            rule,
            pace: Pace::new(),
            sample: survivors.into(),
            started: Instant::now(),
        })
    }

    /// Whether to [`Self::add`] an input now. They are spread over the time between samplings.
    pub fn wants_input(&mut self) -> bool {
        !self.idle.is_empty() && self.pace.takes_input(self.started.elapsed(), SAMPLE_SIZE)
    }

    pub fn add(&mut self, input: &[u8]) {
        self.sample.truncate(SAMPLE_SIZE - 1);
        self.sample.push_front(input.to_vec());
    }

    /// `entries` is how many the campaign has.
    pub fn is_due(&self, entries: usize) -> bool {
        !self.idle.is_empty() && self.pace.is_due(self.started.elapsed(), entries)
    }

    /// Runs the sample. `active` is the client in use, and `flags` are those of a usual batch.
    pub fn choose(
        &mut self,
        active: &mut Client,
        flags: u32,
        timeout: Duration,
        entries: usize,
    ) -> Result<Choice> {
        let began = self.started.elapsed();
        // The campaign may have fallen back to forking.
        for client in self.idle.iter_mut().filter(|idle| idle.executor() != active.executor()) {
            client.restart(active.executor())?;
        }
        let mut clients: Vec<&mut Client> = self.idle.iter_mut().collect();
        clients.insert(self.active, active);
        let mut sampling = Sampling { clients, flags, timeout, crashes: Vec::new() };
        let sample = self.sample.make_contiguous();
        let (best, reason) = match self.rule {
            Rule::Time => {
                let rivals = self.ranking.rivals(self.active);
                self.ranking.update(&sampling.relative_costs(sample, self.active, rivals)?);
                let (best, speedup) = self.ranking.choose(self.active);
                (best, format!("it is {speedup:.2} times as fast on recent inputs"))
            }
            Rule::Counts => by_counts(&mut sampling, sample, self.active)?,
        };
        self.pace.note_sampling(began..self.started.elapsed(), entries, best != self.active);
        Ok(Choice { best, reason, crashes: sampling.crashes })
    }

    /// Puts the client of build `next` in the place of `active`.
    pub fn switch(&mut self, active: &mut Client, next: usize) {
        let place = |build: usize, absent: usize| build - usize::from(build > absent);
        let client = self.idle.remove(place(next, self.active));
        self.idle.insert(place(self.active, next), std::mem::replace(active, client));
        self.active = next;
    }

    /// Of the builds that are not in use.
    pub fn heap_reruns(&self) -> u64 {
        self.idle.iter().map(Client::heap_reruns).sum()
    }
}

fn by_counts(
    sampling: &mut Sampling,
    sample: &[Vec<u8>],
    active: usize,
) -> Result<(usize, String)> {
    let sanitizers: Vec<_> = sampling.clients.iter().map(|client| client.sanitizer()).collect();
    let find = |wanted| sanitizers.iter().position(|&sanitizer| sanitizer == wanted);
    let tree = find(Sanitizer::Tree).unwrap_or(active);
    let any_other = sanitizers.iter().position(|&sanitizer| sanitizer != Sanitizer::Tree);
    let other = find(Sanitizer::MinShadow).or(any_other).unwrap_or(active);
    let is_few = sampling.mostly_below(tree, sample, FEW_ACCESSES)?;
    let (best, amount) = if is_few { (tree, "fewer") } else { (other, "no fewer") };
    Ok((best, format!("most recent inputs make {amount} than {FEW_ACCESSES} accesses to the tree")))
}
