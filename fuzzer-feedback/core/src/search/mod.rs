//! Searches that choose their own inputs. They see a fuzzer only as a [`Runner`], so MemRezz's
//! engine and the plugin for AFL++ share them.

mod aim;
mod automata;
mod blind;
pub mod spelling;
mod strings;
#[cfg(test)]
mod tests;
pub mod text;
mod unread;

use crate::feature_set::Finds;
use crate::run::Run;
use crate::scheduler::{MILLISECOND, Terms};
use crate::strategy::Strategy;
use anyhow::Result;
use memrezz_abi::comparison::Comparison;
use memrezz_abi::distance::Distances;
use memrezz_abi::signal::Signals;

pub trait Search {
    /// For the names of the inputs that it finds, and for its figures.
    fn name(&self) -> &'static str;

    /// A step may change them.
    fn terms(&self) -> Terms;

    fn see_entry(&mut self, entry: usize, input: &[u8], finds: &Finds);

    /// Does one piece of work. Returns false if there was none.
    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool>;
}

/// The fuzzer keeps and reports what these runs find, as it does for its own mutants.
pub trait Runner {
    /// The following inputs are made from this entry. Returns its input, unless it has been removed.
    fn set_parent(&mut self, entry: usize) -> Option<Vec<u8>>;

    /// Whether one run of the parent costs as much as very many usual ones, where that is known.
    fn is_parent_slow(&self) -> bool {
        false
    }

    /// Like [`set_parent`](Self::set_parent), but passes over a slow entry too.
    fn set_quick_parent(&mut self, entry: usize) -> Option<Vec<u8>> {
        self.set_parent(entry).filter(|_| !self.is_parent_slow())
    }

    /// The run may take `patience` nanoseconds, if that is more than the parent's mutants get.
    fn inspect(&mut self, input: &[u8], flags: u32, patience: u64) -> Result<Outcome>;

    /// For inputs about as long as their parent.
    fn screen(&mut self, inputs: &[Vec<u8>]) -> Result<()>;

    /// For an input that has left an array in a structure, which only a deep check reports.
    fn check_bounds(&mut self, input: &[u8]) -> Result<()>;

    /// A word that the fuzzer had not learnt yet also starts the search's trial again.
    fn add_word(&mut self, word: &[u8]);

    /// What all the campaign's finds so far are worth.
    fn finds(&self) -> f64;

    /// The campaign's age, in nanoseconds.
    fn now(&self) -> u64;

    fn max_len(&self) -> usize;
}

pub enum Outcome {
    Finished(Observation),
    Crashed,
    /// It ran out of time or memory, or the campaign is over.
    CutShort,
}

pub struct Observation {
    pub run: Run,
    pub distances: Vec<Distances>,
    pub comparisons: Vec<Comparison>,
    pub cost: u64,
}

impl Outcome {
    fn finished(self) -> Option<Observation> {
        if let Self::Finished(observation) = self { Some(observation) } else { None }
    }
}

/// Such an input is kept only for an edge that was never taken. Its hit counts have wrapped, and it
/// would slow every mutant made from it.
pub fn is_pumped(input: &[u8], parent_len: usize) -> bool {
    input.len() > 2 * parent_len + 256
}

/// For a search that finds keywords, which come in bursts.
const fn keyword_terms(share: f64) -> Terms {
    Terms::by_results(share, 20 * MILLISECOND)
        .within(8.0)
        .for_surplus()
        .on_trial(0.05)
        .with_patience(100 * MILLISECOND)
}

/// Those that serve `strategy`. Only a target that `measures` shows distances, elements and strings.
pub fn all(strategy: &Strategy, measures: bool, seed: u64) -> Vec<Box<dyn Search>> {
    let [loads, stores] = [Signals::LOAD, Signals::STORE].map(|it| measures && strategy.uses(it));
    let mut searches: Vec<Box<dyn Search>> = vec![Box::new(blind::Blind::new(seed))];
    if loads {
        searches.push(Box::new(automata::Automata::new(seed)));
        searches.push(Box::new(strings::Strings::new(seed)));
    }
    if loads || stores {
        searches.push(Box::new(aim::Aim::new(loads, stores, seed)));
    }
    searches
}

pub const BLIND: &str = "blind";
pub const SPELLING: &str = "spelling";
pub const TABLES: &str = "tables";
pub const STRINGS: &str = "strings";
pub const AIMING: &str = "aiming";
