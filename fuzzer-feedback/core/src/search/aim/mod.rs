//! Aiming: computes the input that takes an access past its limit.
//!
//! A *session* makes small changes to one entry, and sees which distances each moves. From the
//! slope it works out the amount that would pass the limit, and runs that *shot*. A shot that fails
//! has met a guard, so the session finds where the guard stands, and makes a second change there.

mod at_guard;
mod chain;
mod change;
mod gauge;
mod lead;
mod order;
mod recursion;
mod session;
mod shots;
mod tries;
mod values;

use super::{AIMING, Runner, Search};
use crate::feature_set::Finds;
use crate::scheduler::{MILLISECOND, Terms};
use anyhow::Result;
use fastrand::Rng;
use order::Order;
use session::Session;
use shots::Shooter;
use tries::Tries;

const TERMS: Terms = Terms::by_results(0.005, 20 * MILLISECOND)
    .within(16.0)
    .for_surplus()
    .with_patience(700 * MILLISECOND)
    .fading();
const TRIAL: f64 = 0.05;
/// For a program that recurses, or that copies a name to a buffer of a fixed size. Havoc
/// hardly makes inputs long enough for those.
const LONG_TRIAL: f64 = 0.2;
/// The first session waits for this much reading, so that it has entries to choose from.
const FIRST_READING: i64 = 10 * MILLISECOND as i64;
/// While entries wait to be read, sessions may cost this many times as much as reading does.
const SESSIONS_PER_READING: i64 = 3;

pub struct Aim {
    order: Order,
    tries: Tries,
    /// What reading new entries has cost beyond its due.
    reading_lead: i64,
    rand: Rng,
}

impl Aim {
    pub fn new(loads: bool, stores: bool, seed: u64) -> Self {
        let (order, tries) = (Order::default(), Tries::new(loads, stores));
        Self { order, tries, reading_lead: -FIRST_READING, rand: Rng::with_seed(seed) }
    }
}

impl Search for Aim {
    fn name(&self) -> &'static str {
        AIMING
    }

    fn terms(&self) -> Terms {
        TERMS.on_trial(if self.tries.needs_long_inputs { LONG_TRIAL } else { TRIAL })
    }

    fn see_entry(&mut self, entry: usize, input: &[u8], finds: &Finds) {
        if finds.first_edges > 0 {
            self.order.add_unread(entry, input.len(), &finds.features);
        }
    }

    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool> {
        let may_aim = self.reading_lead > 0 || !self.order.has_unread();
        let picked = may_aim.then(|| self.order.pick()).flatten();
        let Some(entry) = picked.or_else(|| self.order.next_unread()) else { return Ok(false) };
        let Some(input) = runner.set_quick_parent(entry) else { return Ok(true) };
        let mut shooter = Shooter::new(&input, runner);
        let Ok(base) = shooter.measure(&[])? else { return Ok(true) };
        self.tries.needs_long_inputs |= base.recursions().next().is_some();
        if picked.is_none() {
            self.reading_lead += base.cost as i64;
            self.order.add(entry, input.len(), &base);
            return Ok(true);
        }
        self.order.note_session(&base);
        Session { shooter: &mut shooter, tries: &mut self.tries, rand: &mut self.rand }
            .run(&base)?;
        self.reading_lead = self.reading_lead.min(0) - shooter.cost() as i64 / SESSIONS_PER_READING;
        Ok(true)
    }
}
