//! Changes to an input that can be made by any amount.

use super::chain::{self, Link};
use crate::search::text::{self, is_letter};
use fastrand::Rng;
use std::ops::Range;

const MOST_TOKENS_IN_SPAN: usize = 6;
const LONGEST_BINARY_SPAN: usize = 32;
const MOST_DIGITS: usize = 18;
/// In a longer input, one part is looked at each time.
const WINDOW: usize = 1 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Follows each span with that many more copies. The two ends of a nested construct make two
    /// spans, and a name that must agree with itself several.
    Repeat(Vec<Range<usize>>),
    /// Makes a definition into a row of them, each using the next.
    Chain(Link),
    /// Adds to the integer in these bytes.
    Add { bytes: Range<usize>, is_big_endian: bool },
    /// Adds to the decimal number.
    Number(Range<usize>),
}

/// A guard that stops one of these may miss another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Manner {
    Shorter,
    Longer,
    More,
    Greater,
}

impl Change {
    pub fn byte(at: usize) -> Self {
        Self::Add { bytes: at..at + 1, is_big_endian: false }
    }

    pub fn repeat(span: Range<usize>) -> Self {
        Self::Repeat(std::iter::once(span).collect())
    }

    pub fn manner(&self, input: &[u8]) -> Manner {
        match self {
            Self::Repeat(spans) if input[spans[0].clone()].iter().all(|&it| is_letter(it)) => {
                Manner::Longer
            }
            Self::Repeat(_) | Self::Chain(_) => Manner::More,
            _ => Manner::Greater,
        }
    }

    /// How many bytes each further 1 of its amount adds.
    pub fn growth(&self) -> usize {
        match self {
            Self::Repeat(spans) => spans.iter().map(Range::len).sum(),
            Self::Chain(link) => link.growth(),
            _ => 0,
        }
    }

    fn edits(&self, input: &[u8], amount: i64) -> Vec<(Range<usize>, Vec<u8>)> {
        match self {
            Self::Repeat(spans) => {
                let copies = |span: &Range<usize>| input[span.clone()].repeat(amount as usize);
                spans.iter().map(|span| (span.end..span.end, copies(span))).collect()
            }
            Self::Chain(link) => vec![(link.span.clone(), link.chain(input, amount as usize))],
            Self::Add { bytes, is_big_endian } => {
                let mut integer = input[bytes.clone()].to_vec();
                let mut carry = amount;
                for place in 0..integer.len() {
                    let at = if *is_big_endian { integer.len() - 1 - place } else { place };
                    carry = carry.wrapping_add(integer[at].into());
                    (integer[at], carry) = (carry as u8, carry >> 8);
                }
                vec![(bytes.clone(), integer)]
            }
            Self::Number(digits) => {
                let add_digit = |sum: i128, digit: &u8| 10 * sum + i128::from(digit - b'0');
                let number = input[digits.clone()].iter().fold(0, add_digit) + i128::from(amount);
                vec![(digits.clone(), number.to_string().into_bytes())]
            }
        }
    }
}

/// Makes each change by its amount. One that overlaps an earlier part of the input's is left out.
pub fn apply(input: &[u8], changes: &[(&Change, i64)]) -> Vec<u8> {
    let mut edits: Vec<_> =
        changes.iter().flat_map(|(it, amount)| it.edits(input, *amount)).collect();
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut changed, mut done) = (Vec::new(), 0);
    for (range, bytes) in edits {
        if let Some(kept) = input.get(done..range.start) {
            changed.extend_from_slice(kept);
            changed.extend(bytes);
            done = range.end;
        }
    }
    changed.extend_from_slice(&input[done..]);
    changed
}

/// Those worth trying on `input`, the likeliest first.
pub fn candidates(input: &[u8], rand: &mut Rng) -> Vec<Change> {
    let start = rand.usize(..=input.len().saturating_sub(WINDOW / 2)).saturating_sub(WINDOW / 2);
    let start = if rand.bool() { 0 } else { start };
    let window = start..input.len().min(start + WINDOW);
    let [mut first, mut others] = match text::is_text(&input[window.clone()]) {
        true => of_text(input, window),
        false => of_binary(window, rand),
    };
    rand.shuffle(&mut first);
    rand.shuffle(&mut others);
    // A few of the others go among the first, which may be too many for one session.
    let (mut first, mut others) = (first.into_iter(), others.into_iter());
    let next = |index: usize| match index % 4 {
        3 => others.next().or_else(|| first.next()),
        _ => first.next().or_else(|| others.next()),
    };
    (0..).map_while(next).collect()
}

fn of_binary(window: Range<usize>, rand: &mut Rng) -> [Vec<Change>; 2] {
    let span = |_| {
        let len = rand.usize(1..=LONGEST_BINARY_SPAN).min(1 << rand.u32(..6)).min(window.len());
        let start = rand.usize(window.start..=window.end - len);
        Change::repeat(start..start + len)
    };
    [window.clone().map(Change::byte).collect(), window.clone().step_by(2).map(span).collect()]
}

fn of_text(input: &[u8], window: Range<usize>) -> [Vec<Change>; 2] {
    let moved = |token: Range<usize>| token.start + window.start..token.end + window.start;
    let tokens: Vec<_> = text::tokens(&input[window.clone()]).into_iter().map(moved).collect();
    let (mut first, mut phrases, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        let (bytes, last_byte) = (&input[token.clone()], |it: &Range<usize>| it.end - 1..it.end);
        if is_letter(bytes[0]) {
            first.push(Change::repeat(last_byte(token)));
            let same: Vec<_> = tokens.iter().filter(|it| input[(*it).clone()] == *bytes).collect();
            if same.len() > 1 && same[0] == token {
                first.push(Change::Repeat(same.into_iter().map(last_byte).collect()));
            }
            if bytes.len() <= MOST_DIGITS && bytes.iter().all(u8::is_ascii_digit) {
                first.push(Change::Number(token.clone()));
            }
        }
        let ends =
            tokens[index..].iter().take(MOST_TOKENS_IN_SPAN).skip(is_letter(bytes[0]).into());
        phrases.extend(ends.map(|last| Change::repeat(token.start..last.end)));
        if b"([{".contains(&bytes[0]) {
            open.push(index);
        } else if let Some(opening) = open.pop_if(|_| b")]}".contains(&bytes[0])) {
            // With the tokens before the bracket, as for `f(f(x))`.
            let nest = |from: &Range<usize>| vec![from.start..tokens[opening].end, token.clone()];
            first.extend(
                tokens[opening.saturating_sub(2)..=opening].iter().map(nest).map(Change::Repeat),
            );
        }
    }
    first.extend(chain::links(input, &tokens).into_iter().map(Change::Chain));
    [first, phrases]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_apply_together_at_their_places_in_the_original() {
        let (nest, number) = (Change::Repeat(vec![0..2, 4..5]), Change::Number(2..4));
        assert_eq!(apply(b"f(98)", &[(&number, 3), (&nest, 2)]), b"f(f(f(101)))");
        let add = |is_big_endian| Change::Add { bytes: 0..2, is_big_endian };
        assert_eq!(apply(&[1, 255], &[(&add(true), 2)]), [2, 1]);
        assert_eq!(apply(&[1, 255], &[(&add(false), -2), (&Change::byte(1), 9)]), [255, 254]);
    }

    #[test]
    fn text_offers_its_names_nests_and_lists_and_any_input_is_safe() {
        let mut rand = Rng::with_seed(1);
        let input = b"<a>f(x,7)</a>";
        let made: Vec<_> =
            candidates(input, &mut rand).iter().map(|it| apply(input, &[(it, 1)])).collect();
        for wanted in ["<aa>f(x,7)</aa>", "<a>f(f(x,7))</a>", "<a>f(x,7,7)</a>", "<a>f(x,8)</a>"] {
            assert!(made.contains(&wanted.into()), "{wanted}");
        }
        for len in (0..40).chain([5000]) {
            let most = if len % 2 == 0 { b'~' } else { u8::MAX };
            let input: Vec<_> = (0..len).map(|_| rand.u8(b' '..=most)).collect();
            for change in candidates(&input, &mut rand) {
                assert_ne!(apply(&input, &[(&change, 1)]), input);
            }
        }
    }
}
