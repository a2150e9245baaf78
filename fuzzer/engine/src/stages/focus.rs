//! Mutates the parts of an entry that its rarest loads read.
//!
//! Havoc spreads its changes over the whole input, most of which well-tried code reads, or none.
//! A load's distances to the two ends of the input show which bytes are its own.

use super::screen::screen_mutants;
use crate::corpus::Picker;
use crate::evaluator::Evaluator;
use crate::mutate::{Havoc, Material};
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use libafl::inputs::BytesInput;
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_abi::channel::flags::LOG_DISTANCES;
use memrezz_abi::distance::Distances;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use memrezz_output::signals::FOCUS;
use rustc_hash::FxHashMap;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

const TERMS: Terms = Terms::by_results(0.2, 20 * MILLISECOND)
    .within(16.0)
    .for_surplus()
    .with_patience(100 * MILLISECOND);
/// Havoc hits each byte of a shorter input often enough.
const SHORTEST_INPUT: usize = 32;
/// A site gets this many turns, and then an ever smaller part of those that it could.
const FIRST_TURNS: f64 = 20.0;
/// A site that has had half the turns of another gets eight times the mutants.
const RARITY_POWER: i32 = 3;
/// Measuring is slow. After about this many inputs without a window, it is done ever less often.
const FIRST_INPUTS: f64 = 4.0;
const MOST_WINDOWS: usize = 64;
/// How many bytes after a window change with it. Half as many before it do too.
const MARGINS: [usize; 5] = [0, 0, 1, 4, 8];
const MOST_GROWTH: usize = 16;
/// Of the mutants, those whose later bytes move with the window's end. That breaks offsets.
const SHIFTING: f64 = 0.2;

/// From the first to the last byte of the input that one site has read.
struct Window {
    site: u32,
    bytes: Range<usize>,
}

pub struct Focus {
    havoc: Havoc,
    /// By a hash of the input, since trimming changes an entry's.
    windows: FxHashMap<u64, Box<[Window]>>,
    inputs_with_windows: usize,
    /// For each site, the turns that inputs with a window of it have had here.
    turns: FxHashMap<u32, u32>,
}

impl Stage for Focus {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn signal(&self) -> Option<&'static str> {
        Some(FOCUS)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let (corpus, parent) = (&evaluator.state.corpus, &turn.parent[..]);
        if parent.len() < SHORTEST_INPUT
            || !corpus.is_favoured(turn.id)
            || corpus.is_slow(turn.cost)
        {
            return Ok(());
        }
        let key = xxh3_64(parent);
        if !self.windows.contains_key(&key) && evaluator.state.rand.coinflip(self.hope()) {
            self.measure(key, turn, evaluator)?;
        }
        let Some(windows) = self.windows.get(&key) else { return Ok(()) };
        let rarity = |it: &Window| 1.0 / f64::from(1 + self.turns.get(&it.site).unwrap_or(&0));
        let rarest = windows.iter().map(rarity).fold(0.0, f64::max);
        if evaluator.state.rand.next_float() >= FIRST_TURNS * rarest {
            return Ok(());
        }
        let picker: Picker =
            windows.iter().map(|it| (rarity(it) / rarest).powi(RARITY_POWER)).collect();
        windows.iter().for_each(|it| *self.turns.entry(it.site).or_default() += 1);
        screen_mutants(turn, FOCUS, evaluator, |State { corpus, dictionary, rand, .. }| {
            let Some(picked) = picker.pick(rand) else { return Ok(None) };
            let bytes = widen(&windows[picked].bytes, parent.len(), rand);
            let mut part = BytesInput::from(&parent[bytes.clone()]);
            let donor = corpus.donor(rand, turn.memory_share);
            let material = Material { donor, dictionary, max_len: 2 * bytes.len() + MOST_GROWTH };
            self.havoc.mutate(rand, &mut part, &material)?;
            let overwritten = parent.len().min(bytes.start + part.as_ref().len());
            let rest = if rand.coinflip(SHIFTING) { bytes.end } else { overwritten };
            Ok(Some([&parent[..bytes.start], part.as_ref(), &parent[rest..]].concat()))
        })
    }
}

impl Focus {
    pub fn new() -> Self {
        let (windows, inputs_with_windows, turns) = Default::default();
        Self { havoc: Havoc::new(), windows, inputs_with_windows, turns }
    }

    /// That another input has a window.
    fn hope(&self) -> f64 {
        (self.inputs_with_windows as f64 + FIRST_INPUTS)
            / (self.windows.len() as f64 + FIRST_INPUTS)
    }

    fn measure(&mut self, key: u64, turn: &Turn, evaluator: &mut Evaluator) -> Result<()> {
        let has_finished = turn.probe(&turn.parent, LOG_DISTANCES, FOCUS, evaluator)?;
        let listed = evaluator.meter.executor.batch().channel.distances.as_slice();
        let listed = listed.iter().filter(|_| has_finished);
        let mut windows: Vec<_> = listed.filter_map(|it| window(it, turn.parent.len())).collect();
        windows.sort_by_key(|it| self.turns.get(&it.site));
        windows.truncate(MOST_WINDOWS);
        self.inputs_with_windows += usize::from(!windows.is_empty());
        self.windows.insert(key, windows.into());
        Ok(())
    }
}

/// An object as long as the input, or longer by a closing NUL, is taken for it or for a copy.
/// A site that reads most of it has no window.
fn window(access: &Distances, len: usize) -> Option<Window> {
    let size = usize::try_from(access.size).ok().filter(|it| (len..=len + 1).contains(it))?;
    let end = size.checked_sub(access.to_end.try_into().ok()?)?.min(len);
    let bytes = usize::try_from(access.to_start).ok()?..end;
    let is_narrow = (1..=len / 2).contains(&bytes.len());
    (access.place.is_read() && is_narrow).then_some(Window { site: access.place.site, bytes })
}

fn widen(bytes: &Range<usize>, len: usize, rand: &mut StdRand) -> Range<usize> {
    let margin = MARGINS[rand.below_or_zero(MARGINS.len())];
    bytes.start.saturating_sub(margin / 2)..len.min(bytes.end + margin)
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::distance::{FAR, Place, kind};

    #[test]
    fn only_a_narrow_read_of_the_input_or_its_copy_is_a_window() {
        let bytes = |kind, size, to_start, to_end| {
            let place = Place { site: 7, context: 0, kind };
            window(&Distances { place, size, to_start, to_end }, 100).map(|it| it.bytes)
        };
        assert_eq!(bytes(kind::LOAD, 100, 10, 86), Some(10..14));
        assert_eq!(bytes(kind::COMPARISON, 101, 90, 0), Some(90..100));
        assert_eq!(bytes(kind::LOAD, 101, 100, 0), None);
        assert_eq!(bytes(kind::STORE, 100, 10, 86), None);
        assert_eq!(bytes(kind::LOAD, 102, 10, 88), None);
        assert_eq!(bytes(kind::LOAD, 100, 10, 39), None);
        assert_eq!(bytes(kind::LOAD, 100, 98, -2), None);
        assert_eq!(bytes(kind::LOAD, 100, FAR, FAR), None);
    }
}
