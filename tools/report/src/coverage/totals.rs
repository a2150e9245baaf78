//! The totals of an lcov file.

use crate::text::grouped;

/// Each with the keys that count all of them in a source file, and those that were hit.
const MEASURES: [(&str, &str, &str); 3] =
    [("lines", "LF:", "LH:"), ("functions", "FNF:", "FNH:"), ("branches", "BRF:", "BRH:")];

pub fn of(lcov: &str) -> String {
    let sum = |key| -> u64 {
        lcov.lines().filter_map(|line| line.strip_prefix(key)?.parse::<u64>().ok()).sum()
    };
    let rows = MEASURES.map(|(name, all, hit)| {
        let (all, hit) = (sum(all), sum(hit));
        let percent = 100.0 * hit as f64 / all.max(1) as f64;
        format!("{name:<10}{percent:5.1}%  {} of {}", grouped(hit), grouped(all))
    });
    rows.join("\n")
}
