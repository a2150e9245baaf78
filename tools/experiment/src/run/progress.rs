//! A line for each trial that ends, with the time left.

use super::runner::Trial;
use crate::measure::Measure;
use crate::report::{counted, number};
use crate::store::Record;
use anyhow::Result;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Such as `1 trial` or `20 trials`.
pub fn trials(count: usize) -> String {
    counted(count as u64, "trial")
}

pub struct Progress {
    start: Instant,
    total: usize,
    ended: AtomicUsize,
    failed: AtomicUsize,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        eprintln!("{} to run", trials(total));
        Self { start: Instant::now(), total, ended: 0.into(), failed: 0.into() }
    }

    pub fn run(&self, trial: &Trial, core: usize) -> Result<()> {
        trial.run(core).map(|record| self.show(trial, &record))
    }

    pub fn show(&self, trial: &Trial, record: &Record) {
        self.failed.fetch_add(usize::from(record.failure.is_some()), Relaxed);
        let (done, total) = (self.ended.fetch_add(1, Relaxed) + 1, self.total);
        let minutes = self.start.elapsed().as_secs_f64() / 60.0;
        eprintln!(
            "[{done}/{total}, {:.0} min left] {} {} #{}: {}",
            minutes * (total - done) as f64 / done as f64,
            trial.program(),
            trial.contestant(),
            trial.number,
            headline(record)
        );
    }

    pub fn failed(&self) -> usize {
        self.failed.load(Relaxed)
    }
}

fn headline(record: &Record) -> String {
    if let Some(failure) = &record.failure {
        return format!("FAILED: {failure}");
    }
    let shown = [
        (Measure::RunsPerSecond, "runs/s"),
        (Measure::ReplayRunsPerSecond, "runs/s in replay"),
        (Measure::Edges, "edges"),
        (Measure::SecondsToBug, "s to the bug"),
    ];
    let parts = shown.iter().filter_map(|(measure, unit)| {
        Some(format!("{} {unit}", number(*record.measurements.get(measure)?)))
    });
    parts.chain(record.executor.clone()).collect::<Vec<_>>().join("; ")
}
