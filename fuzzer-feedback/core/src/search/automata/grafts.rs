//! Grafts parts of stems onto each other.
//!
//! A parser comes back to known states wherever a phrase may stand, so no new element leads to a
//! known phrase in a new place. Stems are the shortest samples of all the phrases.

use crate::search::text;
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

const LONGEST_SAMPLE: usize = 128;
const GRAFTS_PER_ROUND: usize = 128;
/// For each sample. So the work comes to an end where it brings no new ones.
const ROUNDS: usize = 8;
/// Of the grafts: those that go on from the stock's end, those that drop the rest of it, and those
/// with a second scion.
const EXTENDING: f64 = 0.33;
const CUTTING: f64 = 0.25;
const DOUBLE: f64 = 0.25;

struct Sample {
    entry: usize,
    bytes: Box<[u8]>,
    /// Where it may be cut: at 0, and after each token but spaces.
    joints: Vec<usize>,
}

impl Sample {
    fn last_joint(&self) -> usize {
        self.joints.len() - 1
    }

    fn between(&self, from: usize, to: usize) -> &[u8] {
        &self.bytes[self.joints[from]..self.joints[to]]
    }

    /// Empty at the start.
    fn token_before(&self, joint: usize) -> &[u8] {
        self.between(joint.saturating_sub(1), joint).trim_ascii()
    }
}

pub struct Grafts {
    samples: Vec<Sample>,
    known: FxHashSet<Box<[u8]>>,
    /// The samples that wait to be grafted onto, with the rounds that each has had.
    stocks: VecDeque<(usize, usize)>,
    /// For each token, the samples that go on after it, and at which joint.
    sequels: FxHashMap<Box<[u8]>, Vec<(usize, usize)>>,
    rand: Rng,
}

impl Grafts {
    pub fn new(seed: u64) -> Self {
        let (samples, known, stocks, sequels) = Default::default();
        Self { samples, known, stocks, sequels, rand: Rng::with_seed(seed) }
    }

    pub fn has_samples(&self) -> bool {
        !self.samples.is_empty()
    }

    /// Takes `bytes` as a sample, if it is a short text.
    pub fn offer(&mut self, entry: usize, bytes: &[u8]) {
        if bytes.len() > LONGEST_SAMPLE || !text::is_text(bytes) {
            return;
        }
        let tokens = text::tokens(bytes).into_iter();
        let ends = tokens.filter(|it| !bytes[it.start].is_ascii_whitespace()).map(|it| it.end);
        let sample =
            Sample { entry, bytes: bytes.into(), joints: [0].into_iter().chain(ends).collect() };
        // A single token is mostly the start of a word, of which a lexer has thousands.
        if sample.last_joint() < 2 || !self.known.insert(bytes.into()) {
            return;
        }
        let number = self.samples.len();
        for joint in 0..sample.last_joint() {
            self.sequels
                .entry(sample.token_before(joint).into())
                .or_default()
                .push((number, joint));
        }
        self.samples.push(sample);
        self.stocks.push_front((number, 0));
    }

    /// Grafts onto one sample, and the entry that it comes from.
    pub fn next_round(&mut self) -> Option<(usize, Vec<Vec<u8>>)> {
        let (stock, rounds) = self.stocks.pop_front()?;
        self.stocks.extend((rounds + 1 < ROUNDS).then_some((stock, rounds + 1)));
        let grafts = (0..GRAFTS_PER_ROUND).map(|_| self.graft(stock)).collect();
        Some((self.samples[stock].entry, grafts))
    }

    /// Replaces a few of the stock's tokens, or none, with a scion from another sample.
    fn graft(&mut self, stock: usize) -> Vec<u8> {
        let Self { samples, sequels, rand, .. } = self;
        let (stock, last) = (&samples[stock], samples[stock].last_joint());
        let start = if rand.f64() < EXTENDING { last } else { rand.usize(..=last) };
        let most_replaced = 2 << rand.u8(..3);
        let end = if rand.f64() < CUTTING { last } else { start + rand.usize(..most_replaced) };
        let (mut graft, mut token) = (stock.between(0, start).to_vec(), stock.token_before(start));
        for _ in 0..1 + usize::from(rand.f64() < DOUBLE) {
            // What can start an input can mostly stand in other places too.
            let fitting = sequels.get(token).filter(|_| rand.bool()).unwrap_or(&sequels[&b""[..]]);
            let (donor, from) = fitting[rand.usize(..fitting.len())];
            let (donor, most) = (&samples[donor], samples[donor].last_joint());
            let to = if rand.bool() { most } else { rand.usize(from + 1..=most) };
            append(&mut graft, donor.between(from, to));
            token = donor.token_before(to);
        }
        append(&mut graft, &stock.bytes[stock.joints[end.min(last)]..]);
        graft
    }
}

/// Keeps two words apart.
fn append(text: &mut Vec<u8>, part: &[u8]) {
    if [text.last(), part.first()].iter().all(|it| it.is_some_and(|&it| text::is_letter(it))) {
        text.push(b' ');
    }
    text.extend(part);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_grafts(samples: &[&str]) -> Vec<String> {
        let mut grafts = Grafts::new(1);
        samples.iter().for_each(|it| grafts.offer(0, it.as_bytes()));
        let rounds = std::iter::from_fn(|| grafts.next_round());
        rounds.flat_map(|it| it.1).map(|it| String::from_utf8(it).unwrap()).collect()
    }

    #[test]
    fn a_stem_gets_the_end_of_another_and_a_phrase_gets_a_new_place() {
        let grafts = all_grafts(&["if a then b else c end", "if a then b elif c then", "[1,2]"]);
        for wanted in ["if a then b elif c then b else c end", "if[1,2] then b else c end"] {
            assert!(grafts.iter().any(|it| it == wanted), "{wanted}");
        }
        assert!(!grafts.iter().any(|it| it.contains("endif") || it.contains("thenif")));
    }

    #[test]
    fn each_short_text_of_several_tokens_gets_its_rounds_once() {
        let long = "a ".repeat(LONGEST_SAMPLE);
        let grafts = all_grafts(&["", " ", "word ", &long, "\0\0\0", "a+b", "a+b"]);
        assert_eq!(grafts.len(), ROUNDS * GRAFTS_PER_ROUND);
    }
}
