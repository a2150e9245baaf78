//! Shares the turns of memory entries between those that hold a record and the rest.
//!
//! AFL++ favours every marked input alike, so a flood of offsets would drown the few inputs that
//! are closing in on the end of an object.

/// The rest get this much time for each second that the holders of records get.
const REST_SHARE: f64 = 0.5;
/// In seconds. Neither side may save up more.
const MOST_LEAD: f64 = 0.25;

#[derive(Default)]
pub struct Rota {
    /// The time that the rest may still take.
    balance: f64,
}

impl Rota {
    pub fn allows_the_rest(&self) -> bool {
        self.balance > 0.0
    }

    pub fn note_turn(&mut self, took: f64, holds_record: bool) {
        let change = if holds_record { REST_SHARE * took } else { -took };
        self.balance = (self.balance + change).clamp(-MOST_LEAD, MOST_LEAD);
    }
}
