//! Walks the automata whose states show as elements of tables.
//!
//! A lexer or a parser reads from left to right. So the shortest start of an input that reaches a
//! new state, its *stem*, is one symbol away from each next state. Trying all symbols there takes a
//! hundred runs, where a random mutant hits the right place with the right byte once in thousands.

mod grafts;

use super::text::{self, PUNCTUATION};
use super::{Runner, Search, TABLES};
use crate::feature_set::Finds;
use crate::run::Run;
use crate::scheduler::{MILLISECOND, Terms};
use anyhow::Result;
use grafts::Grafts;
use memrezz_abi::channel::flags::{ELEMENTS, LIST_KNOWN};
use memrezz_abi::feature::Feature;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};

const TERMS: Terms = Terms::by_results(0.08, 50 * MILLISECOND)
    .within(8.0)
    .for_surplus()
    .with_patience(500 * MILLISECOND);
/// Many states lie between one keyword and the next, and bring no edge. Tables that are no lexer's
/// give a few words too.
const TRIAL_PER_WORD: f64 = 0.01;
const MOST_TRIAL: f64 = 0.3;
const MOST_STEMS_PER_ENTRY: usize = 32;
const LONGEST_STEM: usize = 1 << 12;
const MOST_SHORTENING_RUNS: usize = 48;
const LONGEST_WORD: usize = 32;
const MOST_WORDS: usize = 512;
/// A stem that has had all the words so far gets the new ones when there are this many times more.
const MORE_WORDS: f64 = 1.25;
/// What a new state is worth beside a new edge. Dull states lead to states too.
const STATE_WORTH: f64 = 0.05;

/// What is put after a stem.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Symbols {
    Bytes,
    /// After a space, which ends the stem's last token.
    Tokens,
}

struct Stem {
    entry: usize,
    bytes: Box<[u8]>,
    tried_words: usize,
}

/// The stems whose elements lie in one block. Generators number similar states together, so
/// thousands of dull ones share a few leads.
#[derive(Default)]
struct Lead {
    stems: VecDeque<Stem>,
    steps: f64,
    finds: f64,
}

struct Arrival {
    entry: usize,
    input: Box<[u8]>,
    elements: Vec<Feature>,
}

pub struct Automata {
    grafts: Grafts,
    arrivals: VecDeque<Arrival>,
    leads: BTreeMap<(Symbols, usize), Lead>,
    /// Stems that have had all the words, with their blocks.
    resting: Vec<(usize, Stem)>,
    words_at_waking: usize,
    /// The last step's lead. The states that it found arrive after it.
    last_lead: Option<(Symbols, usize)>,
    words: Vec<Box<[u8]>>,
    /// Those that the last byte of a word has led to.
    word_edges: FxHashSet<u32>,
}

impl Search for Automata {
    fn name(&self) -> &'static str {
        TABLES
    }

    fn terms(&self) -> Terms {
        TERMS.on_trial(MOST_TRIAL.min(TRIAL_PER_WORD * self.words.len() as f64))
    }

    fn see_entry(&mut self, entry: usize, input: &[u8], finds: &Finds) {
        let elements: Vec<_> = finds.features.iter().copied().filter(Feature::is_inline).collect();
        // Code that a phrase has reached often does more with other phrases.
        if finds.first_edges > 0 && self.grafts.has_samples() {
            self.grafts.offer(entry, input);
        }
        if !elements.is_empty() {
            let input = input[..input.len().min(LONGEST_STEM)].into();
            self.arrivals.push_back(Arrival { entry, input, elements });
        }
    }

    fn step(&mut self, runner: &mut dyn Runner) -> Result<bool> {
        if let Some(lead) = self.last_lead.take().and_then(|key| self.leads.get_mut(&key)) {
            lead.finds += STATE_WORTH * self.arrivals.len() as f64;
        }
        if let Some(arrival) = self.arrivals.pop_front() {
            return self.add_stems(arrival, runner).and(Ok(true));
        }
        if self.words.len() as f64 > MORE_WORDS * self.words_at_waking as f64 {
            self.words_at_waking = self.words.len();
            for (block, stem) in self.resting.drain(..) {
                self.leads.entry((Symbols::Tokens, block)).or_default().stems.push_back(stem);
            }
        }
        let promise = |lead: &Lead| (lead.finds + 1.0) / (lead.steps + 1.0);
        let waiting = self.leads.iter_mut().filter(|(_, lead)| !lead.stems.is_empty());
        let Some((&key, lead)) = waiting.max_by(|a, b| promise(a.1).total_cmp(&promise(b.1)))
        else {
            // Grafts come last, since their many new hit counts would win them the walk's time.
            let Some((entry, grafts)) = self.grafts.next_round() else { return Ok(false) };
            runner.set_parent(entry);
            return runner.screen(&grafts).and(Ok(true));
        };
        let Some(mut stem) = lead.stems.pop_front() else { return Ok(false) };
        let finds = runner.finds();
        runner.set_parent(stem.entry);
        runner.screen(&extensions(&stem, key.0, &self.words))?;
        (lead.steps, lead.finds) = (lead.steps + 1.0, lead.finds + runner.finds() - finds);
        self.last_lead = Some(key);
        if key.0 == Symbols::Tokens {
            stem.tried_words = self.words.len().max(1);
            self.resting.push((key.1, stem));
        }
        Ok(true)
    }
}

fn extensions(stem: &Stem, symbols: Symbols, words: &[Box<[u8]>]) -> Vec<Vec<u8>> {
    let with = |parts: &[&[u8]]| [&*stem.bytes, &parts.concat()].concat();
    match symbols {
        Symbols::Bytes if text::is_text(&stem.bytes) => {
            (b' '..=b'~').chain(*b"\t\n\x80").map(|byte| with(&[&[byte]])).collect()
        }
        Symbols::Bytes => (0..=u8::MAX).map(|byte| with(&[&[byte]])).collect(),
        Symbols::Tokens => {
            let common = PUNCTUATION.chunks(1).chain([&b"a"[..], b"A", b"1", b"\"a\""]);
            let common = common.filter(|_| stem.tried_words == 0);
            let words = words.iter().skip(stem.tried_words).map(|word| &**word);
            common.chain(words).map(|token| with(&[b" ", token])).collect()
        }
    }
}

fn run(input: &[u8], runner: &mut dyn Runner) -> Result<Run> {
    let outcome = runner.inspect(input, ELEMENTS | LIST_KNOWN, 0)?;
    Ok(outcome.finished().map(|it| it.run).unwrap_or_default())
}

impl Automata {
    pub fn new(seed: u64) -> Self {
        let (arrivals, leads, resting, words_at_waking, last_lead, words, word_edges) =
            Default::default();
        let grafts = Grafts::new(seed);
        Self { grafts, arrivals, leads, resting, words_at_waking, last_lead, words, word_edges }
    }

    /// Halves the input again and again, for each length at which a new element first shows.
    fn add_stems(&mut self, arrival: Arrival, runner: &mut dyn Runner) -> Result<()> {
        let Arrival { entry, input, elements } = arrival;
        runner.set_parent(entry);
        let (mut pending, mut count) = (vec![(0, input.len(), elements)], 0);
        while let Some((low, high, elements)) =
            pending.pop().filter(|_| count < MOST_STEMS_PER_ENTRY)
        {
            if high > low + 1 {
                // Most inputs are a stem and one symbol.
                let middle =
                    if high == input.len() && low == 0 { high - 1 } else { low.midpoint(high) };
                let shown = run(&input[..middle], runner)?;
                let (early, late): (Vec<_>, _) = elements.iter().partition(|it| shown.shows(it));
                let halves = [(middle, high, late), (low, middle, early)];
                pending.extend(halves.into_iter().filter(|half| !half.2.is_empty()));
                continue;
            }
            count += 1;
            let bytes = shorten(&input[..high], &elements, runner)?;
            self.learn_word(&bytes, runner)?;
            self.grafts.offer(entry, &bytes);
            let is_text = text::is_text(&bytes);
            for symbols in [Symbols::Bytes].into_iter().chain(is_text.then_some(Symbols::Tokens)) {
                let stem = Stem { entry, bytes: bytes[..].into(), tried_words: 0 };
                self.leads.entry((symbols, elements[0].site())).or_default().stems.push_back(stem);
            }
        }
        Ok(())
    }

    /// A stem ends in a keyword if its last byte leads to code that no other word does.
    fn learn_word(&mut self, stem: &[u8], runner: &mut dyn Runner) -> Result<()> {
        let word = last_word(stem);
        let is_known = self.words.iter().any(|known| **known == *word);
        if is_known || !(2..=LONGEST_WORD).contains(&word.len()) || self.words.len() >= MOST_WORDS {
            return Ok(());
        }
        let (whole, cut) = (run(stem, runner)?, run(&stem[..stem.len() - 1], runner)?);
        let known = self.word_edges.len();
        self.word_edges
            .extend(whole.hits.iter().map(|it| it.edge).filter(|&it| cut.bucket_of(it) == 0));
        if self.word_edges.len() > known {
            self.words.push(word.into());
            runner.add_word(word);
        }
        Ok(())
    }
}

/// Such as `else`, `icmp-echo`, `@text` or `<<=`.
fn last_word(stem: &[u8]) -> &[u8] {
    let ends_in_letter = stem.last().is_some_and(|&last| text::is_letter(last));
    let belongs = |&&byte: &&u8| match ends_in_letter {
        true => byte.is_ascii_alphanumeric() || b"_-@$#%".contains(&byte),
        false => byte.is_ascii_punctuation(),
    };
    &stem[stem.len() - stem.iter().rev().take_while(belongs).count()..]
}

/// Whatever comes before the state was reached would be in all that is made from the stem.
fn shorten(stem: &[u8], elements: &[Feature], runner: &mut dyn Runner) -> Result<Vec<u8>> {
    let (mut stem, mut runs) = (stem.to_vec(), 0);
    let mut block = stem.len().next_power_of_two() / 2;
    while block > 0 && runs + stem.len() / block <= MOST_SHORTENING_RUNS {
        let mut at = 0;
        while at + block < stem.len() {
            let shorter = [&stem[..at], &stem[at + block..]].concat();
            let shown = run(&shorter, runner)?;
            if elements.iter().all(|it| shown.shows(it)) {
                stem = shorter
            } else {
                at += block
            }
            runs += 1;
        }
        block /= 2;
    }
    Ok(stem)
}
