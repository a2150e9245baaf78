//! Learns an entry's size and offset fields, and adds and removes bytes with those kept in step.
//!
//! As in FrameShift, a number is such a field if raising it loses edges, and adding as many bytes at
//! the place that it points to brings them back.

use super::screen::screen_mutants;
use crate::evaluator::Evaluator;
use crate::mutate::{Layout, SizeField, SizedInput, short_len, short_range};
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use memrezz_fuzzer_feedback::search::text::is_text;
use memrezz_output::signals::SIZES;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const TERMS: Terms = Terms::by_results(0.04, 20 * MILLISECOND).within(6.0);
const TESTS_PER_TURN: usize = 16;
const MOST_SEARCHED_BYTES: usize = 1 << 14;
const MOST_FIELDS: usize = 64;
const MOST_VERDICTS: usize = 1 << 18;
/// A multiple of any alignment that the bytes after it may need.
const PADDING: usize = 8;
const LEAST_LOST_EDGES: usize = 4;
const MOST_ADDED: usize = 1024;

/// Where a field's count begins.
#[derive(Clone, Copy)]
enum Anchor {
    InputStart,
    /// So many bytes after the field's own start.
    After(usize),
}

#[derive(Default)]
pub struct Sizes {
    /// By a hash of a number's layout and the bytes around it, so that mutants inherit them.
    verdicts: FxHashMap<u64, Option<Anchor>>,
}

impl Stage for Sizes {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn signal(&self) -> Option<&'static str> {
        Some(SIZES)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        if is_text(&turn.parent) || evaluator.state.corpus.is_slow(turn.cost) {
            turn.is_idle = true;
            return Ok(());
        }
        let input = self.learn(turn, evaluator)?;
        if input.fields.is_empty() {
            return Ok(());
        }
        screen_mutants(turn, SIZES, evaluator, |State { corpus, rand, .. }| {
            let mut mutant = input.clone();
            for _ in 0..rand.between(1, 2) {
                resize(&mut mutant, corpus.donor(rand, turn.memory_share), rand);
            }
            Ok((mutant.bytes != turn.parent).then_some(mutant.bytes))
        })
    }
}

impl Sizes {
    fn learn(&mut self, turn: &Turn, evaluator: &mut Evaluator) -> Result<SizedInput> {
        if self.verdicts.len() > MOST_VERDICTS {
            self.verdicts.clear();
        }
        let (mut input, mut untested) =
            (SizedInput { bytes: turn.parent.clone(), fields: Vec::new() }, Vec::new());
        for number in Number::all_in(&turn.parent) {
            match self.verdicts.get(&number.key) {
                Some(&Some(anchor))
                    if number.is_apart_from(&input) && input.fields.len() < MOST_FIELDS =>
                {
                    input.fields.extend(number.as_field(anchor, input.bytes.len()));
                }
                Some(_) => {}
                None => untested.push(number),
            }
        }
        if untested.is_empty() || turn.parent.len() + PADDING > evaluator.state.options.max_len {
            return Ok(input);
        }
        let Some((whole, _)) = turn.explore(&turn.parent, 0, SIZES, evaluator)? else {
            return Ok(input);
        };
        let rand = &mut evaluator.state.rand;
        untested.sort_by_cached_key(|it| (it.layout.width == 1, rand.next()));
        untested.truncate(TESTS_PER_TURN);
        // An inner size holds only if the outer ones do, and those come first.
        untested.sort_by_key(|it| (std::cmp::Reverse(it.layout.width), it.at));
        for number in untested {
            if number.is_apart_from(&input) {
                let anchor = number.test(&input, &whole, turn, evaluator)?;
                self.verdicts.insert(number.key, anchor);
                input.fields.extend(anchor.and_then(|it| number.as_field(it, input.bytes.len())));
            }
        }
        Ok(input)
    }
}

/// One that is small enough to count bytes of its input.
struct Number {
    at: usize,
    layout: Layout,
    value: usize,
    key: u64,
}

impl Number {
    /// The widest first.
    fn all_in(input: &[u8]) -> impl Iterator<Item = Self> {
        let places = Layout::all()
            .flat_map(|it| (0..input.len().min(MOST_SEARCHED_BYTES)).map(move |at| (it, at)));
        places.filter_map(|(layout, at)| {
            let value = layout.read(input, at).filter(|&it| it > 0 && it <= input.len() as u64)?;
            let around = &input[at.saturating_sub(2)..input.len().min(at + layout.width + 4)];
            let key = xxh3_64_with_seed(
                around,
                2 * layout.width as u64 + u64::from(layout.is_big_endian),
            );
            Some(Self { at, layout, value: value as usize, key })
        })
    }

    fn is_apart_from(&self, input: &SizedInput) -> bool {
        input
            .fields
            .iter()
            .all(|it| it.bytes().end <= self.at || self.at + self.layout.width <= it.at)
    }

    fn as_field(&self, anchor: Anchor, len: usize) -> Option<SizeField> {
        let start = match anchor {
            Anchor::InputStart => 0,
            Anchor::After(bytes) => self.at + bytes,
        };
        let field = SizeField { at: self.at, layout: self.layout, start, end: start + self.value };
        (field.end <= len).then_some(field)
    }

    fn test(
        &self,
        input: &SizedInput,
        whole: &Run,
        turn: &Turn,
        evaluator: &mut Evaluator,
    ) -> Result<Option<Anchor>> {
        let mut lost_edges = |variant: &[u8]| {
            let run =
                turn.explore(variant, 0, SIZES, evaluator)?.map(|(run, _)| run).unwrap_or_default();
            anyhow::Ok(
                whole.hits.iter().filter(|hit| run.bucket_of(hit.edge) < hit.bucket()).count(),
            )
        };
        let mut raised = input.bytes.clone();
        self.layout.write(&mut raised, self.at, (self.value + PADDING) as u64);
        let lost = lost_edges(&raised)?;
        if lost < LEAST_LOST_EDGES {
            return Ok(None);
        }
        // A tag of four bytes may lie between a size and what it counts.
        let width = self.layout.width;
        for anchor in
            [Anchor::After(width), Anchor::After(0), Anchor::InputStart, Anchor::After(width + 4)]
        {
            let Some(field) = self.as_field(anchor, input.bytes.len()) else { continue };
            let mut padded = input.clone();
            padded.fields.push(field);
            padded.replace(field.end..field.end, &[0; PADDING]);
            if padded.fields.len() > input.fields.len() && 2 * lost_edges(&padded.bytes)? < lost {
                return Ok(Some(anchor));
            }
        }
        Ok(None)
    }
}

/// Changes the length of what one of the fields counts.
fn resize(input: &mut SizedInput, donor: &[u8], rand: &mut StdRand) -> Option<()> {
    let field = *rand.choose(&input.fields)?;
    let counted = field.start..field.end;
    let part =
        short_range(rand, counted.len()).map(|it| field.start + it.start..field.start + it.end);
    let gap = if rand.coinflip(0.3) { field.end } else { rand.between(field.start, field.end) };
    let (old, new) = match rand.below_or_zero(8) {
        0 => (part?, Vec::new()),
        1 => (gap..field.end, Vec::new()),
        2 => (gap..gap, vec![rand.next() as u8; short_len(rand, MOST_ADDED)?]),
        3 => (gap..gap, (0..short_len(rand, 16)?).map(|_| rand.next() as u8).collect()),
        4 => (gap..gap, input.bytes[part?].repeat(short_len(rand, 8)?)),
        5 => (gap..gap, donor[short_range(rand, donor.len())?].to_vec()),
        6 => (part?, donor[short_range(rand, donor.len())?].to_vec()),
        _ => (counted, donor[short_range(rand, donor.len())?].to_vec()),
    };
    input.replace(old, &new[..new.len().min(MOST_ADDED)]);
    Some(())
}
