//! Logs an entry's comparisons, and puts one operand where the other appears in the input.

use super::screen::{batch_size, screen};
use crate::corpus::{EntryId, Purpose};
use crate::evaluator::Evaluator;
use crate::mutate::{Plan, Planner};
use crate::stage::{Stage, Turn};
use anyhow::Result;
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_abi::channel::flags;
use memrezz_abi::comparison::shape::IS_BYTES;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const TERMS: Terms = Terms::by_results(0.15, 100 * MILLISECOND);
/// Other entries leave this much of the budget to favoured ones.
const RESERVE: u64 = 50 * MILLISECOND;

const MAX_PATCHES: usize = 512;
const FEWEST_PATCHES: usize = 16;
const TAIL_LEN: usize = 32;
/// Colouring is worth its runs when more matches than this had to be passed over.
const AMBIGUOUS_MATCHES: usize = 32;
const MAX_COLOURING_RUNS: usize = 48;

pub struct InputToState {
    planner: Planner,
    /// For the entries that have had a plan: the turn in which they get the next.
    next_turns: FxHashMap<EntryId, u32>,
}

impl Stage for InputToState {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let corpus = &evaluator.state.corpus;
        let turns = corpus.entries[turn.id].turns;
        let is_due = turns >= self.next_turns.get(&turn.id).copied().unwrap_or(0)
            && (turn.budget > RESERVE || corpus.is_favoured(turn.id))
            && (turn.purpose == Purpose::Edges || !evaluator.logging.has_budget())
            && corpus.affordable_runs(MAX_PATCHES, turn.cost) >= FEWEST_PATCHES;
        if !is_due {
            return Ok(());
        }
        // A plan is a random sample, so an entry that keeps getting turns gets further ones.
        self.next_turns.insert(turn.id, turns.saturating_mul(2).saturating_add(4));

        let extended = extend(turn, evaluator)?.map(|parent| Turn { parent, ..*turn });
        let turn = extended.as_ref().unwrap_or(turn);
        let mut plan = self.plan(turn, &turn.parent, evaluator)?;
        if plan.passed_over > AMBIGUOUS_MATCHES
            && let Some(coloured) = colour(turn, evaluator)?
        {
            plan = self.plan(turn, &coloured, evaluator)?;
        }
        self.planner.note_tried(&plan);
        plan.words.iter().for_each(|word| evaluator.state.dictionary.add_observed(word));
        run_patches(turn, &plan, evaluator)
    }
}

impl InputToState {
    pub fn new(decodes: bool) -> Self {
        Self { planner: Planner::new(decodes), next_turns: FxHashMap::default() }
    }

    /// `input` is as long as the turn's entry, so its patches fit that too.
    fn plan(&mut self, turn: &Turn, input: &[u8], evaluator: &mut Evaluator) -> Result<Plan> {
        /// A length that the target asks for is worth more room than a random mutant gets.
        const ROOM: usize = 4096;
        let Some((_, comparisons)) =
            turn.explore(input, flags::LOG_COMPARISONS, "colour", evaluator)?
        else {
            return Ok(Plan::default());
        };
        let state = &mut evaluator.state;
        let max_len = (input.len() + ROOM).min(state.options.max_len);
        Ok(self.planner.plan(input, &comparisons, max_len, &mut state.rand))
    }
}

/// A target that reads into a zeroed buffer compares bytes which the input does not have yet, and
/// `std::string` compares no more than the input has. Returns the entry with a tail to patch, if that
/// fills in zeroes or lengthens a comparison, and changes no edge.
fn extend(turn: &Turn, evaluator: &mut Evaluator) -> Result<Option<Vec<u8>>> {
    /// Digits can be recognised both as bytes and as numbers.
    const ALPHABET: &[u8] = b"123456789   ";
    if evaluator.state.corpus.is_slow(turn.cost) {
        return Ok(None);
    }
    let room = TAIL_LEN.min(evaluator.state.options.max_len.saturating_sub(turn.parent.len()));
    let rand = &mut evaluator.state.rand;
    let tail = (0..room).map(|_| ALPHABET[rand.below_or_zero(ALPHABET.len())]);
    let extended: Vec<u8> = turn.parent.iter().copied().chain(tail).collect();
    let (mut zeroes, mut longest, mut runs) = (Vec::new(), Vec::new(), Vec::new());
    for input in [&turn.parent, &extended] {
        if !turn.probe(input, flags::LOG_COMPARISONS, "colour", evaluator)? {
            return Ok(None);
        }
        let comparisons = evaluator.meter.executor.comparisons().iter();
        let strings = comparisons.clone().filter(|it| it.has(IS_BYTES));
        longest.push(strings.map(|it| it.operand(0).len().min(it.operand(1).len())).max());
        let operands = comparisons.flat_map(|c| [c.operand(0), c.operand(1)]);
        zeroes.push(operands.flatten().filter(|&&byte| byte == 0).count());
        runs.push(evaluator.meter.last.run.clone());
    }
    let is_read = (zeroes[1] < zeroes[0] || longest[1] > longest[0])
        && runs[0].differing_edges(&runs[1]).is_empty();
    Ok(is_read.then_some(extended))
}

/// Randomises what it can without changing the edges, so that operands appear in fewer places.
fn colour(turn: &Turn, evaluator: &mut Evaluator) -> Result<Option<Vec<u8>>> {
    let Some((original, _)) = turn.explore(&turn.parent, 0, "colour", evaluator)? else {
        return Ok(None);
    };
    let mut coloured = turn.parent.clone();
    let mut ranges = VecDeque::from_iter(std::iter::once(0..coloured.len()));
    for _ in 0..evaluator.state.corpus.affordable_runs(MAX_COLOURING_RUNS, turn.cost) {
        let Some(range) = ranges.pop_front() else { break };
        let rand = &mut evaluator.state.rand;
        coloured[range.clone()].iter_mut().for_each(|byte| *byte = of_same_class(*byte, rand));
        let is_same = turn.explore(&coloured, 0, "colour", evaluator)?.is_some_and(|(run, _)| {
            original
                .differing_edges(&run)
                .into_iter()
                .all(|edge| evaluator.state.features.is_unstable(edge))
        });
        if !is_same {
            coloured[range.clone()].copy_from_slice(&turn.parent[range.clone()]);
            let middle = range.start.midpoint(range.end);
            if range.len() > 1 {
                ranges.extend([range.start..middle, middle..range.end]);
            }
        }
    }
    Ok((coloured != turn.parent).then_some(coloured))
}

fn run_patches(turn: &Turn, plan: &Plan, evaluator: &mut Evaluator) -> Result<()> {
    let count = evaluator.state.corpus.affordable_runs(MAX_PATCHES, turn.cost);
    let (mut patches, mut patched) = (plan.patches.iter().take(count).peekable(), Vec::new());
    while patches.peek().is_some() && !evaluator.meter.is_over() && !turn.is_overdrawn(evaluator) {
        let (flags, size) =
            (evaluator.log_flags(turn.purpose), batch_size(turn.cost, &evaluator.meter));
        let batch = evaluator.meter.executor.batch_mut();
        batch.clear();
        for patch in patches.by_ref().take(size) {
            patched.clone_from(&turn.parent);
            patch.apply(&mut patched);
            if !evaluator.tried.is_repeat(&patched, flags & flags::LOGS, turn.cost) {
                batch.push(&patched);
            }
        }
        screen(turn, "its", flags, evaluator)?;
    }
    Ok(())
}

/// A digit stays a digit and a letter a letter, so that text still parses.
fn of_same_class(byte: u8, rand: &mut StdRand) -> u8 {
    let (first, last) = match byte {
        b'0'..=b'9' => (b'1', b'9'),
        b'a'..=b'z' => (b'a', b'z'),
        b'A'..=b'Z' => (b'A', b'Z'),
        _ => (1, u8::MAX),
    };
    rand.between(first.into(), last.into()) as u8
}
