//! The mutations that LibAFL lacks. Its ranges are uniform up to the input's size, which mostly
//! wrecks a large input; these prefer short ones.

use super::dictionary::Dictionary;
use libafl_bolts::rands::{Rand, StdRand};
use std::ops::Range;

/// What an edit may draw on.
pub struct Material<'a> {
    /// Another entry.
    pub donor: &'a [u8],
    pub dictionary: &'a Dictionary,
    /// Edits may pass it; the result is then cut.
    pub max_len: usize,
}

/// Returns `None` if it does not apply to the input.
pub type Edit = fn(&mut Vec<u8>, &mut StdRand, &Material) -> Option<()>;

/// From 1 to `most`, with each order of magnitude as likely as the next.
pub fn short_len(rand: &mut StdRand, most: usize) -> Option<usize> {
    let magnitude = rand.between(0, most.checked_ilog2()? as usize + 1);
    Some(rand.between(1, most.min(1 << magnitude)))
}

pub fn short_range(rand: &mut StdRand, within: usize) -> Option<Range<usize>> {
    let len = short_len(rand, within)?;
    let start = rand.between(0, within - len);
    Some(start..start + len)
}

/// Parsers often stop for want of more input, so the end is the likeliest place to add some.
fn gap(rand: &mut StdRand, input: &[u8]) -> usize {
    if rand.coinflip(0.125) { input.len() } else { rand.between(0, input.len()) }
}

pub fn replace(input: &mut Vec<u8>, range: Range<usize>, bytes: &[u8]) {
    let (old_len, new_len) = (input.len(), input.len() - range.len() + bytes.len());
    input.resize(old_len.max(new_len), 0);
    input.copy_within(range.end..old_len, range.start + bytes.len());
    input.truncate(new_len);
    input[range.start..][..bytes.len()].copy_from_slice(bytes);
}

fn overwrite(input: &mut Vec<u8>, at: usize, bytes: &[u8]) {
    replace(input, at..input.len().min(at + bytes.len()), bytes);
}

fn printable_byte(rand: &mut StdRand) -> u8 {
    const PUNCTUATION: &[u8] = b" \n\t\0!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~019";
    if rand.coinflip(0.5) {
        PUNCTUATION[rand.below_or_zero(PUNCTUATION.len())]
    } else {
        rand.between(0x20, 0x7E) as u8
    }
}

pub fn delete(input: &mut Vec<u8>, rand: &mut StdRand, _: &Material) -> Option<()> {
    input.drain(short_range(rand, input.len())?);
    Some(())
}

pub fn truncate(input: &mut Vec<u8>, rand: &mut StdRand, _: &Material) -> Option<()> {
    input.truncate(input.len() - short_len(rand, input.len())?);
    Some(())
}

pub fn insert_random(input: &mut Vec<u8>, rand: &mut StdRand, _: &Material) -> Option<()> {
    let at = gap(rand, input);
    replace(input, at..at, &rand.next().to_le_bytes()[..short_len(rand, 8)?]);
    Some(())
}

pub fn insert_printable(input: &mut Vec<u8>, rand: &mut StdRand, _: &Material) -> Option<()> {
    input.insert(gap(rand, input), printable_byte(rand));
    Some(())
}

#[expect(clippy::ptr_arg, reason = "it is an `Edit`")]
pub fn set_printable(input: &mut Vec<u8>, rand: &mut StdRand, _: &Material) -> Option<()> {
    *rand.choose(input.iter_mut())? = printable_byte(rand);
    Some(())
}

/// Changes a decimal number, to one nearby or to one of any size.
pub fn change_number(input: &mut Vec<u8>, rand: &mut StdRand, _: &Material) -> Option<()> {
    const SEARCHED_BYTES: usize = 256;
    const MAX_DIGITS: usize = 18;
    let from = rand.below_or_zero(input.len());
    let start = from + input[from..].iter().take(SEARCHED_BYTES).position(u8::is_ascii_digit)?;
    let digits = input[start..].iter().take(MAX_DIGITS).take_while(|byte| byte.is_ascii_digit());
    let end = start + digits.count();
    let old: i128 = str::from_utf8(&input[start..end]).ok()?.parse().ok()?;
    let new = match rand.below_or_zero(6) {
        0 | 1 => old + rand.between(0, 32) as i128 - 16,
        2 => [old * 2, old / 2, -old][rand.below_or_zero(3)],
        3 => (1 << rand.between(0, 64)) - rand.between(0, 1) as i128,
        _ => short_len(rand, 1 << 20)? as i128,
    };
    replace(input, start..end, new.to_string().as_bytes());
    Some(())
}

/// Repeats a few bytes, up to the length limit: for long fields and deep nesting.
pub fn repeat(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    let len = short_len(rand, input.len().min(16))?;
    let at = rand.between(0, input.len() - len);
    let most = short_len(rand, material.max_len.checked_sub(input.len())? / len)?;
    let copies = input[at..at + len].repeat(rand.between(most.div_ceil(2), most));
    replace(input, at..at, &copies);
    Some(())
}

pub fn insert_word(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    let at = gap(rand, input);
    replace(input, at..at, material.dictionary.pick(rand)?);
    Some(())
}

pub fn overwrite_word(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    overwrite(input, rand.below_or_zero(input.len()), material.dictionary.pick(rand)?);
    Some(())
}

/// Puts a word in the place of a run of letters and digits.
pub fn swap_word(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    let (before, after) = input.split_at(rand.below_or_zero(input.len()));
    let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let start = before.len() - before.iter().rev().take_while(is_letter).count();
    let end = before.len() + after.iter().take_while(is_letter).count();
    replace(input, start..end, material.dictionary.pick(rand)?);
    Some(())
}

pub fn splice_in(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    let at = gap(rand, input);
    replace(input, at..at, &material.donor[short_range(rand, material.donor.len())?]);
    Some(())
}

/// In formats with fixed fields, a part means most at the offset it came from.
pub fn splice_over(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    let part = short_range(rand, material.donor.len())?;
    let stays = part.start <= input.len() && rand.coinflip(0.5);
    let at = if stays { part.start } else { rand.below_or_zero(input.len()) };
    overwrite(input, at, &material.donor[part]);
    Some(())
}

pub fn splice_tail(input: &mut Vec<u8>, rand: &mut StdRand, material: &Material) -> Option<()> {
    let cut = gap(rand, input);
    let stays = cut < material.donor.len() && rand.coinflip(0.5);
    let from = if stays { cut } else { rand.below_or_zero(material.donor.len()) };
    input.truncate(cut);
    input.extend_from_slice(&material.donor[from..]);
    Some(())
}
