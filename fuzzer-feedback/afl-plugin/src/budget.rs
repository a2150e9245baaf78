//! How much of AFL++'s time memory feedback may take, when edges alone could carry the campaign.
//!
//! Logging costs time, and so does each marked input, which AFL++ fuzzes before its other entries.
//! Both are paid from one account of the scheduler. Times are in nanoseconds since the start.

use memrezz_fuzzer_feedback::Finds;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms, worth};

const ADVANCE: u64 = 50 * MILLISECOND;
const TERMS: Terms = Terms::by_results(0.04, ADVANCE).when_stalled(1.0);
/// With no new edge in this part of the campaign, memory entries hold up nothing.
const STALLED: f64 = 0.75;

pub struct Budget {
    scheduler: Scheduler,
    account: Account,
    pub now: u64,
    /// Moving averages, of a run that does not log and of a turn.
    usual_run: u64,
    usual_turn: u64,
}

impl Budget {
    pub fn new() -> Self {
        let mut scheduler = Scheduler::default();
        let account = scheduler.open(TERMS);
        // Until a turn has been timed, one is taken to cost the whole advance.
        Self { scheduler, account, now: 0, usual_run: 0, usual_turn: ADVANCE }
    }

    pub fn allows(&self) -> bool {
        self.scheduler.allows(self.account)
    }

    /// For a run whose time says nothing of logging.
    pub fn skip_to(&mut self, ended: u64) {
        self.now = ended.saturating_sub(self.usual_run);
    }

    /// Logging is not charged in a turn that will be charged as a whole.
    pub fn note_run(&mut self, ended: u64, was_logged: bool, is_in_charged_turn: bool) {
        let took = ended - std::mem::replace(&mut self.now, ended);
        self.scheduler.advance_to(ended);
        if !was_logged {
            self.usual_run = (63 * self.usual_run + took) / 64;
        } else if !is_in_charged_turn {
            self.scheduler.charge(self.account, took.saturating_sub(self.usual_run));
        }
    }

    pub fn note_finds(&mut self, finds: &Finds, has_memory_parent: bool) {
        if !finds.hits.is_empty() {
            self.scheduler.note_find(worth::EDGE);
            self.scheduler.credit(self.account, has_memory_parent.into());
            // AFL++ makes far fewer runs, so first edges alone would seem to stall too soon.
            self.scheduler.note_new_edge();
        }
    }

    /// Charges a new memory entry's first turn at once, or one burst of finds would hold up the
    /// edges for long. Returns false if edges have stalled, and it has charged nothing.
    pub fn prepay_turn(&mut self) -> bool {
        let is_needed = self.scheduler.stall() <= STALLED;
        self.scheduler.charge(self.account, if is_needed { self.usual_turn } else { 0 });
        is_needed
    }

    pub fn note_turn(&mut self, took: u64, is_charged: bool) {
        self.usual_turn = (7 * self.usual_turn + took) / 8;
        self.scheduler.charge(self.account, if is_charged { took } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_fuzzer_feedback::Hit;

    /// The share of the time that logged runs take, when each costs ten plain ones.
    fn logged_share(runs_between_edges: u32) -> f64 {
        let (mut budget, mut logged) = (Budget::new(), 0);
        for run in 0..100_000 {
            let is_logged = budget.allows();
            let took = if is_logged { 10 * MILLISECOND } else { MILLISECOND };
            budget.note_run(budget.now + took, is_logged, false);
            logged += if is_logged { took } else { 0 };
            if run % runs_between_edges == 0 {
                let hits = vec![Hit { edge: 1, count: 2 }];
                budget.note_finds(&Finds { hits, ..Finds::default() }, false);
            }
        }
        logged as f64 / budget.now as f64
    }

    #[test]
    fn logging_yields_while_edges_come_and_takes_over_when_they_stall() {
        assert!((0.03..0.06).contains(&logged_share(100)));
        assert!(logged_share(u32::MAX) > 0.95);
    }
}
