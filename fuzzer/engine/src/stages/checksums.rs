//! Recognises checksums: comparisons of a value in the input with one that many of its bytes change.

use crate::evaluator::{Checksum, Evaluator, Spelling};
use crate::stage::{Stage, Turn};
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memchr::memmem;
use memrezz_abi::channel::MAX_BYPASSED;
use memrezz_abi::channel::flags::{LOG_COMPARISONS, WATCH};
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::MAY_BYPASS;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use memrezz_output::signals::CHECKSUMS;
use rustc_hash::{FxHashMap, FxHashSet};

const TERMS: Terms = Terms::fixed(0.005, 30 * MILLISECOND);
/// More bytes than a field has must each give the computed value another value.
const LEAST_INFLUENCES: usize = 6;
const MOST_PROBES: usize = 48;
/// They lie this near to a byte that has spoilt the checksum.
const NEAR: usize = 24;
/// Counts and lengths are smaller than this far more often than checksums are.
const LEAST_VALUE: u64 = 1 << 10;

#[derive(Default)]
pub struct ChecksumStage {
    /// How often each site has looked like one.
    suspicions: FxHashMap<u32, u32>,
}

impl Stage for ChecksumStage {
    fn terms(&self) -> Option<Terms> {
        Some(TERMS)
    }

    fn signal(&self) -> Option<&'static str> {
        Some(CHECKSUMS)
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        if turn.parent.is_empty()
            || evaluator.checksums.known.len() == MAX_BYPASSED
            || evaluator.state.corpus.is_slow(turn.cost)
        {
            return Ok(());
        }
        let at = evaluator.state.rand.below_or_zero(turn.parent.len());
        let spoilt = changed(&turn.parent, at, evaluator);
        let Some((_, comparisons)) =
            turn.explore(&spoilt, LOG_COMPARISONS, CHECKSUMS, evaluator)?
        else {
            return Ok(());
        };
        let is_unknown = |it: &&Comparison| {
            it.has(MAY_BYPASS)
                && evaluator.checksums.known.iter().all(|known| known.site != it.site)
        };
        // The run stops soon after a wrong one.
        let suspects = comparisons.iter().rev().filter(is_unknown).take(8);
        let mut suspects = suspects.filter_map(|it| Some((it, suspect(&spoilt, it)?)));
        let is_due = |(it, _): &(&Comparison, _)| {
            let count = self.suspicions.entry(it.site).or_default();
            *count += 1;
            *count <= 4 || count.is_power_of_two()
        };
        if let Some((mismatch, checksum)) = suspects.find(is_due)
            && is_confirmed(turn, &spoilt, at, mismatch, checksum, evaluator)?
        {
            evaluator.checksums.known.push(checksum);
            evaluator.state.stats.checksums += 1;
        }
        Ok(())
    }
}

fn changed(input: &[u8], at: usize, evaluator: &mut Evaluator) -> Vec<u8> {
    let mut changed = input.to_vec();
    changed[at] ^= 1 << evaluator.state.rand.below_or_zero(5);
    changed
}

fn suspect(input: &[u8], mismatch: &Comparison) -> Option<Checksum> {
    let mut all = Spelling::all().flat_map(|it| [0, 1].map(|side| (it, side)));
    let (spelling, stored_side) = all.find(|&(spelling, stored)| {
        let is_present =
            |side| Some(memmem::find(input, &spelling.spell(mismatch.unsigned(side))?).is_some());
        mismatch.unsigned(1 - stored) >= LEAST_VALUE
            && is_present(stored) == Some(true)
            && is_present(1 - stored) == Some(false)
    })?;
    Some(Checksum { site: mismatch.site, stored_side, spelling })
}

/// Whether a patch puts it right, and bytes near `spoilt_at` change what is computed.
fn is_confirmed(
    turn: &Turn,
    input: &[u8],
    spoilt_at: usize,
    mismatch: &Comparison,
    checksum: Checksum,
    evaluator: &mut Evaluator,
) -> Result<bool> {
    let operands = |it: &Comparison| {
        [checksum.stored_side, 1 - checksum.stored_side].map(|side| it.unsigned(side))
    };
    let watch = |input: &[u8], evaluator: &mut Evaluator| {
        evaluator.meter.executor.batch_mut().channel.watched =
            [checksum.site].into_iter().collect();
        let seen = turn.explore(input, LOG_COMPARISONS | WATCH, CHECKSUMS, evaluator)?;
        let own = seen.iter().flat_map(|(_, all)| all).filter(|it| it.site == checksum.site);
        anyhow::Ok(own.map(operands).collect::<Vec<_>>())
    };
    let ([stored, computed], mut patched) = (operands(mismatch), input.to_vec());
    checksum.patch(&mut patched, mismatch, spoilt_at.saturating_sub(size_of::<u64>()));
    if !watch(&patched, evaluator)?.contains(&[computed; 2]) {
        return Ok(false);
    }
    let mut values = FxHashSet::from_iter([stored, computed]);
    let near = (1..=NEAR).flat_map(|step| [spoilt_at.wrapping_sub(step), spoilt_at + step]);
    for at in near.filter(|&at| at < input.len()).take(MOST_PROBES) {
        let seen = watch(&changed(input, at, evaluator), evaluator)?;
        values
            .extend(seen.into_iter().find(|it| it[0] == stored && it[1] != stored).map(|it| it[1]));
        if values.len() >= 2 + LEAST_INFLUENCES {
            return Ok(true);
        }
    }
    Ok(false)
}
