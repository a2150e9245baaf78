//! Shortens an entry, keeping what it was kept for.

use crate::corpus::{Purpose, Reasons};
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use memrezz_abi::channel::flags;
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};

/// It finds nothing itself, so it cannot be paid by results. Each entry is trimmed only once.
const TERMS: Terms = Terms::fixed(0.08, 50 * MILLISECOND);

const MAX_RUNS: usize = 128;
const SHORTEST: usize = 4;
/// Seeds and memory finds keep this much: bytes that change no edge yet may be their next step.
const SHORTEST_WITH_SPARE: usize = 64;

/// What a shorter input must still show.
struct Goal {
    /// In order.
    edges: Vec<u32>,
    reasons: Reasons,
}

impl Goal {
    /// From the last run, which was of the whole entry. `None` if that run left nothing to aim for.
    fn new(purpose: Purpose, mut reasons: Reasons, evaluator: &Evaluator) -> Option<Self> {
        let run = &evaluator.meter.last.run;
        let is_stable = |edge: &u32| !evaluator.state.features.is_unstable(*edge);
        reasons.hits.retain(|hit| run.bucket_of(hit.edge) == hit.bucket() && is_stable(&hit.edge));
        reasons.features.retain(|feature| run.shows(feature));
        let stable = run.hits.iter().map(|hit| hit.edge).filter(is_stable);
        let edges = if purpose == Purpose::Edges { stable.collect() } else { Vec::new() };
        (!edges.is_empty() || !reasons.features.is_empty()).then_some(Self { edges, reasons })
    }

    fn is_met_by(&self, run: &Run) -> bool {
        let mut taken = run.hits.iter().map(|hit| hit.edge);
        self.edges.iter().all(|&edge| taken.find(|&other| other >= edge) == Some(edge))
            && self.reasons.hits.iter().all(|hit| run.bucket_of(hit.edge) == hit.bucket())
            && self.reasons.features.iter().all(|feature| run.shows(feature))
    }
}

/// Of the entries that were kept for this purpose. Each has a budget of its own.
pub struct Trim(pub Purpose);

impl Stage for Trim {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let is_for_edges = self.0 == Purpose::Edges;
        let is_due = turn.purpose == self.0 && (is_for_edges || evaluator.may_log());
        let entry = &mut evaluator.state.corpus.entries[turn.id];
        let is_own = entry.member.is_some() == is_for_edges;
        let Some(reasons) = entry.reasons.take_if(|_| is_due && is_own) else { return Ok(()) };
        let started = evaluator.meter.now();
        trim(turn, *reasons, evaluator)?;
        if !is_for_edges {
            evaluator.charge_logging_since(started);
        }
        Ok(())
    }
}

fn trim(turn: &mut Turn, mut reasons: Reasons, evaluator: &mut Evaluator) -> Result<()> {
    let entry = &evaluator.state.corpus.entries[turn.id];
    let has_edge_finds = entry.member.is_some() && !reasons.hits.is_empty();
    let shortest = if has_edge_finds && !entry.is_given { SHORTEST } else { SHORTEST_WITH_SPARE };
    // When edges alone would have kept it, it is trimmed as a campaign on edges would trim it.
    let by_edges_alone = entry.member.is_some() && evaluator.logging.has_budget();
    let mut features =
        if by_edges_alone { std::mem::take(&mut reasons.features) } else { Vec::new() };
    features.retain(|feature| !feature.is_inline());
    let listing = evaluator.logging.flags | evaluator.logging.element_flags | flags::LIST_KNOWN;
    let flags = if reasons.features.is_empty() { 0 } else { listing };
    if turn.parent.len() <= shortest || !turn.probe(&turn.parent, flags, "trim", evaluator)? {
        return Ok(());
    }
    let Some(goal) = Goal::new(turn.purpose, reasons, evaluator) else { return Ok(()) };
    let mut bypass = evaluator.bypass_flag();
    // It may have been kept for a wrong checksum.
    if bypass != 0
        && try_candidate(turn, turn.parent.clone(), &goal, flags | bypass, evaluator)?.is_none()
    {
        bypass = 0;
    }
    let mut best = shorten(turn, &goal, shortest, flags | bypass, evaluator)?;
    if bypass != 0
        && let Some((unsealed, ..)) = best.take()
        && let Some(repaired) = evaluator.repaired(&unsealed)?
    {
        best = try_candidate(turn, repaired, &goal, flags, evaluator)?;
    }
    let Some((trimmed, run, cost)) = best else { return Ok(()) };
    let keeps_features = features.is_empty()
        || !evaluator.state.corpus.is_slow(cost)
            && turn.probe(&trimmed, listing, "trim", evaluator)?
            && features.iter().all(|feature| evaluator.meter.last.run.shows(feature));

    let State { corpus, stats, folder, .. } = &mut evaluator.state;
    let entry = &mut corpus.entries[turn.id];
    // A slow run during trimming may have been kept, and have replaced this entry.
    if entry.is_retired {
        return Ok(());
    }
    (entry.input, entry.cost) = (trimmed[..].into(), entry.cost.min(cost));
    let original = std::mem::replace(&mut turn.parent, trimmed);
    stats.totals.trimmed_bytes += (original.len() - turn.parent.len()) as u64;
    turn.cost = entry.cost;
    if let Some(member) = entry.member {
        corpus.edges.shrink(member, cost, turn.parent.len(), &run.hits);
    }
    if !keeps_features {
        entry.untrimmed = Some(original.into());
    } else if !entry.is_given {
        folder.write(&entry.file.path, &turn.parent)?;
    }
    Ok(())
}

/// An input that meets the goal, with its run and its cost.
type Shorter = (Vec<u8>, Run, u64);

fn try_candidate(
    turn: &Turn,
    candidate: Vec<u8>,
    goal: &Goal,
    flags: u32,
    evaluator: &mut Evaluator,
) -> Result<Option<Shorter>> {
    let has_finished = turn.probe(&candidate, flags, "trim", evaluator)?;
    let last = &evaluator.meter.last;
    Ok((has_finished && goal.is_met_by(&last.run))
        .then(|| (candidate, last.run.clone(), last.cost)))
}

/// Removes ever smaller blocks.
fn shorten(
    turn: &Turn,
    goal: &Goal,
    shortest: usize,
    flags: u32,
    evaluator: &mut Evaluator,
) -> Result<Option<Shorter>> {
    let mut input = turn.parent.clone();
    let (mut best, mut runs) = (None, 0);
    let mut block = input.len().next_power_of_two() / 2;
    let max_runs = evaluator.state.corpus.affordable_runs(MAX_RUNS, turn.cost);
    while block > 0 && runs + input.len() / block <= max_runs {
        // From the end, since a removal shifts only what follows it.
        let mut end = input.len();
        while end >= block && input.len() >= shortest + block {
            let candidate = [&input[..end - block], &input[end..]].concat();
            if let Some(shorter) = try_candidate(turn, candidate, goal, flags, evaluator)? {
                input.clone_from(&shorter.0);
                best = Some(shorter);
            }
            (end, runs) = (end - block, runs + 1);
        }
        block /= 2;
    }
    Ok(best)
}
