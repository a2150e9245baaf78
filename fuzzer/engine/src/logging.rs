//! Decides which batches log their memory accesses.

use crate::cost::{Allowance, COUNTED_LOGGING_SLOWDOWN, MILLISECOND};
use crate::schedule::Purpose;
use memrezz_abi::module::Feedback;
use memrezz_fuzzer_feedback::Strategy;

/// The part of the campaign that memory feedback may cost when edges alone can carry it.
const OVERHEAD_SHARE: f64 = 0.06;
const ADVANCE: u64 = 20 * MILLISECOND;
/// Turns for edges leave this much to turns for memory, which gain more from logging.
const RESERVE: u64 = 10 * MILLISECOND;

/// One logged batch in this many is run again without logging, to measure the difference.
const MEASURE_EVERY: u64 = 32;
const FIRST_MEASUREMENTS: u64 = 4;
const MEASUREMENT_WEIGHT: f64 = 0.25;

pub struct Logging {
    /// The `LOG_` flags of a logged run. 0 if the campaign has no use for logging.
    pub flags: u32,
    /// `None` if every run is logged.
    overhead: Option<Allowance>,
    slowdown: f64,
    logged_batches: u64,
}

impl Logging {
    pub fn new(strategy: &Strategy, feedback: Feedback) -> Self {
        let flags = if feedback == Feedback::None { 0 } else { strategy.log_flags() };
        // With `!`, what an unlogged run lacks could be mistaken for a reason to keep it.
        let edge_suffices = strategy.edge_suffices();
        let is_rationed = feedback == Feedback::Tuned && edge_suffices;
        Self {
            flags,
            overhead: is_rationed.then_some(Allowance::new(OVERHEAD_SHARE, ADVANCE)),
            slowdown: COUNTED_LOGGING_SLOWDOWN as f64,
            logged_batches: 0,
        }
    }

    pub fn is_rationed(&self) -> bool {
        self.overhead.is_some()
    }

    /// The flags for the next batch of a turn.
    pub fn flags_for(&self, purpose: Purpose, now: u64) -> u32 {
        let reserve = if purpose == Purpose::Memory { 0 } else { RESERVE };
        let is_affordable =
            self.overhead.as_ref().is_none_or(|overhead| overhead.left(now) > reserve);
        if is_affordable { self.flags } else { 0 }
    }

    /// Whether to log one run that costs `cost` without logging.
    pub fn can_afford(&self, cost: u64, now: u64) -> bool {
        let logged = (cost as f64 * self.slowdown) as u64;
        self.overhead.as_ref().is_none_or(|overhead| overhead.left(now) > RESERVE + logged)
    }

    /// What logged runs that cost `cost` would have cost without logging.
    pub fn unlogged(&self, cost: u64) -> u64 {
        (cost as f64 / self.slowdown) as u64
    }

    pub fn charge_batch(&mut self, cost: u64) {
        self.logged_batches += 1;
        self.charge(cost.saturating_sub(self.unlogged(cost)));
    }

    /// For work that a campaign on edges alone would not have done.
    pub fn charge(&mut self, cost: u64) {
        if let Some(overhead) = &mut self.overhead {
            overhead.spend(cost);
        }
    }

    pub fn wants_measurement(&self) -> bool {
        self.logged_batches <= FIRST_MEASUREMENTS
            || self.logged_batches.is_multiple_of(MEASURE_EVERY)
    }

    /// Takes the costs of the same inputs, logged and unlogged.
    pub fn measure(&mut self, pairs: impl Iterator<Item = (u64, u64)>) {
        let mut ratios: Vec<f64> =
            pairs.map(|(logged, unlogged)| logged as f64 / unlogged.max(1) as f64).collect();
        ratios.sort_by(f64::total_cmp);
        // The median ignores the runs that another process interrupted.
        if let Some(median) = ratios.get(ratios.len() / 2) {
            let weight = MEASUREMENT_WEIGHT.max(1.0 / self.logged_batches.max(1) as f64);
            self.slowdown += weight * (median.clamp(1.0, 100.0) - self.slowdown);
        }
    }

    pub fn slowdown(&self) -> f64 {
        self.slowdown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of batches logged and the throughput, when logging slows a run by `slowdown`.
    fn simulate(strategy: &str, feedback: Feedback, slowdown: f64) -> (f64, f64) {
        const BATCHES: u64 = 10_000;
        let mut logging = Logging::new(&strategy.parse().unwrap(), feedback);
        let logged_cost = (slowdown * MILLISECOND as f64) as u64;
        let (mut now, mut logged) = (0, 0);
        for _ in 0..BATCHES {
            if logging.flags_for(Purpose::Edges, now) == 0 {
                now += MILLISECOND;
                continue;
            }
            (now, logged) = (now + logged_cost, logged + 1);
            logging.charge_batch(logged_cost);
            logging.measure([(logged_cost, MILLISECOND)].into_iter());
        }
        (f64::from(logged) / BATCHES as f64, (BATCHES * MILLISECOND) as f64 / now as f64)
    }

    #[test]
    fn dear_logging_is_rationed_and_cheap_logging_is_not() {
        let (logged, throughput) = simulate("hybrid", Feedback::Tuned, 8.0);
        assert!(logged > 0.005 && throughput > 0.85, "{logged} {throughput}");
        assert!(simulate("hybrid", Feedback::Tuned, 1.05).0 > 0.99);
    }

    #[test]
    fn every_run_is_logged_when_edges_cannot_carry_the_campaign() {
        assert_eq!(simulate("e&s", Feedback::Tuned, 8.0).0, 1.0);
        assert_eq!(simulate("hybrid", Feedback::Address, 8.0).0, 1.0);
        assert_eq!(simulate("e", Feedback::Address, 8.0).0, 0.0);
    }
}
