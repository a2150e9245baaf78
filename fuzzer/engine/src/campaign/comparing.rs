//! Logs an entry's comparisons, and runs the patches that they suggest.

use super::Campaign;
use super::turn::Turn;
use crate::cost::{Allowance, MILLISECOND};
use crate::mutate::Plan;
use crate::schedule::Purpose;
use anyhow::Result;
use libafl::state::HasRand;
use libafl_bolts::rands::{Rand, StdRand};
use memrezz_abi::channel::flags;
use std::collections::VecDeque;

pub const ALLOWANCE: Allowance = Allowance::new(0.15, 100 * MILLISECOND);
/// Other entries leave this much of the allowance to champions.
const RESERVE: u64 = 50 * MILLISECOND;

const MAX_PATCHES: usize = 512;
const FEWEST_PATCHES: usize = 16;
const TAIL_LEN: usize = 32;
/// Colouring is worth its runs when more matches than this had to be passed over.
const AMBIGUOUS_MATCHES: usize = 32;
const MAX_COLOURING_RUNS: usize = 48;

impl Campaign<'_> {
    pub(super) fn compare_if_due(&mut self, turn: &Turn) -> Result<()> {
        let started = self.now();
        let is_too_slow = self.affordable_runs(MAX_PATCHES, turn.cost) < FEWEST_PATCHES;
        let entry = &mut self.entries[turn.id.0];
        let is_champion =
            entry.member.is_some_and(|member| self.schedule.edges.is_champion(member));
        let is_affordable = self.comparing.left(started) > if is_champion { 0 } else { RESERVE };
        let is_second_in_line = turn.purpose == Purpose::Memory && self.logging.is_rationed();
        if entry.turns < entry.compares_at_turn
            || !is_affordable
            || is_second_in_line
            || is_too_slow
        {
            return Ok(());
        }
        // A plan is a random sample, so an entry that keeps getting turns gets further ones.
        entry.compares_at_turn = entry.turns.saturating_mul(2).saturating_add(4);

        let extended = self.extend(turn)?.map(|parent| Turn { parent, ..*turn });
        let turn = extended.as_ref().unwrap_or(turn);
        let mut plan = self.plan(turn, &turn.parent)?;
        if plan.passed_over > AMBIGUOUS_MATCHES
            && let Some(coloured) = self.colour(turn)?
        {
            plan = self.plan(turn, &coloured)?;
        }
        self.patcher.note_tried(&plan);
        plan.words.iter().for_each(|word| self.dictionary.add_observed(word));
        self.run_patches(turn, &plan)?;
        self.comparing.spend(self.now() - started);
        Ok(())
    }

    /// A target that reads into a zeroed buffer compares bytes which the input does not have yet.
    /// Returns the entry with a tail to patch, if that fills in zeroes and changes no edge.
    fn extend(&mut self, turn: &Turn) -> Result<Option<Vec<u8>>> {
        /// Digits can be recognised both as bytes and as numbers.
        const ALPHABET: &[u8] = b"123456789   ";
        if self.is_slow(turn.cost) {
            return Ok(None);
        }
        let room = TAIL_LEN.min(self.options.max_len.saturating_sub(turn.parent.len()));
        let rand = self.state.rand_mut();
        let tail = (0..room).map(|_| ALPHABET[rand.below_or_zero(ALPHABET.len())]);
        let extended: Vec<u8> = turn.parent.iter().copied().chain(tail).collect();
        let mut zeroes = [0; 2];
        let mut runs = Vec::new();
        for (input, zeroes) in [&turn.parent, &extended].into_iter().zip(&mut zeroes) {
            if !self.finishes(turn, input, flags::LOG_COMPARISONS, "colour")? {
                return Ok(None);
            }
            let comparisons = self.executor.client.comparisons().iter();
            let operands = comparisons.flat_map(|c| [c.operand(0), c.operand(1)]);
            *zeroes = operands.flatten().filter(|&&byte| byte == 0).count();
            runs.push(self.executor.run().clone());
        }
        let is_read = zeroes[1] < zeroes[0] && runs[0].differing_edges(&runs[1]).is_empty();
        Ok(is_read.then_some(extended))
    }

    /// `input` is as long as the turn's entry, so its patches fit that too.
    fn plan(&mut self, turn: &Turn, input: &[u8]) -> Result<Plan> {
        /// A length that the target asks for is worth more room than a random mutant gets.
        const ROOM: usize = 4096;
        if !self.finishes(turn, input, flags::LOG_COMPARISONS, "colour")? {
            return Ok(Plan::default());
        }
        let max_len = (input.len() + ROOM).min(self.options.max_len);
        Ok(self.patcher.plan(
            input,
            self.executor.client.comparisons(),
            max_len,
            self.state.rand_mut(),
        ))
    }

    /// Randomises what it can without changing the edges, so that operands appear in fewer places.
    fn colour(&mut self, turn: &Turn) -> Result<Option<Vec<u8>>> {
        if !self.finishes(turn, &turn.parent, 0, "colour")? {
            return Ok(None);
        }
        let original = self.executor.run().clone();
        let mut coloured = turn.parent.clone();
        let mut ranges = VecDeque::from_iter(std::iter::once(0..coloured.len()));
        for _ in 0..self.affordable_runs(MAX_COLOURING_RUNS, turn.cost) {
            let Some(range) = ranges.pop_front() else { break };
            let rand = self.state.rand_mut();
            coloured[range.clone()].iter_mut().for_each(|byte| *byte = of_same_class(*byte, rand));
            let is_same = self.finishes(turn, &coloured, 0, "colour")? && {
                let differing = original.differing_edges(self.executor.run());
                differing.into_iter().all(|edge| self.feature_set().is_unstable(edge))
            };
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

    fn run_patches(&mut self, turn: &Turn, plan: &Plan) -> Result<()> {
        let mut patches =
            plan.patches.iter().take(self.affordable_runs(MAX_PATCHES, turn.cost)).peekable();
        let mut patched = Vec::new();
        while patches.peek().is_some() && !self.is_over() {
            let log_flags = self.logging.flags_for(turn.purpose, self.now());
            self.executor.client.clear_batch();
            for patch in patches.by_ref().take(self.batch_size(turn.cost)) {
                patched.clone_from(&turn.parent);
                patch.apply(&mut patched);
                if !self.tried.is_repeat(&patched, log_flags, turn.cost) {
                    self.executor.client.push(&patched);
                }
            }
            self.screen(turn.origin("its"), log_flags, turn.cost)?;
            self.report_if_due()?;
        }
        Ok(())
    }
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
