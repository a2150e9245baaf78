//! Which input holds each site's closest approach.

use memrezz_abi::feature::{Feature, Kind};
use std::collections::HashMap;

#[derive(Default)]
pub struct Records {
    holders: HashMap<(usize, Kind), usize>,
    /// For the inputs that were kept for records alone: how many they still hold.
    replaceable: HashMap<usize, usize>,
}

impl Records {
    /// Gives `record` to `input`. Returns the last holder if that leaves it with no purpose.
    pub fn award(&mut self, record: &Feature, input: usize) -> Option<usize> {
        let loser = self.holders.insert((record.site(), record.kind()), input)?;
        let held = self.replaceable.get_mut(&loser)?;
        *held -= 1;
        (*held == 0).then(|| self.replaceable.remove(&loser)).map(|_| loser)
    }

    pub fn mark_replaceable(&mut self, input: usize, held: usize) {
        self.replaceable.insert(input, held);
    }

    pub fn len(&self) -> usize {
        self.holders.len()
    }
}
