//! Puts the constant strings that a program loads where it was reading the input at the time.
//!
//! Parsers often match keywords in a loop of their own. Each letter takes the same edge there, and
//! each comparison shows one byte. The loads show the whole word.

use super::{Runner, STRINGS, Search, text};
use crate::feature_set::Finds;
use crate::scheduler::{MILLISECOND, Terms};
use anyhow::Result;
use fastrand::Rng;
use memrezz_abi::channel::flags::LOG_STRINGS;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const TERMS: Terms = Terms::by_results(0.02, 20 * MILLISECOND)
    .within(8.0)
    .for_surplus()
    .on_trial(0.05)
    .with_patience(100 * MILLISECOND);
/// A string is tried in this many entries, and then in ever fewer.
const FIRST_TRIES: f64 = 4.0;
/// An entry's tries may cost this much, and as much as this many runs that list its strings.
const ENTRY_COST: u64 = 30 * MILLISECOND;
const LISTINGS_PER_ENTRY: u64 = 16;
const MOST_MATCHES: usize = 256;
const MOST_PLACES: usize = 3;
/// With less in common, the data is in the input only by chance.
const LEAST_MATCH: usize = 3;

type Text = Box<[u8]>;

pub struct Strings {
    /// The shortest first, as its places are the least in doubt.
    unread: BinaryHeap<(Reverse<usize>, usize)>,
    /// For each string, by the last one before it that matched. That stands for the parser's state.
    tries: FxHashMap<(Text, Text), u32>,
    words: FxHashSet<Text>,
    rand: Rng,
}

impl Search for Strings {
    fn name(&self) -> &'static str {
        STRINGS
    }

    fn terms(&self) -> Terms {
        TERMS
    }

    fn see_entry(&mut self, entry: usize, input: &[u8], finds: &Finds) {
        if finds.first_edges > 0 {
            self.unread.push((Reverse(input.len()), entry));
        }
    }

    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool> {
        let Some((_, entry)) = self.unread.pop() else { return Ok(false) };
        let Some(input) = runner.set_parent(entry).filter(|_| !runner.is_parent_slow()) else {
            return Ok(true);
        };
        let Some(seen) = runner.inspect(&input, LOG_STRINGS, 0)?.finished() else {
            return Ok(true);
        };
        let deadline = runner.now() + ENTRY_COST + LISTINGS_PER_ENTRY * seen.cost;
        let (mut matched, mut chances) = (&[][..], FxHashMap::default());
        for (data, string) in seen.strings.iter().map(|pair| (pair.operand(0), pair.operand(1))) {
            if runner.now() > deadline {
                break;
            }
            let places = places(&input, data, &mut self.rand);
            if places.is_empty() {
                continue;
            } else if data.starts_with(string) {
                matched = string;
            } else if *chances
                .entry((matched, string))
                .or_insert_with(|| self.draw(matched, string))
            {
                let variants = places.into_iter().flat_map(|at| variants(&input, at, string));
                self.try_string(string, &variants.collect::<Vec<_>>(), runner)?;
            }
        }
        Ok(true)
    }
}

impl Strings {
    pub fn new(seed: u64) -> Self {
        let (unread, tries, words) = Default::default();
        Self { unread, tries, words, rand: Rng::with_seed(seed) }
    }

    /// Whether `string` gets another try.
    fn draw(&mut self, matched: &[u8], string: &[u8]) -> bool {
        let tries = self.tries.entry((matched.into(), string.into())).or_default();
        let has_chance = self.rand.f64() < (FIRST_TRIES / f64::from(*tries + 1)).powi(2);
        *tries += u32::from(has_chance);
        has_chance
    }

    fn try_string(
        &mut self,
        string: &[u8],
        variants: &[Vec<u8>],
        runner: &mut dyn Runner,
    ) -> Result<()> {
        let finds = runner.finds();
        runner.screen(variants)?;
        if runner.finds() > finds && self.words.insert(string.into()) {
            runner.add_word(string);
        }
        Ok(())
    }
}

/// Where the input has most of the start of `data`. That may be a copy of one token, with nothing
/// or something else behind it.
fn places(input: &[u8], data: &[u8], rand: &mut Rng) -> Vec<usize> {
    if data.is_empty() {
        return Vec::new();
    }
    let start = &data[..LEAST_MATCH.min(data.len())];
    let at_end = (1..start.len()).filter(|&len| input.ends_with(&start[..len]));
    let within = memchr::memmem::find_iter(input, start).take(MOST_MATCHES);
    let matches: Vec<_> = within.chain(at_end.map(|len| input.len() - len)).collect();
    let shared = |at: usize| input[at..].iter().zip(data).take_while(|(a, b)| a == b).count();
    let longest = matches.iter().copied().map(shared).max();
    rand.choose_multiple(matches.into_iter().filter(|&at| Some(shared(at)) == longest), MOST_PLACES)
}

/// In place of the word there, over the bytes there, before them, and as a word before them.
fn variants(input: &[u8], at: usize, string: &[u8]) -> Vec<Vec<u8>> {
    let word_len = input[at..].iter().take_while(|&&byte| text::is_letter(byte)).count();
    let with = |gap: &[u8], replaced: usize| {
        [&input[..at], string, gap, &input[input.len().min(at + replaced)..]].concat()
    };
    vec![with(b"", word_len), with(b"", string.len()), with(b"", 0), with(b" ", 0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_placed_where_most_of_it_stands() {
        let places = |data: &[u8]| places(b"name=a name=b c", data, &mut Rng::with_seed(1));
        assert_eq!(places(b"name=b and more"), [7]);
        assert_eq!(places(b"name"), [0, 7]);
        assert_eq!(places(b"c and what lay behind the input"), [14]);
        assert!(places(b"nap").is_empty() && places(b"").is_empty());
    }
}
