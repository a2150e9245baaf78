//! Cuts inputs short and pumps them up, at random. It needs no feedback, so every strategy has it.

use super::{BLIND, Runner, Search};
use crate::feature_set::Finds;
use crate::scheduler::{MILLISECOND, Terms};
use anyhow::Result;
use fastrand::Rng;

const TERMS: Terms = Terms::by_results(0.03, 0);
const CUTS_PER_PUMP: usize = 16;
const LONGEST_SPAN: usize = 10;
/// A pumped span fills from 2 to the first power to 2 to the second, in bytes.
const PUMPED_BITS: (f64, f64) = (8.0, 17.0);
/// Many targets take quadratic time over a long input.
const PATIENCE: u64 = 30 * MILLISECOND;

pub struct Blind {
    entries: Vec<usize>,
    rand: Rng,
}

impl Blind {
    pub fn new(seed: u64) -> Self {
        Self { entries: Vec::new(), rand: Rng::with_seed(seed) }
    }

    fn pump(&mut self, input: &[u8], max_len: usize) -> Vec<u8> {
        let len = self.rand.usize(1..=input.len().min(LONGEST_SPAN));
        let at = self.rand.usize(..=input.len() - len);
        let (least, most) = PUMPED_BITS;
        let added = (least + self.rand.f64() * (most - least)).exp2() as usize;
        let copies = added.min(max_len.saturating_sub(input.len())) / len;
        [&input[..at], &input[at..at + len].repeat(copies), &input[at..]].concat()
    }
}

impl Search for Blind {
    fn name(&self) -> &'static str {
        BLIND
    }

    fn terms(&self) -> Terms {
        TERMS
    }

    fn see_entry(&mut self, entry: usize, _input: &[u8], finds: &Finds) {
        self.entries.extend((finds.first_edges > 0).then_some(entry));
    }

    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool> {
        let input = self.rand.choice(&self.entries).and_then(|&entry| runner.set_parent(entry));
        let Some(input) = input.filter(|input| !input.is_empty()) else { return Ok(false) };
        let lens = self.rand.choose_multiple(1..input.len(), CUTS_PER_PUMP);
        runner.screen(&lens.into_iter().map(|len| input[..len].to_vec()).collect::<Vec<_>>())?;
        runner.inspect(&self.pump(&input, runner.max_len()), 0, PATIENCE).and(Ok(true))
    }
}
