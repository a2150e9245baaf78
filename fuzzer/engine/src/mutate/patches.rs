//! Finds where one operand of a comparison appears in an input, and what would put the other there.

use super::edits::replace;
use super::layout::Layout;
use libafl_bolts::rands::{Rand, StdRand};
use memchr::memmem;
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::{IS_BYTES, IS_FLOAT};
use smallvec::SmallVec;
use std::ops::Range;

/// Of the places where an operand appears, this many are looked for and this many tried.
const MAX_PLACES_FOUND: usize = 256;
const MAX_PLACES_TRIED: usize = 8;
/// A string operand may run on past the input's own bytes, so this much of it is enough.
const PREFIX_LEN: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patch {
    pub range: Range<usize>,
    pub bytes: SmallVec<[u8; 16]>,
}

impl Patch {
    pub fn apply(&self, input: &mut Vec<u8>) {
        replace(input, self.range.clone(), &self.bytes);
    }
}

pub struct Finder<'a> {
    input: &'a [u8],
    max_len: usize,
    decodes: bool,
    /// Each patch, after the number of bytes that matched.
    pub found: Vec<(usize, Patch)>,
    pub words: Vec<Vec<u8>>,
    pub passed_over: usize,
}

impl<'a> Finder<'a> {
    /// Unless it `decodes`, it knows only integers, in binary and in decimal, and strings.
    pub fn new(input: &'a [u8], max_len: usize, decodes: bool) -> Self {
        Self { input, max_len, decodes, found: Vec::new(), words: Vec::new(), passed_over: 0 }
    }

    pub fn look_for(&mut self, comparison: &Comparison, rand: &mut StdRand) {
        for (have, want) in [(0, 1), (1, 0)] {
            let width = comparison.operand(have).len();
            if comparison.has(IS_BYTES) {
                self.string(comparison.operand(have), comparison.operand(want), rand)
            } else if !comparison.has(IS_FLOAT) {
                self.integer(comparison.signed(have), comparison.signed(want), width, rand)
            } else if self.decodes {
                self.float(comparison.float(have), comparison.float(want), rand)
            }
        }
    }

    fn integer(&mut self, have: i64, want: i64, width: usize, rand: &mut StdRand) {
        // The comparison may be an ordering, which only a neighbour of the operand turns.
        let wanted = [want, want.wrapping_add(1), want.wrapping_sub(1)];
        for narrow in [8, 4, 3, 2, 1].into_iter().filter(|&narrow| narrow <= width) {
            if fits(have, narrow) && fits(want, narrow) {
                self.binary(have, wanted, narrow, rand);
            }
        }
        self.decimal(have, wanted, rand);
        if self.decodes {
            let unsigned = |value: i64| value as u64 & u64::MAX >> (64 - 8 * width.clamp(1, 8));
            self.hexadecimal(unsigned(have), wanted.map(unsigned), rand);
        }
        if have == self.input.len() as i64 {
            wanted.into_iter().flat_map(usize::try_from).for_each(|len| self.resize(len));
        }
    }

    fn binary(&mut self, have: i64, wanted: [i64; 3], width: usize, rand: &mut StdRand) {
        for is_big_endian in [false, true].into_iter().take(width) {
            let encode = |value: i64| Layout { width, is_big_endian }.encode(value as u64);
            let pattern = encode(have);
            // Zeroes are everywhere, so they are weak evidence.
            let matched = pattern.iter().filter(|&&byte| byte != 0).count();
            for at in self.places(&pattern, rand) {
                for (rank, value) in wanted.into_iter().enumerate() {
                    self.add(matched.saturating_sub(rank.min(1)), at..at + width, &encode(value));
                }
            }
        }
    }

    fn decimal(&mut self, have: i64, wanted: [i64; 3], rand: &mut StdRand) {
        for number in self.numbers(&have.to_string(), u8::is_ascii_digit, rand) {
            for value in wanted {
                self.add(number.len(), number.clone(), value.to_string().as_bytes());
            }
        }
    }

    fn hexadecimal(&mut self, have: u64, wanted: [u64; 3], rand: &mut StdRand) {
        let spellings: [fn(u64) -> String; 2] = [|it| format!("{it:x}"), |it| format!("{it:X}")];
        for spell in spellings {
            for number in self.numbers(&spell(have), u8::is_ascii_hexdigit, rand) {
                // A single digit is anywhere.
                let is_marked =
                    matches!(self.input[..number.start].last(), Some(b'x' | b'X' | b'#' | b'$'));
                for value in wanted.into_iter().filter(|_| is_marked || number.len() > 1) {
                    self.add(number.len(), number.clone(), spell(value).as_bytes());
                }
            }
        }
    }

    fn float(&mut self, have: f64, want: f64, rand: &mut StdRand) {
        let (wanted, short) = ([want, want.next_up(), want.next_down()], want as f32);
        self.binary(have.to_bits() as i64, wanted.map(|it| it.to_bits() as i64), 8, rand);
        if f64::from(have as f32) == have {
            let wanted = [short, short.next_up(), short.next_down()].map(|it| it.to_bits().into());
            self.binary((have as f32).to_bits().into(), wanted, 4, rand);
        }
        let is_part = |byte: &u8| byte.is_ascii_digit() || b".-".contains(byte);
        let is_same = |text: &[u8]| {
            let number = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
            number.is_some_and(|it| it == have || f64::from(it as f32) == have)
        };
        let numbers = runs(self.input, is_part).filter(|it| is_same(&self.input[it.clone()]));
        for number in numbers.take(MAX_PLACES_TRIED).collect::<Vec<_>>() {
            for value in [want, want + want.abs() / 64.0, want - want.abs() / 64.0] {
                let (plain, short) = (value.to_string(), format!("{value:e}"));
                let text = if plain.len() > 24 { short } else { plain };
                self.add(number.len(), number.clone(), text.as_bytes());
            }
        }
    }

    /// The places where `text` is a whole number, with its leading zeroes.
    fn numbers(
        &mut self,
        text: &str,
        is_digit: fn(&u8) -> bool,
        rand: &mut StdRand,
    ) -> Vec<Range<usize>> {
        let input = self.input;
        let whole = |at: usize| {
            let zeroes = input[..at].iter().rev().take_while(|&&byte| byte == b'0').count();
            let neighbours = [input[..at - zeroes].last(), input.get(at + text.len())];
            (!neighbours.into_iter().flatten().any(is_digit)).then_some(at..at + text.len())
        };
        self.places(text.as_bytes(), rand).into_iter().filter_map(whole).collect()
    }

    fn resize(&mut self, len: usize) {
        let old = self.input.len();
        if len <= self.max_len {
            self.add(2, len.min(old)..old, &vec![0; len.saturating_sub(old)]);
        }
    }

    fn string(&mut self, have: &[u8], want: &[u8], rand: &mut StdRand) {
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
        for at in self.places(pattern, rand) {
            self.add(pattern.len(), at..len.min(at + want.len()), want);
            self.add(pattern.len(), at..len.min(at + text.len()), word);
            self.add(pattern.len(), at..at, word);
            // For `memcmp(have, want) > 0`, or its opposite.
            if let Some((last, start)) = word.split_last().filter(|_| self.decodes) {
                let beyond = last.wrapping_add_signed(if have < want { 1 } else { -1 });
                self.add(1, at..len.min(at + word.len()), &[start, &[beyond]].concat());
            }
        }
    }

    fn places(&mut self, pattern: &[u8], rand: &mut StdRand) -> Vec<usize> {
        // Preparing a search for the whole would take longer. Low bytes are the commonest.
        let Some((offset, &byte)) = pattern.iter().enumerate().max_by_key(|it| it.1) else {
            return Vec::new();
        };
        let matches = memchr::memchr_iter(byte, self.input)
            .filter_map(|at| at.checked_sub(offset))
            .filter(|&at| self.input[at..].starts_with(pattern));
        let mut places: Vec<usize> = matches.take(MAX_PLACES_FOUND).collect();
        while places.len() > MAX_PLACES_TRIED {
            places.swap_remove(rand.below_or_zero(places.len()));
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
            self.found.push((matched, Patch { range, bytes: SmallVec::from_slice(bytes) }));
        }
    }
}

/// The ranges in which every byte `is_part`.
pub fn runs(
    input: &[u8],
    is_part: impl Fn(&u8) -> bool + Copy,
) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    input.chunk_by(move |a, b| is_part(a) == is_part(b)).filter_map(move |run| {
        end += run.len();
        is_part(&run[0]).then_some(end - run.len()..end)
    })
}

/// Whether `value` can have been widened from `width` bytes, with or without a sign.
fn fits(value: i64, width: usize) -> bool {
    (-(1 << (8 * width - 1))..1 << (8 * width)).contains(&i128::from(value))
}
