//! The keys of an experiment file.

use super::entry::Entry;
use crate::measure::{GROWTH_STEPS, Measure};
use crate::subject::ToolchainSpec;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use toml::Spanned;

pub type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub title: String,
    #[serde(default)]
    pub description: String,
    /// `SUBJECT` for all of its programs, or `SUBJECT:PROGRAM`.
    pub(super) subjects: Vec<Name>,
    pub trials: u32,
    pub seconds: u64,
    /// Ends a trial before its `seconds`.
    pub runs: Option<NonZeroU64>,
    pub max_input_bytes: usize,
    /// Start from no seeds.
    #[serde(default)]
    pub from_nothing: bool,
    /// End each trial at the recipe's known bug.
    #[serde(default)]
    pub until_bug: bool,
    #[serde(default)]
    pub count_edges: bool,
    /// The time of `early_edges`.
    pub early_seconds: Option<u64>,
    #[serde(default)]
    pub count_bugs: bool,
    /// Measure the time and memory of the fuzzer's own process.
    #[serde(default)]
    pub measure_fuzzer: bool,
    pub replay: Option<Replay>,
    #[serde(default, rename = "toolchain")]
    pub(super) toolchains: BTreeMap<String, ToolchainSpec>,
    #[serde(rename = "contestant")]
    pub contestants: Vec<Contestant>,
    #[serde(default, rename = "comparison")]
    pub comparisons: Vec<Comparison>,
    #[serde(default, rename = "figure")]
    pub figures: Vec<Figure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    pub seconds: u64,
    /// The contestant whose campaign grows the fixed corpus, and for how long.
    pub corpus_from: Name,
    pub corpus_seconds: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contestant {
    pub name: Name,
    #[serde(default)]
    pub description: String,
    pub fuzzer: FuzzerKind,
    pub toolchain: Name,
    /// The toolchain of AFL++'s second binary, which logs comparisons.
    pub cmplog: Option<Name>,
    /// The toolchains of the other builds that MemRezz switches among.
    #[serde(default)]
    pub builds: Vec<Name>,
    /// The toolchains of MemRezz's companions.
    #[serde(default)]
    pub companions: Vec<Name>,
    /// The toolchain whose `afl-fuzz` runs the target, if that is not the one that builds it.
    pub afl_from: Option<Name>,
    /// Load MemRezz's plugin into AFL++.
    #[serde(default)]
    pub plugin: bool,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// How many processes compete for the core during its campaigns.
    #[serde(default)]
    pub busy_loops: u8,
    /// Fewer than the experiment's, for a baseline whose every trial takes the whole budget.
    pub(super) trials: Option<NonZeroU32>,
    #[serde(default)]
    programs: Programs,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FuzzerKind {
    Memrezz,
    Afl,
    Libfuzzer,
    /// The command line in `args`.
    Command,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Programs {
    #[default]
    All,
    /// Those with their own `main`.
    Unmodified,
    Harnesses,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    pub contestant: Name,
    /// On each program, the best of these counts.
    pub against: Vec<Name>,
    pub measure: Measure,
    #[serde(default)]
    pub programs: Programs,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    /// The goal must hold on each program, not only on the geometric mean.
    #[serde(default)]
    pub on_each: bool,
    /// Takes the median of the ratios of trials with one number, not the ratio of the medians.
    #[serde(default)]
    pub paired: bool,
    /// Takes the ratio of the sums over all programs, for counts that are often 0.
    #[serde(default)]
    pub summed: bool,
    /// What a paper reports for the same ratio.
    #[serde(default)]
    pub claim: String,
}

/// A measure that is of interest by itself, and not as a ratio.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    pub contestant: Name,
    pub measure: Measure,
    #[serde(default)]
    pub claim: String,
}

impl Settings {
    pub fn needs_judge(&self) -> bool {
        self.until_bug || self.count_bugs
    }

    /// The step of the growth of edges that ends at `early_seconds`, if one before the last does.
    pub fn early_step(&self) -> Option<usize> {
        let early = u128::from(self.early_seconds?) * GROWTH_STEPS as u128;
        (0..GROWTH_STEPS).find(|&step| step as u128 * u128::from(self.seconds) == early)
    }
}

impl Programs {
    pub fn includes(self, entry: &Entry) -> bool {
        match self {
            Self::All => true,
            Self::Unmodified => !entry.is_harness(),
            Self::Harnesses => entry.is_harness(),
        }
    }
}

impl Contestant {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn toolchains(&self) -> impl Iterator<Item = &Name> {
        let others = self.builds.iter().chain(&self.companions);
        self.cmplog.iter().chain(&self.afl_from).chain(others).chain([&self.toolchain])
    }

    pub fn runs(&self, entry: &Entry) -> bool {
        self.programs.includes(entry)
            && (entry.is_harness() || self.fuzzer != FuzzerKind::Libfuzzer)
    }
}
