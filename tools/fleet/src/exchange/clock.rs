//! The store's time. Batches are named by it, so the hosts' own clocks need not agree.

use nix::time::{ClockId, clock_gettime};
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct StoreClock {
    ahead_milliseconds: i64,
}

impl StoreClock {
    /// From an object that has just been written.
    pub fn reading(milliseconds: u64) -> Self {
        Self { ahead_milliseconds: milliseconds as i64 - own_milliseconds() }
    }

    pub fn milliseconds(self) -> u64 {
        (own_milliseconds() + self.ahead_milliseconds).max(0) as u64
    }
}

/// Nobody sets this clock, and it counts the time that a machine sleeps.
fn own_milliseconds() -> i64 {
    Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has it")).as_millis() as i64
}
