//! Solves comparisons that no patch does, by the distance between their operands.
//!
//! It watches only the branches of which some side has never been taken. It finds the bytes that move
//! their operands, and then changes those until the comparison turns.

mod descent;
mod gap;

use crate::corpus::Purpose;
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use anyhow::Result;
use descent::Descent;
use gap::Gap;
use libafl_bolts::rands::Rand;
use memchr::memmem;
use memrezz_abi::channel::flags::{LOG_COMPARISONS, WATCH};
use memrezz_abi::comparison::shape::{IS_BYTES, IS_POINTER};
use memrezz_abi::comparison::{Comparison, MAX_OPERAND_BYTES, SiteSet};
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use memrezz_output::signals::OPERANDS;
use memrezz_target::blocks::Graph;
use rustc_hash::FxHashMap;
use std::ops::Range;

const TERMS: Terms = Terms::by_results(0.03, 10 * MILLISECOND)
    .within(6.0)
    .when_stalled(0.3)
    .with_patience(500 * MILLISECOND);
const MOST_PROBES: usize = 96;
const MOST_GOALS: usize = 48;
const MOST_DESCENTS: usize = 6;
const RUNS_PER_DESCENT: usize = 64;

/// A comparison's site, and how many the run had listed there before.
type Occurrence = (u32, u32);
type Operands = FxHashMap<Occurrence, Comparison>;

pub struct OperandStage {
    graph: Graph,
    /// The sites whose branches were not known to have been taken every way, with their blocks.
    open: FxHashMap<u32, u32>,
    /// Holds at least those.
    watched: SiteSet,
    closed_since_watched: usize,
    /// How often each has been a goal.
    tries: FxHashMap<u32, u32>,
}

struct Goal {
    occurrence: Occurrence,
    comparison: Comparison,
    /// Those that move its operands.
    bytes: Vec<usize>,
}

impl Stage for OperandStage {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn signal(&self) -> Option<&'static str> {
        Some(OPERANDS)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        if turn.purpose != Purpose::Edges || evaluator.state.corpus.is_slow(turn.cost) {
            return Ok(());
        }
        let mut goals = self.choose_goals(turn, evaluator)?;
        if goals.is_empty() {
            return Ok(());
        }
        evaluator.meter.executor.batch_mut().channel.watched =
            goals.iter().map(|it| it.occurrence.0).collect();
        find_influences(&mut goals, turn, evaluator)?;
        let mut descents = 0;
        for goal in goals {
            if descents > 0 && turn.is_overdrawn(evaluator) {
                break;
            }
            let site = goal.occurrence.0;
            if !goal.bytes.is_empty() && descents == MOST_DESCENTS || !self.is_open(site, evaluator)
            {
                continue;
            }
            *self.tries.entry(site).or_default() += 1;
            if goal.bytes.is_empty() {
                continue;
            }
            descents += 1;
            follow_long_bytes(&goal, turn, evaluator)?;
            // One that has resisted gets fewer tries, but longer ones.
            let runs = RUNS_PER_DESCENT * (1 + self.tries[&site].ilog2() as usize).min(8);
            let measure = |input: &[u8]| {
                let operands = watch(input, turn, evaluator)?;
                Ok(operands.get(&goal.occurrence).map(|it| Gap::of(it, &goal.comparison)))
            };
            let gap = Gap::of(&goal.comparison, &goal.comparison);
            Descent::new(turn.parent.clone(), gap, runs, measure).solve(goal.bytes)?;
        }
        Ok(())
    }
}

impl OperandStage {
    /// `None` if the compiler has said nothing of the target's branches.
    pub fn new(graph: Graph) -> Option<Self> {
        let open: FxHashMap<_, _> = graph.sites().collect();
        let (watched, tries) = (open.keys().copied().collect(), FxHashMap::default());
        (!open.is_empty()).then_some(Self { graph, open, watched, closed_since_watched: 0, tries })
    }

    fn is_open(&mut self, site: u32, evaluator: &Evaluator) -> bool {
        let is_taken = |edge| evaluator.state.features.has_taken(edge);
        let is_open = self
            .open
            .get(&site)
            .is_some_and(|&it| self.graph.untaken(it, is_taken).next().is_some());
        self.closed_since_watched += usize::from(!is_open && self.open.remove(&site).is_some());
        is_open
    }

    /// One occurrence for each of some open sites, the least tried first.
    fn choose_goals(&mut self, turn: &Turn, evaluator: &mut Evaluator) -> Result<Vec<Goal>> {
        if 32 * self.closed_since_watched > self.open.len() {
            (self.watched, self.closed_since_watched) = (self.open.keys().copied().collect(), 0);
        }
        evaluator.meter.executor.batch_mut().channel.watched = self.watched;
        let mut all = Vec::from_iter(watch(&turn.parent, turn, evaluator)?);
        all.retain(|((site, _), it)| !it.has(IS_POINTER) && self.is_open(*site, evaluator));
        let rand = &mut evaluator.state.rand;
        let salt = rand.next() as u32;
        all.sort_by_cached_key(|&((site, _), _)| {
            (self.tries.get(&site).copied(), site ^ salt, rand.next())
        });
        all.dedup_by_key(|((site, _), _)| *site);
        // An entry is worth its probes as far as its freshest site is.
        let fewest = all.first().and_then(|((site, _), _)| self.tries.get(site));
        all.truncate(if rand.coinflip(1.0 / f64::from(1 + fewest.unwrap_or(&0))) {
            MOST_GOALS
        } else {
            0
        });

        Ok(all
            .into_iter()
            .map(|(occurrence, comparison)| Goal { occurrence, comparison, bytes: Vec::new() })
            .collect())
    }
}

fn watch(input: &[u8], turn: &Turn, evaluator: &mut Evaluator) -> Result<Operands> {
    let seen = turn.explore(input, LOG_COMPARISONS | WATCH, OPERANDS, evaluator)?;
    let mut counts = FxHashMap::<u32, u32>::default();
    let numbered = |comparison: Comparison| {
        let count = counts.entry(comparison.site).or_default();
        *count += 1;
        ((comparison.site, *count - 1), comparison)
    };
    Ok(seen.into_iter().flat_map(|(_, all)| all).map(numbered).collect())
}

/// A run lists only a part of long strings, so it takes several patches to reach a new edge.
fn follow_long_bytes(goal: &Goal, turn: &Turn, evaluator: &mut Evaluator) -> Result<()> {
    const MOST_PARTS: usize = 32;
    let (mut input, mut part) = (turn.parent.clone(), Some(goal.comparison));
    if goal.comparison.operand(0).len() < MAX_OPERAND_BYTES {
        return Ok(());
    }
    for _ in 0..MOST_PARTS {
        let Some(sides) =
            part.as_ref().filter(|it| it.has(IS_BYTES)).map(|it| [it.operand(0), it.operand(1)])
        else {
            break;
        };
        let place = |have: usize| Some((memmem::find(&input, sides[have])?, sides[1 - have]));
        let Some((at, want)) = place(0).or_else(|| place(1)) else { break };
        input.iter_mut().skip(at).zip(want).for_each(|(old, new)| *old = *new);
        part = watch(&input, turn, evaluator)?.remove(&goal.occurrence);
    }
    Ok(())
}

/// Changes ever smaller ranges. One that leaves every goal as it was is not looked into.
fn find_influences(goals: &mut [Goal], turn: &Turn, evaluator: &mut Evaluator) -> Result<()> {
    let mut pending: Vec<Range<usize>> =
        Vec::from_iter((!turn.parent.is_empty()).then_some(0..turn.parent.len()));
    for _ in 0..MOST_PROBES {
        let Some(range) = pending.pop() else { break };
        let (mut changed, rand) = (turn.parent.clone(), &mut evaluator.state.rand);
        // A low bit keeps most letters letters, and most small numbers small.
        changed[range.clone()].iter_mut().for_each(|byte| *byte ^= 1 << rand.below_or_zero(2));
        let (operands, mut matters) = (watch(&changed, turn, evaluator)?, false);
        for goal in goals.iter_mut() {
            let has_moved = |it: &Comparison| {
                (0..2).any(|side| it.operand(side) != goal.comparison.operand(side))
            };
            let has_moved = operands.get(&goal.occurrence).map(has_moved);
            matters |= has_moved != Some(false);
            goal.bytes.extend((has_moved == Some(true) && range.len() == 1).then_some(range.start));
        }
        if matters && range.len() > 1 {
            // Halves of a few bytes would mostly cost a probe and save none.
            let step = if range.len() <= 4 { 1 } else { range.len().div_ceil(2) };
            let mut parts: Vec<_> =
                range.clone().step_by(step).map(|at| at..range.end.min(at + step)).collect();
            if evaluator.state.rand.coinflip(0.5) {
                parts.reverse();
            }
            pending.extend(parts);
        }
    }
    Ok(())
}
