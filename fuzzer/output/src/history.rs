//! An instance's growth by signal, for which `plot_data` has no columns: a line of JSON a sample.

use crate::stats::Stats;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(crate) const FILE_NAME: &str = "history.jsonl";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    version: u32,
    pub milliseconds: u64,
    pub runs: u64,
    pub edges: u64,
    pub edge_finds: u64,
    pub store_finds: u64,
    pub load_finds: u64,
    pub store_features: u64,
    pub load_features: u64,
}

impl Sample {
    pub(crate) fn of(stats: &Stats) -> Self {
        let (totals, [loads, stores]) = (&stats.totals, stats.filters);
        Self {
            version: VERSION,
            milliseconds: totals.milliseconds,
            runs: totals.runs,
            edges: stats.edges as u64,
            edge_finds: totals.edge_finds,
            store_finds: totals.store_finds,
            load_finds: totals.load_finds,
            store_features: stores.keys as u64,
            load_features: loads.keys as u64,
        }
    }
}

/// Samples thin out as a campaign ages, so a minute has a curve and a month has a small file.
pub fn interval(age_in_milliseconds: u64) -> Duration {
    Duration::from_millis(age_in_milliseconds / 100)
}

/// Lines that are cut short, or of another version, are passed over.
pub(crate) fn parse(text: &[u8]) -> Vec<Sample> {
    let lines = text.split(|&byte| byte == b'\n');
    let parsed = lines.filter_map(|line| serde_json::from_slice::<Sample>(line).ok());
    let mut samples: Vec<Sample> = Vec::new();
    for sample in parsed.filter(|sample| sample.version == VERSION) {
        // A resume goes on from the last saved state, which may be older than the last sample.
        while samples.pop_if(|last| last.milliseconds >= sample.milliseconds).is_some() {}
        samples.push(sample);
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_foreign_and_superseded_lines_are_passed_over() {
        let line = |version, milliseconds| {
            serde_json::to_string(&Sample { version, milliseconds, ..Sample::default() }).unwrap()
        };
        let lines = [line(1, 0), line(1, 900), "{\"ver".into(), line(1, 800), line(2, 950)];
        let samples = parse(lines.join("\n").as_bytes());
        assert_eq!(samples.iter().map(|sample| sample.milliseconds).collect::<Vec<_>>(), [0, 800]);
    }
}
