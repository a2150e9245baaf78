//! What work costs, in nanoseconds, and how much of the campaign each kind of work may take.

use memrezz_fuzzer_feedback::Run;
use std::time::Instant;

/// A counted run is charged roughly what a typical machine would take for it.
const COUNTED_RUN: u64 = 5_000;
const COUNTED_HIT: u64 = 10;
/// How much slower a logged run is taken to be when cost is counted.
pub const COUNTED_LOGGING_SLOWDOWN: u64 = 2;

pub const MILLISECOND: u64 = 1_000_000;

/// The cost of the campaign so far.
pub enum Clock {
    Timed(Instant),
    /// Depends only on what the runs did, so a campaign that decides by it can be repeated.
    Counted(u64),
}

impl Clock {
    pub fn new(is_counted: bool) -> Self {
        if is_counted { Self::Counted(0) } else { Self::Timed(Instant::now()) }
    }

    pub fn is_counted(&self) -> bool {
        matches!(self, Self::Counted(_))
    }

    pub fn now(&self) -> u64 {
        match self {
            Self::Timed(start) => start.elapsed().as_nanos() as u64,
            Self::Counted(total) => *total,
        }
    }

    pub fn count(&mut self, cost: u64) {
        if let Self::Counted(total) = self {
            *total += cost;
        }
    }
}

pub fn counted_cost(input: &[u8], run: &Run) -> u64 {
    let hits: u64 = run.hits.iter().map(|hit| u64::from(hit.count)).sum();
    COUNTED_RUN + COUNTED_HIT * hits + input.len() as u64
}

/// Holds one kind of work to a share of the campaign. Work that has begun may overdraw it.
pub struct Allowance {
    share: f64,
    /// What may be spent at once, so that the start of a campaign need not wait.
    advance: u64,
    spent: u64,
}

impl Allowance {
    pub const fn new(share: f64, advance: u64) -> Self {
        Self { share, advance, spent: 0 }
    }

    pub fn left(&self, now: u64) -> u64 {
        (self.advance + (self.share * now as f64) as u64).saturating_sub(self.spent)
    }

    pub fn allows(&self, now: u64) -> bool {
        self.left(now) > 0
    }

    pub fn spend(&mut self, cost: u64) {
        self.spent += cost;
    }
}
