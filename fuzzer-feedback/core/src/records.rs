//! Which input holds each record.

use memrezz_abi::domain::Domain;
use memrezz_abi::feature::Feature;
use std::collections::HashMap;

#[derive(Default)]
pub struct Records {
    holders: HashMap<(usize, Domain), usize>,
    /// How many records each input holds, if any.
    held: HashMap<usize, usize>,
}

impl Records {
    /// Gives `record` to `input`. Returns the last holder if that leaves it with none.
    pub fn award(&mut self, record: &Feature, input: usize) -> Option<usize> {
        *self.held.entry(input).or_default() += 1;
        let loser = self.holders.insert((record.site(), record.domain()), input)?;
        let held = self.held.get_mut(&loser)?;
        *held -= 1;
        (*held == 0).then(|| self.held.remove(&loser)).map(|_| loser)
    }

    pub fn len(&self) -> usize {
        self.holders.len()
    }
}
