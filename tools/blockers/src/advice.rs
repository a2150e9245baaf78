//! What would get a campaign past a branch.

use crate::evidence::{Evidence, quoted};
use memchr::memmem;
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::*;
use memrezz_target::blocks::Branch;
use memrezz_target::executor::MAX_INPUT_LEN;
use serde::Serialize;

/// Mutation soon guesses a shorter number.
const SHORTEST_NUMBER: usize = 3;

#[derive(Serialize)]
pub struct Advice {
    #[serde(flatten)]
    pub remedy: Remedy,
    pub text: String,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Remedy {
    /// In quotes, as a line of one.
    Dictionary {
        word: String,
    },
    Seed,
    MaxLen {
        bytes: u64,
    },
    Harness,
}

impl Advice {
    pub fn for_branch(branch: &Branch, evidence: &Evidence, max_len: usize) -> Self {
        let word =
            || branch.word.clone().or_else(|| string(evidence)).or_else(|| magic_number(evidence));
        // What a function returns may depend on more than was seen, unless it only compares bytes.
        let has = |shape| evidence.comparisons().any(|it| it.has(shape));
        let (remedy, text) = match (evidence.is_affected, needed_len(evidence), word()) {
            (_, Some(bytes), _) if bytes > max_len as u64 => (
                Remedy::MaxLen { bytes },
                format!("it needs an input of {bytes} bytes; raise the limit with -G {bytes}, and add a seed that long"),
            ),
            (_, Some(bytes), _) => (Remedy::Seed, format!("add a seed of {bytes} bytes")),
            (Some(false), ..) if !has(IS_RESULT) || has(IS_BYTES) => (
                Remedy::Harness,
                "no input was seen to change this; have the harness or the command line set what it tests, or add a seed that does".to_owned(),
            ),
            (.., Some(word)) => {
                let word = quoted(&word);
                (Remedy::Dictionary { word: word.clone() }, format!("add the line {word} to a dictionary, and pass that with -x"))
            }
            (Some(false), ..) => (
                Remedy::Seed,
                "what it tests always comes out alike; add a seed that changes it, or have the harness do so".to_owned(),
            ),
            (Some(true), ..) => (Remedy::Seed, "add a seed that goes the other way here".to_owned()),
            (None, ..) => (
                Remedy::Seed,
                "it tests a flag; add a seed that changes that, or have the harness set it".to_owned(),
            ),
        };
        Self { remedy, text }
    }
}

/// If one operand grows with the input's length, and the other is fixed and larger.
fn needed_len(evidence: &Evidence) -> Option<u64> {
    let firsts: Vec<(i128, &Comparison)> =
        evidence.runs.iter().map(|(input, seen)| (input.len() as i128, &seen[0])).collect();
    let &(first_len, first) =
        firsts.first().filter(|(_, it)| !it.has(IS_BYTES | IS_FLOAT | IS_POINTER | IS_CASE))?;
    let needed = |own: usize| {
        let gap = |len: i128, it: &Comparison| i128::from(it.signed(own)) - len;
        let follows = |&(len, it): &(i128, &Comparison)| {
            gap(len, it) == gap(first_len, first) && it.operand(1 - own) == first.operand(1 - own)
        };
        // The test of a range is `x - low < count`, which wraps below `low`.
        let is_below_range =
            own == 0 && first.signed(own) < 0 && first.has(IS_ORDERED) && !first.has(IS_SIGNED);
        // `a < b` turns when `a` reaches `b`, and `a <= b` one later.
        let is_one_more = first.has(IS_ORDERED) && first.has(OR_EQUAL) == (own == 0);
        let goal = if is_below_range {
            0
        } else {
            i128::from(first.signed(1 - own)) + i128::from(is_one_more)
        };
        let needed = goal - gap(first_len, first);
        (firsts.iter().all(follows)
            && firsts.iter().any(|it| it.0 != first_len)
            && needed > first_len)
            .then_some(needed)
    };
    needed(0).or_else(|| needed(1))?.try_into().ok().filter(|&it| it <= MAX_INPUT_LEN as u64)
}

/// The operand that the input does not have.
fn string(evidence: &Evidence) -> Option<Vec<u8>> {
    let lacking = |(input, seen): &(Vec<u8>, Vec<Comparison>)| {
        let comparison = seen.iter().find(|it| it.has(IS_BYTES))?;
        let sides = [1, 0].map(|side| comparison.operand(side));
        let word = sides
            .into_iter()
            .find(|it| memmem::find(input, it).is_none() && it.iter().any(|&byte| byte != 0));
        word.map(<[u8]>::to_vec)
    };
    evidence.runs.iter().find_map(lacking)
}

/// A constant that is compared with bytes of the input as they stand, in their order.
fn magic_number(evidence: &Evidence) -> Option<Vec<u8>> {
    let in_order = |input: &[u8], comparison: &Comparison| {
        let (have, want) = (comparison.operand(0), comparison.operand(1));
        let is_magic = comparison.has(HAS_CONSTANT_RIGHT)
            && !comparison.has(IS_ORDERED | IS_POINTER | IS_CASE)
            && want.iter().filter(|it| !matches!(it, 0 | 0xFF)).count() >= SHORTEST_NUMBER;
        let reversed = |bytes: &[u8]| Vec::from_iter(bytes.iter().rev().copied());
        let orders = [[have.to_vec(), want.to_vec()], [reversed(have), reversed(want)]];
        orders
            .into_iter()
            .find(|[have, _]| is_magic && memmem::find(input, have).is_some())
            .map(|[_, want]| want)
    };
    evidence
        .runs
        .iter()
        .rev()
        .find_map(|(input, seen)| seen.iter().find_map(|it| in_order(input, it)))
}
