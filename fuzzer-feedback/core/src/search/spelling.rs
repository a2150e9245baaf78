//! Spells out the words that a target compares letter by letter, as in `p[0] == 'I' && p[1] == 'D'`.
//!
//! Each letter has an edge of its own, but its entry would wait for a turn behind all the others.

use super::unread::Unread;
use super::{Runner, SPELLING, Search, keyword_terms, text};
use crate::feature_set::Finds;
use crate::scheduler::Terms;
use anyhow::Result;
use fastrand::Rng;
use memrezz_abi::channel::flags::LOG_COMPARISONS;
use memrezz_abi::comparison::shape::{HAS_CONSTANT_RIGHT, IS_BYTES, IS_FLOAT, IS_ORDERED};
use memrezz_abi::comparison::{Comparison, MAX_OPERAND_BYTES};
use rustc_hash::{FxHashMap, FxHashSet};

const TERMS: Terms = keyword_terms(0.01);
/// In so many entries, a letter is tried that has begun no word.
const MOST_TRIES: u8 = 3;
const MOST_PLACES: usize = 6;
const SHORTEST_WORD: usize = 3;
/// Stands after the letters so far, and shows which test comes next. It is a letter, so that a
/// lexer ends no word there, and one that few keywords have.
const MARKER: u8 = b'Q';

/// A byte that has failed its comparison with a constant letter.
#[derive(Clone, Copy)]
struct Test {
    site: u32,
    have: u8,
    want: u8,
}

pub struct Spelling {
    unread: Unread,
    tries: FxHashMap<(u32, u8), u8>,
    rand: Rng,
}

impl Search for Spelling {
    fn name(&self) -> &'static str {
        SPELLING
    }

    fn terms(&self) -> Terms {
        TERMS
    }

    fn see_entry(&mut self, entry: usize, input: &[u8], finds: &Finds) {
        self.unread.add_if_first_edge(entry, input, finds);
    }

    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool> {
        let Some(entry) = self.unread.take() else { return Ok(false) };
        let Some(input) = runner.set_quick_parent(entry) else { return Ok(true) };
        let mut seen = FxHashSet::default();
        // The last failures are where the run got stuck.
        for test in failed_tests(&input, runner)?.into_iter().rev() {
            let tries = self.tries.entry((test.site, test.want)).or_default();
            if *tries < MOST_TRIES && seen.insert((test.site, test.want)) {
                *tries += 1;
                self.try_letter(test, &input, runner)?;
            }
        }
        Ok(true)
    }
}

impl Spelling {
    pub fn new(seed: u64) -> Self {
        let (unread, tries) = Default::default();
        Self { unread, tries, rand: Rng::with_seed(seed) }
    }

    fn try_letter(&mut self, first: Test, input: &[u8], runner: &mut dyn Runner) -> Result<()> {
        // The target may have put a NUL after the input.
        let places = (0..=input.len()).filter(|&at| first.has_read(*input.get(at).unwrap_or(&0)));
        for at in self.rand.choose_multiple(places, MOST_PLACES) {
            let tests = follow(first, input, at, runner)?;
            if tests.len() >= SHORTEST_WORD {
                self.tries.extend(tests.iter().map(|it| ((it.site, it.want), MOST_TRIES)));
                let word: Vec<u8> = tests.iter().map(|it| it.want).collect();
                runner.screen(&text::with_word(input, at, &word))?;
                runner.add_word(&word);
                break;
            }
        }
        Ok(())
    }
}

/// The tests that come one after another, while their letters are written over `input` from `at` on.
fn follow(first: Test, input: &[u8], at: usize, runner: &mut dyn Runner) -> Result<Vec<Test>> {
    let mut tests = vec![first];
    while tests.len() < MAX_OPERAND_BYTES && at + tests.len() < runner.max_len() {
        let letters: Vec<u8> = tests.iter().map(|it| it.want).chain([MARKER]).collect();
        let marked = text::overwritten(input, at, &letters, letters.len());
        let is_next =
            |it: &Test| it.has_read(MARKER) && tests.iter().all(|earlier| earlier.site != it.site);
        let Some(next) = failed_tests(&marked, runner)?.into_iter().find(is_next) else { break };
        tests.push(next);
    }
    Ok(tests)
}

fn failed_tests(input: &[u8], runner: &mut dyn Runner) -> Result<Vec<Test>> {
    let seen = runner.inspect(input, LOG_COMPARISONS, 0)?.finished();
    Ok(seen.iter().flat_map(|it| &it.comparisons).filter_map(Test::of).collect())
}

impl Test {
    fn of(comparison: &Comparison) -> Option<Self> {
        if !comparison.has(HAS_CONSTANT_RIGHT) || comparison.has(IS_BYTES | IS_FLOAT | IS_ORDERED) {
            return None;
        }
        let [have, want] = [0, 1].map(|side| u8::try_from(comparison.unsigned(side)).ok());
        Some(Self {
            site: comparison.site,
            have: have?,
            want: want.filter(u8::is_ascii_alphabetic)?,
        })
    }

    /// The target may have changed the byte's case.
    fn has_read(self, byte: u8) -> bool {
        byte.eq_ignore_ascii_case(&self.have)
    }
}
