//! Second changes, to an input that has just been let through by a guard.
//!
//! The long input is never kept for this: it is its short parent and a change, made last.

use super::change::{Change, apply};
use crate::search::text::PUNCTUATION;
use fastrand::Rng;

/// Bytes that are often escaped, or take more room once they are decoded.
const OTHER_BYTES: &[u8] = b"\0\r\x7F\x80\xC3\xFF";
const MOST_SLACK: i64 = 8;

/// The same field twice, with a separator between. A guard that measures each part alone lets the
/// two pass, as for `user:password`.
pub fn doubled<'a>(
    input: &'a [u8],
    change: &Change,
    amount: i64,
) -> impl Iterator<Item = Vec<u8>> + 'a {
    let parts = split(input, change, amount);
    PUNCTUATION.iter().filter_map(move |&separator| {
        let [head, block, tail] = parts.as_ref()?;
        Some([head, block, &[separator][..], block, tail].concat())
    })
}

/// The field ends in another byte, or is made of it. A guard may count what is read, and not what
/// is written.
pub fn refilled<'a>(
    input: &'a [u8],
    change: &Change,
    amount: i64,
) -> impl Iterator<Item = Vec<u8>> + 'a {
    let parts = split(input, change, amount).filter(|[_, block, _]| !block.is_empty());
    PUNCTUATION.iter().chain(OTHER_BYTES).flat_map(move |&byte| {
        let Some([head, block, tail]) = &parts else { return Vec::new() };
        let with = |count: usize| [head, &block[count..], &vec![byte; count], tail].concat();
        vec![with(1), with(block.len())]
    })
}

/// What comes before a single span's copies, the copies, and what follows.
fn split(input: &[u8], change: &Change, amount: i64) -> Option<[Vec<u8>; 3]> {
    let Change::Repeat(spans) = change else { return None };
    let [span] = &spans[..] else { return None };
    let block = input[span.clone()].repeat(amount as usize);
    Some([input[..span.end].to_vec(), block, input[span.end..].to_vec()])
}

/// A small random edit of the parent, mostly beside the change, and then about as much of that.
pub fn mutant(input: &[u8], change: &Change, amount: i64, rand: &mut Rng) -> Vec<u8> {
    let slack = if rand.bool() { 0 } else { rand.i64(0..=MOST_SLACK.min(amount.abs())) };
    let amount = amount - amount.signum() * slack;
    let mut changed = apply(input, &[(change, amount)]);
    let (end, added) = match change {
        Change::Repeat(spans) => (spans[0].end, spans[0].len() * amount as usize),
        Change::Chain(link) => (link.span.end, link.growth() * amount as usize),
        Change::Add { bytes: range, .. } | Change::Number(range) => (range.end, 0),
    };
    let reach = if rand.bool() { 8 } else { input.len() };
    let at = rand.usize(end.saturating_sub(reach)..=input.len().min(end + reach));
    let at = changed.len().min(if at < end { at } else { at + added });
    let from = rand.usize(..input.len());
    let inserted = match rand.u8(..3) {
        0 => vec![rand.u8(..)],
        1 => vec![PUNCTUATION[rand.usize(..PUNCTUATION.len())]; rand.usize(1..=2)],
        _ => input[from..input.len().min(from + rand.usize(1..=16))].to_vec(),
    };
    let removed = if added == 0 || rand.bool() { inserted.len() } else { 0 };
    changed.splice(at..changed.len().min(at + removed), inserted);
    changed
}
