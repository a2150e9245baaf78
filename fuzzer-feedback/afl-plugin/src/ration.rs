//! How much of AFL++'s time memory feedback may take, when edges alone could carry the campaign.
//!
//! Logging costs time, and so does each marked input, which AFL++ fuzzes before its other entries.
//! Both are paid from one account. Times are in seconds since the start.

/// The share just after a new edge. It grows with the part of the campaign that has passed since.
const LEAST_SHARE: f64 = 0.04;
/// With no new edge in this part of the campaign, nothing is rationed.
const STALLED: f64 = 0.75;
const MOST_SAVINGS: f64 = 0.05;
const RUN_WEIGHT: f64 = 1.0 / 64.0;
const TURN_WEIGHT: f64 = 1.0 / 8.0;

pub struct Ration {
    now: f64,
    last_edge: f64,
    balance: f64,
    usual_run: f64,
    usual_turn: f64,
}

impl Ration {
    pub fn new() -> Self {
        // Until a turn has been timed, one is taken to cost all the savings.
        let (balance, usual_turn) = (MOST_SAVINGS, MOST_SAVINGS);
        Self { now: 0.0, last_edge: 0.0, balance, usual_run: 0.0, usual_turn }
    }

    pub fn now(&self) -> f64 {
        self.now
    }

    pub fn allows(&self) -> bool {
        self.balance > 0.0 || self.has_stalled()
    }

    pub fn has_stalled(&self) -> bool {
        self.stall() > STALLED
    }

    pub fn note_run(&mut self, ended: f64, was_logged: bool) {
        let took = ended - std::mem::replace(&mut self.now, ended);
        let share = LEAST_SHARE + self.stall().powi(3);
        self.balance = (self.balance + share * took).min(MOST_SAVINGS);
        if was_logged {
            self.spend((took - self.usual_run).max(0.0));
        } else {
            self.usual_run += RUN_WEIGHT * (took - self.usual_run);
        }
    }

    pub fn note_edge(&mut self) {
        self.last_edge = self.now;
    }

    /// For a new memory entry, or one burst of finds would hold up the edges for long.
    pub fn pay_for_turn(&mut self) {
        self.spend(self.usual_turn);
    }

    pub fn note_turn(&mut self, took: f64, is_owed: bool) {
        self.usual_turn += TURN_WEIGHT * (took - self.usual_turn);
        if is_owed {
            self.spend(took);
        }
    }

    fn spend(&mut self, time: f64) {
        if !self.has_stalled() {
            self.balance -= time;
        }
    }

    fn stall(&self) -> f64 {
        (self.now - self.last_edge) / self.now.max(f64::MIN_POSITIVE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of the time that logged runs take, when each costs ten plain ones.
    fn logged_share(runs_between_edges: u32) -> f64 {
        let (mut ration, mut logged) = (Ration::new(), 0.0);
        for run in 0..100_000 {
            let is_logged = ration.allows();
            let took = if is_logged { 0.01 } else { 0.001 };
            ration.note_run(ration.now() + took, is_logged);
            logged += if is_logged { took } else { 0.0 };
            if run % runs_between_edges == 0 {
                ration.note_edge();
            }
        }
        logged / ration.now()
    }

    #[test]
    fn logging_yields_while_edges_come_and_takes_over_when_they_stall() {
        assert!((0.03..0.06).contains(&logged_share(100)));
        assert!(logged_share(u32::MAX) > 0.99);
    }
}
