//! What a trial can measure.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub type Measurements = BTreeMap<Measure, f64>;

/// Edges are counted after each of this many equal parts of a trial.
pub const GROWTH_STEPS: usize = 60;

/// It displays as its name in experiment files and in the CSV.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    RunsPerSecond,
    ReplayRunsPerSecond,
    LoggedPercent,
    FilteredPercent,
    PeakMemoryMib,
    PageFaultsPerRun,
    BuildCpuSeconds,
    Edges,
    CorpusInputs,
    /// Absent from a trial that missed the bug.
    SecondsToBug,
    DistinctBugs,
    FuzzerMicrosecondsPerRun,
    FuzzerKibPerInput,
    SamplingPercent,
    CompanionPercent,
    CompanionBugs,
    /// One faulty function often fails on several lines, which are each a distinct bug.
    FaultyFunctions,
    DeepBugs,
    ReplayPeakMemoryMib,
    /// Read off the growth of edges when a report is written, so it can be asked of finished trials.
    EarlyEdges,
}

impl Measure {
    pub fn title(self) -> &'static str {
        match self {
            Self::RunsPerSecond => "Runs per second in a campaign",
            Self::ReplayRunsPerSecond => "Runs per second on the fixed corpus",
            Self::LoggedPercent => "Runs that logged memory accesses, %",
            Self::FilteredPercent => "Sites that the static filter removes, %",
            Self::PeakMemoryMib => "Peak memory of the target, MiB",
            Self::ReplayPeakMemoryMib => "Peak memory of the target on the fixed corpus, MiB",
            Self::PageFaultsPerRun => "Page faults of the target per run",
            Self::BuildCpuSeconds => "Build time, CPU seconds",
            Self::Edges => "Edges on the neutral build",
            Self::EarlyEdges => "Early edges on the neutral build",
            Self::CorpusInputs => "Inputs in the final corpus",
            Self::SecondsToBug => "Seconds to the known bug",
            Self::DistinctBugs => "Distinct bugs",
            Self::FaultyFunctions => "Functions with a bug",
            Self::DeepBugs => "Further bugs that only deep checks see",
            Self::FuzzerMicrosecondsPerRun => "The fuzzer's own CPU time per run, µs",
            Self::FuzzerKibPerInput => "The fuzzer's own memory per input of the corpus, KiB",
            Self::SamplingPercent => "Time spent sampling the builds, %",
            Self::CompanionPercent => "Time spent in companions, %",
            Self::CompanionBugs => "Bugs that companions found",
        }
    }

    /// Orders values from the best to the worst.
    pub fn badness(self, value: f64) -> f64 {
        if self.less_is_better() { value } else { -value }
    }

    /// Whether one value can be called better than another.
    pub fn is_ranked(self) -> bool {
        !matches!(
            self,
            Self::LoggedPercent
                | Self::FilteredPercent
                | Self::CorpusInputs
                | Self::SamplingPercent
                | Self::CompanionPercent
                | Self::CompanionBugs
                | Self::DeepBugs
        )
    }

    /// Whether it is measured once for a build, so that all trials only repeat one value.
    pub fn is_of_the_build(self) -> bool {
        matches!(self, Self::BuildCpuSeconds | Self::FilteredPercent)
    }

    pub fn less_is_better(self) -> bool {
        matches!(
            self,
            Self::PeakMemoryMib
                | Self::ReplayPeakMemoryMib
                | Self::PageFaultsPerRun
                | Self::BuildCpuSeconds
                | Self::SecondsToBug
                | Self::FuzzerMicrosecondsPerRun
                | Self::FuzzerKibPerInput
        )
    }
}
