//! What the campaign has cost so far, in nanoseconds.

use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use std::time::{Duration, Instant};

/// A counted run is charged roughly what a typical machine would take for it.
const COUNTED_RUN: u64 = 5_000;
const COUNTED_HIT: u64 = 10;
pub const COUNTED_STEP: u64 = 1;
/// How much slower a logged run is taken to be when cost is counted.
pub const COUNTED_LOGGING_SLOWDOWN: u64 = 2;

pub struct Clock {
    started: Instant,
    /// How long the campaign fuzzed for, once it has stopped.
    took: Option<Duration>,
    /// Depends only on what the runs did, so a campaign that decides by it can be repeated.
    counted: Option<u64>,
}

impl Clock {
    pub fn new(is_counted: bool) -> Self {
        Self { started: Instant::now(), took: None, counted: is_counted.then_some(0) }
    }

    pub fn is_counted(&self) -> bool {
        self.counted.is_some()
    }

    pub fn now(&self) -> u64 {
        self.counted.unwrap_or_else(|| self.started.elapsed().as_nanos() as u64)
    }

    pub fn count(&mut self, cost: u64) {
        self.counted.iter_mut().for_each(|total| *total += cost);
    }

    /// The checks that follow a campaign are no part of its time.
    pub fn stop(&mut self) {
        self.took = Some(self.started.elapsed());
    }

    /// In real time, whether or not cost is counted.
    pub fn age(&self) -> Duration {
        self.took.unwrap_or_else(|| self.started.elapsed())
    }

    /// How fast it goes, against real time. Work whose cost cannot be counted is charged by this.
    pub fn rate(&self) -> f64 {
        /// Keeps the rate of the first moments near 1.
        const PRIOR: f64 = 100.0 * MILLISECOND as f64;
        self.counted
            .map_or(1.0, |now| (now as f64 + PRIOR) / (self.age().as_nanos() as f64 + PRIOR))
    }
}

pub fn counted_cost(input: &[u8], run: &Run) -> u64 {
    let hits: u64 = run.hits.iter().map(|hit| u64::from(hit.count)).sum();
    COUNTED_RUN + COUNTED_HIT * hits + input.len() as u64
}
