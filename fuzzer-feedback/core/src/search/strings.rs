//! Puts the constant strings that a program loads where it was reading the input at the time.
//!
//! Parsers often match keywords in a loop of their own. Each letter takes the same edge there, and
//! each comparison shows one byte. The loads show the whole word.

use super::unread::Unread;
use super::{Runner, STRINGS, Search, keyword_terms, text};
use crate::feature_set::Finds;
use crate::scheduler::{MILLISECOND, Terms};
use anyhow::Result;
use fastrand::Rng;
use memrezz_abi::channel::flags::LOG_STRINGS;
use rustc_hash::FxHashMap;

const TERMS: Terms = keyword_terms(0.02);
/// A string is tried in this many entries, and then in ever fewer.
const FIRST_TRIES: f64 = 4.0;
/// The same for a name, between each two bytes that stand around a word.
const FIRST_NAME_TRIES: f64 = 2.0;
/// An entry's tries may cost this much, and as much as this many runs that list its strings.
const ENTRY_COST: u64 = 30 * MILLISECOND;
const LISTINGS_PER_ENTRY: u64 = 16;
const MOST_MATCHES: usize = 256;
const MOST_PLACES: usize = 3;
const MOST_WORDS: usize = 32;
/// With less in common, the data is in the input only by chance.
const LEAST_MATCH: usize = 3;

type Text = Box<[u8]>;

pub struct Strings {
    unread: Unread,
    /// For each string, by what stands for the parser's state: the last string before it that
    /// matched, or the bytes around the word that it replaces.
    tries: FxHashMap<(Text, Text), u32>,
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
        self.unread.add_if_first_edge(entry, input, finds);
    }

    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool> {
        let Some(entry) = self.unread.take() else { return Ok(false) };
        let Some(input) = runner.set_quick_parent(entry) else { return Ok(true) };
        let Some(seen) = runner.inspect(&input, LOG_STRINGS, 0)?.finished() else {
            return Ok(true);
        };
        let deadline = runner.now() + ENTRY_COST + LISTINGS_PER_ENTRY * seen.cost;
        let (mut matched, mut chances, mut names) = (&[][..], FxHashMap::default(), Vec::new());
        for (data, string) in seen.comparisons.iter().map(|pair| (pair.operand(0), pair.operand(1)))
        {
            if runner.now() > deadline {
                break;
            }
            let places = places(&input, data, &mut self.rand);
            if places.is_empty() {
                names.push(string);
            } else if data.starts_with(string) {
                matched = string;
            } else if *chances
                .entry((matched, string))
                .or_insert_with(|| self.draw(matched, string, FIRST_TRIES))
            {
                let variants =
                    places.into_iter().flat_map(|at| text::with_word(&input, at, string));
                try_string(string, &variants.collect::<Vec<_>>(), runner)?;
            }
        }
        names.retain(|name| name.iter().copied().all(text::is_letter));
        self.try_names(names, &input, deadline, runner).and(Ok(true))
    }
}

impl Strings {
    pub fn new(seed: u64) -> Self {
        let (unread, tries) = Default::default();
        Self { unread, tries, rand: Rng::with_seed(seed) }
    }

    /// Whether `string` gets another try.
    fn draw(&mut self, context: &[u8], string: &[u8], first_tries: f64) -> bool {
        let tries = self.tries.entry((context.into(), string.into())).or_default();
        let has_chance = self.rand.f64() < (first_tries / f64::from(*tries + 1)).powi(2);
        *tries += u32::from(has_chance);
        has_chance
    }

    /// A program that puts its names in a hash table reads them far from the input, and later
    /// compares only addresses. So any word may be the place.
    fn try_names(
        &mut self,
        mut names: Vec<&[u8]>,
        input: &[u8],
        deadline: u64,
        runner: &mut dyn Runner,
    ) -> Result<()> {
        if names.is_empty() || !text::is_text(input) {
            return Ok(());
        }
        let mut words = text::tokens(input);
        words.retain(|word| text::is_letter(input[word.start]));
        names.sort_unstable();
        names.dedup();
        self.rand.shuffle(&mut names);
        for name in names {
            if runner.now() > deadline {
                break;
            }
            let mut variants = Vec::new();
            for word in self.rand.choose_multiple(words.iter(), MOST_WORDS) {
                let around = [input[..word.start].last(), input.get(word.end)];
                if self.draw(&around.map(|byte| *byte.unwrap_or(&0)), name, FIRST_NAME_TRIES) {
                    variants.push(text::overwritten(input, word.start, name, word.len()));
                }
            }
            try_string(name, &variants, runner)?;
        }
        Ok(())
    }
}

fn try_string(string: &[u8], variants: &[Vec<u8>], runner: &mut dyn Runner) -> Result<()> {
    let finds = runner.finds();
    runner.screen(variants)?;
    if runner.finds() > finds {
        runner.add_word(string);
    }
    Ok(())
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
