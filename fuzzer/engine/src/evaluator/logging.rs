//! Decides which runs log their memory accesses, and which look at the elements of tables.

use crate::clock::COUNTED_LOGGING_SLOWDOWN;
use crate::corpus::Purpose;
use memrezz_abi::channel::flags;
use memrezz_abi::module::Feedback;
use memrezz_fuzzer_feedback::Strategy;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};

/// For what memory feedback costs, when edges alone can carry the campaign.
const OVERHEAD: Terms = Terms::by_results(0.0075, 20 * MILLISECOND)
    .when_stalled(0.5)
    .with_patience(150 * MILLISECOND)
    .fading();
/// For looking at marks, for the entries that those bring, and for their turns.
const ELEMENTS: Terms = Terms::by_results(0.04, 20 * MILLISECOND)
    .within(6.0)
    .for_surplus()
    .when_stalled(0.4)
    .with_patience(1000 * MILLISECOND);
const MARKS_PER_NANOSECOND: u64 = 32;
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
    pub account: Option<Account>,
    /// [`flags::ELEMENTS`], or 0 if the campaign has no use for them.
    pub element_flags: u32,
    pub element_account: Account,
    pub slowdown: f64,
    logged_batches: u64,
}

impl Logging {
    pub fn new(strategy: &Strategy, feedback: Feedback, scheduler: &mut Scheduler) -> Self {
        // With `!`, what an unlogged run lacks could be mistaken for a reason to keep it.
        let has_budget = feedback == Feedback::Tuned && strategy.edge_suffices();
        let flags = if feedback == Feedback::None { 0 } else { strategy.log_flags() };
        Self {
            flags: flags & flags::LOGS,
            element_flags: flags & flags::ELEMENTS,
            element_account: scheduler.open(ELEMENTS),
            account: has_budget.then(|| scheduler.open(OVERHEAD)),
            slowdown: COUNTED_LOGGING_SLOWDOWN as f64,
            logged_batches: 0,
        }
    }

    pub fn has_budget(&self) -> bool {
        self.account.is_some()
    }

    /// The flags for the next batch of a turn.
    pub fn flags_for(&self, purpose: Purpose, scheduler: &Scheduler) -> u32 {
        let reserve = if purpose == Purpose::Memory { 0 } else { RESERVE };
        let logs = self
            .account
            .is_none_or(|own| purpose != Purpose::Tables && scheduler.left(own) > reserve);
        let marks = !self.has_budget()
            || purpose == Purpose::Tables
            || scheduler.allows(self.element_account);
        (if logs { self.flags } else { 0 }) | if marks { self.element_flags } else { 0 }
    }

    /// Those that every run needs.
    pub fn unbudgeted_flags(&self) -> u32 {
        if self.has_budget() { 0 } else { self.flags }
    }

    /// What looking at this many marks costs, which is too little to time.
    pub fn cost_of_marks(marks: u64) -> u64 {
        marks / MARKS_PER_NANOSECOND
    }

    /// Whether to log one run that costs `cost` without logging.
    pub fn can_afford(&self, cost: u64, scheduler: &Scheduler) -> bool {
        let logged = (cost as f64 * self.slowdown) as u64;
        self.account.is_none_or(|own| scheduler.left(own) > RESERVE + logged)
    }

    /// What logged runs that cost `cost` would have cost without logging.
    pub fn unlogged(&self, cost: u64) -> u64 {
        (cost as f64 / self.slowdown) as u64
    }

    pub fn charge_batch(&mut self, cost: u64, scheduler: &mut Scheduler) {
        self.logged_batches += 1;
        self.charge(cost.saturating_sub(self.unlogged(cost)), scheduler);
    }

    /// For work that a campaign on edges alone would not have done.
    pub fn charge(&self, cost: u64, scheduler: &mut Scheduler) {
        self.account.into_iter().for_each(|own| scheduler.charge(own, cost));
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
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of batches logged and the throughput, when logging slows a run by `slowdown`.
    fn simulate(strategy: &str, feedback: Feedback, slowdown: f64) -> (f64, f64) {
        const BATCHES: u64 = 10_000;
        let scheduler = &mut Scheduler::default();
        let mut logging = Logging::new(&strategy.parse().unwrap(), feedback, scheduler);
        let logged_cost = (slowdown * MILLISECOND as f64) as u64;
        let (mut now, mut logged) = (0, 0);
        for _ in 0..BATCHES {
            scheduler.advance_to(now);
            if logging.flags_for(Purpose::Edges, scheduler) & flags::LOGS == 0 {
                now += MILLISECOND;
                continue;
            }
            (now, logged) = (now + logged_cost, logged + 1);
            logging.charge_batch(logged_cost, scheduler);
            logging.measure([(logged_cost, MILLISECOND)].into_iter());
        }
        (f64::from(logged) / BATCHES as f64, (BATCHES * MILLISECOND) as f64 / now as f64)
    }

    #[test]
    fn dear_logging_has_a_budget_and_cheap_logging_never_meets_it() {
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
