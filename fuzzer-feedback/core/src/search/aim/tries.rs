//! Gives up on the sites that prove to be guarded.

use super::change::Manner;
use super::gauge::{Gauge, Limit};
use fastrand::Rng;
use memrezz_abi::distance::kind;
use rustc_hash::FxHashMap;

/// Another path to a site may lack the guard, so the chance of a try falls before it ends.
const MOST_FAILURES: f64 = 12.0;

pub struct Tries {
    failures: FxHashMap<(Gauge, Manner), f64>,
    loads: bool,
    stores: bool,
}

impl Tries {
    /// Those of a signal that the strategy leaves out get no try.
    pub fn new(loads: bool, stores: bool) -> Self {
        Self { failures: FxHashMap::default(), loads, stores }
    }

    /// The chance of another try, or 0 once it has been given up.
    pub fn hope(&self, gauge: Gauge, manner: Manner) -> f64 {
        let is_load = gauge.place.kind == kind::LOAD;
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
}
