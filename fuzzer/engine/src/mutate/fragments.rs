//! Recombines fragments of text, with no grammar. A fragment is a row of *items*: words, quoted
//! strings, groups in brackets, and other single bytes. So its brackets match, and it is put where the
//! text around it is like that which it came from.

use super::edits::replace;
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_fuzzer_feedback::search::text::is_letter;
use std::ops::Range;

/// A bracket or a quote that is not closed within this many bytes is an item by itself.
const LONGEST_GROUP: usize = 256;
const MOST_ITEMS: usize = 24;
/// For a place that is like another.
const MOST_SEARCHED: usize = 512;

type Recombination = fn(&mut Vec<u8>, &[u8], &mut StdRand) -> Option<()>;

const RECOMBINATIONS: [Recombination; 8] =
    [exchange, exchange, insert, insert, substitute, rename, wrap, remove];

/// `None` if the recombination that was drawn does not apply.
pub fn recombine(input: &mut Vec<u8>, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    RECOMBINATIONS[rand.below_or_zero(RECOMBINATIONS.len())](input, donor, rand)
}

/// Replaces a fragment with one that follows the same kind of byte, and comes before the same kind.
fn exchange(input: &mut Vec<u8>, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let start = boundary(input, rand);
    let old = fragment(input, start, rand)?;
    let from = place_after(donor, kind_before(input, start), rand)?;
    let next = input.get(old.end).map(|&it| kind(it));
    let new = fragment_until(donor, from, |end| donor.get(end).map(|&it| kind(it)) == next)
        .or_else(|| fragment(donor, from, rand))?;
    replace(input, old, &donor[new]);
    Some(())
}

/// Adds a fragment that ends as the text before it does, such as a statement or a list's element.
fn insert(input: &mut Vec<u8>, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let at = boundary(input, rand);
    let before = kind_before(input, at);
    let from = place_after(donor, before, rand)?;
    let new = fragment_until(donor, from, |end| kind_before(donor, end) == before)
        .or_else(|| fragment(donor, from, rand))?;
    replace(input, at..at, &donor[new]);
    Some(())
}

/// Puts a whole expression in the place of a word.
fn substitute(input: &mut Vec<u8>, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let (old, start) = (word(input, rand)?, boundary(donor, rand));
    replace(input, old, &donor[fragment(donor, start, rand)?]);
    Some(())
}

fn rename(input: &mut Vec<u8>, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let old = word(input, rand)?;
    replace(input, old, &donor[word(donor, rand)?]);
    Some(())
}

/// Puts a fragment in the place of a word in one of the donor's, and that where the fragment was.
fn wrap(input: &mut Vec<u8>, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let (start, from) = (boundary(input, rand), boundary(donor, rand));
    let (inner, outer) = (fragment(input, start, rand)?, &donor[fragment(donor, from, rand)?]);
    let hole = word(outer, rand)?;
    let wrapped = [&outer[..hole.start], &input[inner.clone()], &outer[hole.end..]].concat();
    replace(input, inner, &wrapped);
    Some(())
}

fn remove(input: &mut Vec<u8>, _donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let start = boundary(input, rand);
    input.drain(fragment(input, start, rand)?);
    Some(())
}

/// All letters and digits are of one kind.
fn kind(byte: u8) -> u8 {
    if is_letter(byte) { b'a' } else { byte }
}

/// A text begins as a line does.
fn kind_before(text: &[u8], at: usize) -> u8 {
    text[..at].last().map_or(b'\n', |&byte| kind(byte))
}

fn is_boundary(text: &[u8], at: usize) -> bool {
    at == 0 || at == text.len() || !is_letter(text[at - 1]) || !is_letter(text[at])
}

fn boundary(text: &[u8], rand: &mut StdRand) -> usize {
    (0..=rand.between(0, text.len())).rfind(|&at| is_boundary(text, at)).unwrap_or(0)
}

/// Some of the places in `text`, from a random one on and round.
fn places(text: &[u8], rand: &mut StdRand) -> impl Iterator<Item = usize> {
    let first = rand.below_or_zero(text.len());
    (first..text.len()).chain(0..first).take(MOST_SEARCHED)
}

fn place_after(text: &[u8], kind: u8, rand: &mut StdRand) -> Option<usize> {
    places(text, rand).find(|&at| kind_before(text, at) == kind && is_boundary(text, at))
}

fn word(text: &[u8], rand: &mut StdRand) -> Option<Range<usize>> {
    let start = places(text, rand).find(|&at| is_letter(text[at]) && is_boundary(text, at))?;
    Some(start..item_end(text, start)?)
}

/// `None` at the end of the text or of a group.
fn item_end(text: &[u8], start: usize) -> Option<usize> {
    let (&first, rest) = text[start..].split_first()?;
    let closing = |last: u8| {
        let mut depth = 1;
        rest.iter().take(LONGEST_GROUP).position(|&byte| {
            depth += if byte == last { -1 } else { i32::from(byte == first) };
            depth == 0
        })
    };
    let closed_at = match first {
        b')' | b']' | b'}' => return None,
        _ if is_letter(first) => {
            return Some(start + 1 + rest.iter().take_while(|&&it| is_letter(it)).count());
        }
        b'(' => closing(b')'),
        b'[' => closing(b']'),
        b'{' => closing(b'}'),
        b'<' => closing(b'>'),
        b'"' | b'\'' => closing(first),
        _ => None,
    };
    Some(start + 1 + closed_at.map_or(0, |at| at + 1))
}

fn item_ends(text: &[u8], start: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(item_end(text, start), |&end| item_end(text, end)).take(MOST_ITEMS)
}

/// Mostly of few items.
fn fragment(text: &[u8], start: usize, rand: &mut StdRand) -> Option<Range<usize>> {
    let most = 1 << rand.between(0, 4);
    Some(start..item_ends(text, start).take(rand.between(1, most)).last()?)
}

fn fragment_until(
    text: &[u8],
    start: usize,
    is_end: impl Fn(usize) -> bool,
) -> Option<Range<usize>> {
    Some(start..item_ends(text, start).find(|&end| is_end(end))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_arguments_and_names_move_whole_and_brackets_still_match() {
        let mut rand = StdRand::with_seed(1);
        let mutant = |_| {
            let mut input = b"one(a,b);two[c];".to_vec();
            recombine(&mut input, b"x;three({d},e);", &mut rand)
                .map(|()| String::from_utf8(input).unwrap())
        };
        let mutants: Vec<_> = (0..20_000).filter_map(mutant).collect();
        for wanted in [
            "one(a,b);three({d},e);two[c];",
            "one({d},b);two[c];",
            "one(a,b);three[c];",
            "three({two[c]},e)",
        ] {
            assert!(mutants.iter().any(|it| it.contains(wanted)), "{wanted}");
        }
        let count = |text: &str, brackets: [char; 3]| text.matches(brackets).count();
        assert!(mutants.iter().all(|it| count(it, ['(', '[', '{']) == count(it, [')', ']', '}'])));
    }

    #[test]
    fn any_bytes_can_be_recombined() {
        let mut rand = StdRand::with_seed(1);
        let changed = (0..50_000).filter(|_| {
            let [mut input, donor] = [(); 2].map(|()| {
                Vec::from_iter((0..rand.between(0, 6)).map(|_| b"a(')<\xFF"[rand.below_or_zero(6)]))
            });
            recombine(&mut input, &donor, &mut rand).is_some()
        });
        assert!(changed.count() > 10_000);
    }
}
