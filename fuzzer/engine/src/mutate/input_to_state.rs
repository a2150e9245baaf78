//! Input-to-state mutation, after Redqueen: where one operand of a comparison appears in the
//! input, put the other.

use super::edits::replace;
use libafl_bolts::rands::{Rand, StdRand};
use memchr::memmem;
use memrezz_abi::channel::Comparison;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A loop compares its counter again and again, and must not crowd out the rest.
const MAX_PER_SITE: usize = 256;
const MAX_EXAMINED: usize = 512;
/// Of the places where an operand appears, this many are looked for and this many tried.
const MAX_PLACES_FOUND: usize = 256;
const MAX_PLACES_TRIED: usize = 8;
/// An operand that has been tried in this many entries is tried in every second one.
const PATIENCE: f64 = 8.0;
/// How much of a try it counts for when neither operand appears in the input.
const UNMATCHED_TRY: f64 = 0.25;
const HISTORY_LEN: usize = 1 << 18;
/// A string operand may run on past the input's own bytes, so this much of it is enough.
const PREFIX_LEN: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patch {
    range: Range<usize>,
    bytes: Vec<u8>,
}

impl Patch {
    pub fn apply(&self, input: &mut Vec<u8>) {
        replace(input, self.range.clone(), &self.bytes);
    }
}

#[derive(Default)]
pub struct Plan {
    /// Those that match most bytes come first: they are least likely to match by chance.
    pub patches: Vec<Patch>,
    /// How many matches were passed over because an operand appears in too many places.
    pub passed_over: usize,
    /// Strings that the target compared a part of the input with.
    pub words: Vec<Vec<u8>>,
    operands: FxHashSet<usize>,
}

/// Remembers how often each operand has been tried, to spend the runs on new ones.
pub struct Planner {
    history: Vec<u8>,
}

impl Planner {
    pub fn new() -> Self {
        Self { history: vec![0; HISTORY_LEN] }
    }

    /// The patches that `comparisons`, logged from a run of `input`, suggest.
    pub fn plan(
        &self,
        input: &[u8],
        comparisons: &[Comparison],
        max_len: usize,
        rand: &mut StdRand,
    ) -> Plan {
        let mut finder =
            Finder { input, max_len, rand, found: Vec::new(), words: Vec::new(), passed_over: 0 };
        let (mut operands, mut examined) = (FxHashSet::default(), 0);
        for comparison in distinct(comparisons) {
            let keys = [0, 1].map(|side| history_key(comparison, side));
            let tries = f64::from(self.history[keys[0]].max(self.history[keys[1]]));
            if !finder.rand.coinflip(PATIENCE / (PATIENCE + tries)) {
                continue;
            }
            let earlier = finder.found.len();
            for side in [0, 1] {
                let (have, want) = (comparison.operand(side), comparison.operand(1 - side));
                if comparison.is_bytes != 0 {
                    finder.string(have, want)
                } else {
                    finder.integer(have, want)
                }
            }
            if finder.found.len() > earlier || finder.rand.coinflip(UNMATCHED_TRY) {
                operands.extend(keys);
            }
            examined += 1;
            if examined == MAX_EXAMINED {
                break;
            }
        }
        let Finder { mut found, words, passed_over, rand, .. } = finder;
        found.sort_by_cached_key(|(matched, _)| (std::cmp::Reverse(*matched.min(&4)), rand.next()));
        let mut seen = FxHashSet::default();
        let patches =
            found.into_iter().map(|(_, patch)| patch).filter(|patch| seen.insert(patch.clone()));
        Plan { patches: patches.collect(), passed_over, words, operands }
    }

    pub fn note_tried(&mut self, plan: &Plan) {
        for &key in &plan.operands {
            self.history[key] = self.history[key].saturating_add(1);
        }
    }
}

fn history_key(comparison: &Comparison, side: usize) -> usize {
    xxh3_64_with_seed(comparison.operand(side), comparison.site.into()) as usize % HISTORY_LEN
}

/// The last comparisons come first: they are where the run got stuck.
fn distinct(comparisons: &[Comparison]) -> impl Iterator<Item = &Comparison> {
    let mut seen = FxHashSet::default();
    let mut per_site = FxHashMap::<u32, usize>::default();
    comparisons.iter().rev().filter(move |comparison| {
        let count = per_site.entry(comparison.site).or_default();
        let key = (comparison.site, comparison.operand(0), comparison.operand(1));
        let is_taken = *count < MAX_PER_SITE && seen.insert(key);
        *count += usize::from(is_taken);
        is_taken
    })
}

struct Finder<'a> {
    input: &'a [u8],
    max_len: usize,
    rand: &'a mut StdRand,
    /// Each patch, after the number of bytes that matched.
    found: Vec<(usize, Patch)>,
    words: Vec<Vec<u8>>,
    passed_over: usize,
}

impl Finder<'_> {
    fn integer(&mut self, have: &[u8], want: &[u8]) {
        let width = have.len();
        if !matches!(width, 1 | 2 | 4 | 8) || want.len() != width {
            return;
        }
        let (have, want) = (signed(have), signed(want));
        // The comparison may be an ordering, which only a neighbour of the operand turns.
        let wanted = [want, want.wrapping_add(1), want.wrapping_sub(1)];
        for narrow in [8, 4, 3, 2, 1].into_iter().filter(|&narrow| narrow <= width) {
            if fits(have, narrow) && fits(want, narrow) {
                self.binary(have, wanted, narrow);
            }
        }
        self.decimal(have, wanted);
        if have == self.input.len() as i64 {
            wanted.into_iter().flat_map(usize::try_from).for_each(|len| self.resize(len));
        }
    }

    fn binary(&mut self, have: i64, wanted: [i64; 3], width: usize) {
        for is_big_endian in [false, true].into_iter().take(width) {
            let encode = |value: i64| match is_big_endian {
                true => value.to_be_bytes()[8 - width..].to_vec(),
                false => value.to_le_bytes()[..width].to_vec(),
            };
            let pattern = encode(have);
            // Zeroes are everywhere, so they are weak evidence.
            let matched = pattern.iter().filter(|&&byte| byte != 0).count();
            for at in self.places(&pattern) {
                for (rank, value) in wanted.into_iter().enumerate() {
                    self.add(matched.saturating_sub(rank.min(1)), at..at + width, &encode(value));
                }
            }
        }
    }

    fn decimal(&mut self, have: i64, wanted: [i64; 3]) {
        let text = have.to_string();
        for at in self.places(text.as_bytes()) {
            let end = at + text.len();
            let neighbours = [self.input[..at].last(), self.input.get(end)];
            if !neighbours.into_iter().flatten().any(u8::is_ascii_digit) {
                for value in wanted {
                    self.add(text.len(), at..end, value.to_string().as_bytes());
                }
            }
        }
    }

    fn resize(&mut self, len: usize) {
        let old = self.input.len();
        if len <= self.max_len {
            self.add(2, len.min(old)..old, &vec![0; len.saturating_sub(old)]);
        }
    }

    fn string(&mut self, have: &[u8], want: &[u8]) {
        let text = have.strip_suffix(b"\0").unwrap_or(have);
        let word = want.strip_suffix(b"\0").unwrap_or(want);
        let len = self.input.len();
        let patterns = [have, text, &text[..text.len().min(PREFIX_LEN)]];
        let is_present =
            |pattern: &&[u8]| !pattern.is_empty() && memmem::find(self.input, pattern).is_some();
        let Some(pattern) = patterns.into_iter().find(is_present) else {
            // The target may have read past the end of the input, into a zeroed buffer.
            let text = &have[..memchr::memchr(0, have).unwrap_or(have.len())];
            if self.input.ends_with(text) {
                self.add(1, len - text.len()..len, word);
            }
            return;
        };
        self.words.extend((word.len() > 1).then(|| word.to_vec()));
        for at in self.places(pattern) {
            self.add(pattern.len(), at..len.min(at + want.len()), want);
            self.add(pattern.len(), at..len.min(at + text.len()), word);
            self.add(pattern.len(), at..at, word);
        }
    }

    fn places(&mut self, pattern: &[u8]) -> Vec<usize> {
        let candidates = memchr::memchr_iter(pattern[0], self.input);
        let matches = candidates.filter(|&at| self.input[at..].starts_with(pattern));
        let mut places: Vec<usize> = matches.take(MAX_PLACES_FOUND).collect();
        while places.len() > MAX_PLACES_TRIED {
            places.swap_remove(self.rand.below_or_zero(places.len()));
            self.passed_over += 1;
        }
        places
    }

    /// Drops the bytes that stay the same, so that patches with one effect are one patch.
    fn add(&mut self, matched: usize, mut range: Range<usize>, mut bytes: &[u8]) {
        while !range.is_empty() && bytes.first() == Some(&self.input[range.start]) {
            (range.start, bytes) = (range.start + 1, &bytes[1..]);
        }
        while !range.is_empty() && bytes.last() == Some(&self.input[range.end - 1]) {
            (range.end, bytes) = (range.end - 1, &bytes[..bytes.len() - 1]);
        }
        let changes = !range.is_empty() || !bytes.is_empty();
        if changes && self.input.len() - range.len() + bytes.len() <= self.max_len {
            self.found.push((matched, Patch { range, bytes: bytes.to_vec() }));
        }
    }
}

fn signed(little_endian: &[u8]) -> i64 {
    let mut bytes = [0; 8];
    bytes[8 - little_endian.len()..].copy_from_slice(little_endian);
    i64::from_le_bytes(bytes) >> (64 - 8 * little_endian.len())
}

/// Whether `value` can have been widened from `width` bytes, with or without a sign.
fn fits(value: i64, width: usize) -> bool {
    (-(1 << (8 * width - 1))..1 << (8 * width)).contains(&i128::from(value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::channel::MAX_OPERAND_BYTES;

    fn comparison(is_bytes: bool, sides: [&[u8]; 2]) -> Comparison {
        let mut operands = [[0; MAX_OPERAND_BYTES]; 2];
        (0..2).for_each(|side| operands[side][..sides[side].len()].copy_from_slice(sides[side]));
        Comparison {
            site: 1,
            is_bytes: is_bytes.into(),
            lens: sides.map(|s| s.len() as u8),
            operands,
        }
    }

    fn integers(a: i32, b: i32) -> Comparison {
        comparison(false, [&a.to_le_bytes(), &b.to_le_bytes()])
    }

    fn assert_suggests(input: &[u8], comparison: Comparison, expected: &[u8]) {
        let plan = Planner::new().plan(input, &[comparison], 100, &mut StdRand::with_seed(1));
        let suggested = plan.patches.iter().any(|patch| {
            let mut patched = input.to_vec();
            patch.apply(&mut patched);
            patched == expected
        });
        assert!(suggested, "{:?}", plan.patches);
    }

    #[test]
    fn integers_are_found_in_either_order_any_width_and_as_text() {
        assert_suggests(b".abcd.", integers(0x64636261, 0x34333231), b".1234.");
        assert_suggests(b".abcd.", integers(0x31323334, 0x61626364), b".1235.");
        assert_suggests(b".ab.", integers(0x6162, 0x3132), b".12.");
        assert_suggests(b".\xFE.", integers(-2, -100), b".\x9C.");
        assert_suggests(b"n=17;", integers(17, 123456), b"n=123455;");
        assert_suggests(b"abc", integers(3, 5), b"abc\0\0");
    }

    #[test]
    fn strings_are_overwritten_replaced_and_appended() {
        assert_suggests(b"<abcdef>", comparison(true, [b"abc", b"XYZ"]), b"<XYZdef>");
        assert_suggests(b"<ab>", comparison(true, [b"long\0", b"ab\0"]), b"<long>");
        assert_suggests(b"<a", comparison(true, [b"a\0\0\0", b"WXYZ"]), b"<WXYZ");
    }

    #[test]
    fn an_operand_that_was_often_tried_is_mostly_passed_over() {
        let (mut planner, mut rand) = (Planner::new(), StdRand::with_seed(1));
        let mut tries = 0;
        for _ in 0..1000 {
            let plan = planner.plan(b"a", &[integers(97, 98)], 100, &mut rand);
            tries += usize::from(!plan.patches.is_empty());
            planner.note_tried(&plan);
        }
        assert!((50..200).contains(&tries), "{tries}");
    }

    #[test]
    fn any_bits_in_a_comparison_give_patches_that_fit() {
        let mut rand = StdRand::with_seed(1);
        let mut bytes =
            |most| (0..rand.between(0, most)).map(|_| rand.next() as u8 % 3).collect::<Vec<_>>();
        for round in 0..20_000 {
            let (input, logged) = (bytes(12), comparison(round % 2 == 0, [&bytes(9), &bytes(9)]));
            for patch in
                Planner::new().plan(&input, &[logged], 16, &mut StdRand::with_seed(1)).patches
            {
                let mut patched = input.clone();
                patch.apply(&mut patched);
                assert!(patched.len() <= 16 && patched != input);
            }
        }
    }
}
