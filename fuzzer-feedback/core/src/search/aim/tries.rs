//! Gives up on the sites that prove to be guarded.

use super::change::Manner;
use super::gauge::{Gauge, Limit};
use crate::scheduler::MILLISECOND;
use fastrand::Rng;
use rustc_hash::FxHashMap;

/// Another path to a site may lack the guard, so the chance of a try falls before it ends.
const MOST_FAILURES: f64 = 12.0;

/// What a try counts for, by how sure its failure makes the next.
pub const CHEAP_TRY: f64 = 0.25;
pub const SHOT_TRY: f64 = 1.0;
pub const PURSUIT_TRY: f64 = 2.0;
pub const HIT: f64 = 6.0;

/// Kinds of try that can be dear. What makes one fail in a program mostly holds for all its sites.
#[derive(Clone, Copy)]
pub enum Venture {
    /// Copies of a span, until a size no longer fits its integer.
    Width,
    /// The search for the guard of a buffer that grows, which has one at every size.
    GrowingBuffer,
    /// A number taken for a count, with as much data as it asks for.
    Count,
}

impl Venture {
    /// It gets a quarter of its chances once it has cost this much.
    fn patience(self) -> u64 {
        match self {
            Self::Width | Self::GrowingBuffer => 300 * MILLISECOND,
            // Most numbers that move a write are no counts.
            Self::Count => 40 * MILLISECOND,
        }
    }
}

pub struct Tries {
    failures: FxHashMap<(Gauge, Manner), f64>,
    /// Of each venture.
    costs: [u64; 3],
    /// Whether any run has recursed, or any change has lengthened a field that is copied.
    pub needs_long_inputs: bool,
    loads: bool,
    stores: bool,
}

impl Tries {
    /// Those of a signal that the strategy leaves out get no try.
    pub fn new(loads: bool, stores: bool) -> Self {
        Self {
            failures: FxHashMap::default(),
            costs: [0; 3],
            needs_long_inputs: false,
            loads,
            stores,
        }
    }

    /// The chance of another try, or 0 once it has been given up.
    pub fn hope(&self, gauge: Gauge, manner: Manner) -> f64 {
        let is_load = gauge.place.is_read();
        let is_wanted =
            gauge.limit == Limit::Stack || if is_load { self.loads } else { self.stores };
        match self.failures.get(&(gauge, manner)).copied().unwrap_or(0.0) {
            failures if is_wanted && failures < MOST_FAILURES => (1.0 + failures).powi(-2),
            _ => 0.0,
        }
    }

    pub fn allows(&self, gauge: Gauge, manner: Manner, rand: &mut Rng) -> bool {
        rand.f64() < self.hope(gauge, manner)
    }

    /// `weight` is greater for a dearer try, and for one that says more about the next.
    pub fn note(&mut self, gauge: Gauge, manner: Manner, weight: f64) {
        *self.failures.entry((gauge, manner)).or_default() += weight;
    }

    pub fn affords(&self, venture: Venture, rand: &mut Rng) -> bool {
        let spent = self.costs[venture as usize] as f64 / venture.patience() as f64;
        rand.f64() < (1.0 + spent).powi(-2)
    }

    pub fn note_venture(&mut self, venture: Venture, cost: u64) {
        self.costs[venture as usize] += cost;
    }
}
