//! Bypasses the checksums that have been recognised, and repairs an input before anything is concluded
//! from it. So whatever is kept or saved has run on the program as it is.

use super::Evaluator;
use crate::corpus::Origin;
use crate::mutate::Layout;
use anyhow::Result;
use libafl_bolts::rands::Rand;
use memchr::memmem;
use memrezz_abi::channel::flags::{BYPASS, LOG_COMPARISONS, WATCH};
use memrezz_abi::comparison::Comparison;
use memrezz_abi::evidence::kind;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use memrezz_target::executor::Request;
use rustc_hash::FxHashMap;

/// Of the batches. The others reach the code that deals with a wrong checksum.
const BYPASSING_SHARE: f64 = 0.9;
/// For repairs that bring nothing. What such an input showed stays new, and would come for ever.
const VAIN_REPAIRS: Terms = Terms::fixed(0.05, 50 * MILLISECOND);
const REPEATED_FAILURES: Terms = Terms::fixed(0.05, 100 * MILLISECOND);
/// Of the first account, which takes twenty times as long to earn it.
const PAUSE: u64 = 250 * MILLISECOND;
/// A repair may hit the wrong copy of a value, so a crash gets this many whatever they cost.
const FREE_REPAIRS: u32 = 4;
/// One checksum may cover another.
const MOST_ROUNDS: usize = 7;

#[derive(Clone, Copy)]
pub struct Checksum {
    pub site: u32,
    /// The operand that is read from the input.
    pub stored_side: usize,
    pub spelling: Spelling,
}

#[derive(Clone, Copy)]
pub enum Spelling {
    Binary(Layout),
    /// With leading zeroes.
    Text {
        radix: u32,
        digits: usize,
        is_upper: bool,
    },
}

impl Spelling {
    pub fn all() -> impl Iterator<Item = Self> {
        let texts = [(16, 16), (16, 8), (16, 4), (8, 6), (10, 10), (10, 5)].into_iter().flat_map(
            |(radix, digits)| [false, true].map(|is_upper| Self::Text { radix, digits, is_upper }),
        );
        // The narrowest first, since zeroes may lie before a checksum.
        let mut layouts: Vec<_> = Layout::all().filter(|it| it.width > 1).collect();
        layouts.reverse();
        layouts.into_iter().map(Self::Binary).chain(texts)
    }

    /// `None` if it does not fit.
    pub fn spell(self, value: u64) -> Option<Vec<u8>> {
        let (text, digits) = match self {
            Self::Binary(layout) => {
                return (value <= layout.most()).then(|| layout.encode(value).to_vec());
            }
            Self::Text { radix: 8, digits, .. } => (format!("{value:0digits$o}"), digits),
            Self::Text { radix: 10, digits, .. } => (format!("{value:0digits$}"), digits),
            Self::Text { digits, is_upper: false, .. } => (format!("{value:0digits$x}"), digits),
            Self::Text { digits, .. } => (format!("{value:0digits$X}"), digits),
        };
        (text.len() == digits).then(|| text.into())
    }
}

impl Checksum {
    /// Writes the computed value over the first stored one from `from` on, or else before it. Returns
    /// where that ends.
    pub fn patch(&self, input: &mut [u8], mismatch: &Comparison, from: usize) -> Option<usize> {
        let spell = |side| self.spelling.spell(mismatch.unsigned(side));
        let (stored, computed) = (spell(self.stored_side)?, spell(1 - self.stored_side)?);
        let later = memmem::find(&input[from..], &stored).map(|at| from + at);
        let at = later.or_else(|| memmem::find(input, &stored))?;
        input[at..at + stored.len()].copy_from_slice(&computed);
        Some(at + stored.len())
    }
}

pub struct Checksums {
    pub known: Vec<Checksum>,
    vain_repairs: Account,
    repeated_failures: Account,
    /// By the keys of the runs that have failed behind a bypass.
    free_repairs: FxHashMap<u64, u32>,
}

impl Checksums {
    pub fn new(scheduler: &mut Scheduler) -> Self {
        Self {
            known: Vec::new(),
            vain_repairs: scheduler.open(VAIN_REPAIRS),
            repeated_failures: scheduler.open(REPEATED_FAILURES),
            free_repairs: FxHashMap::default(),
        }
    }
}

impl Evaluator<'_> {
    /// [`BYPASS`] or 0. With the first, a run's outcome must go to one of the methods below.
    pub fn bypass_flag(&mut self) -> u32 {
        if self.checksums.known.is_empty()
            || !self.meter.scheduler.allows(self.checksums.vain_repairs)
        {
            return 0;
        }
        let bypassed = &mut self.meter.executor.batch_mut().channel.bypassed;
        bypassed.clear();
        self.checksums.known.iter().for_each(|checksum| bypassed.push(checksum.site));
        BYPASS
    }

    pub fn bypass_flag_for_batch(&mut self) -> u32 {
        let flag = self.bypass_flag();
        if flag != 0 && self.state.rand.coinflip(BYPASSING_SHARE) { flag } else { 0 }
    }

    pub fn consider_bypassed(
        &mut self,
        input: &[u8],
        origin: Origin,
        novelty: Signals,
    ) -> Result<()> {
        let (started, entries) = (self.meter.now(), self.state.corpus.entries.len());
        let is_stale =
            |it: &Self| novelty == Signals::EDGE && !it.state.features.is_new(&it.meter.last.run);
        let mismatches = self.mismatches(input)?;
        // Often an earlier input of the batch has brought the same edges.
        if is_stale(self) {
            return Ok(());
        }
        if let Some(repaired) = self.repair(input, mismatches)? {
            self.consider(&repaired, origin, novelty)?;
        }
        if self.state.corpus.entries.len() == entries {
            self.meter.charge_since(self.checksums.vain_repairs, started);
        }
        Ok(())
    }

    /// The executor must still hold the run that failed.
    pub fn handle_bypassed_failure(&mut self, input: &[u8], origin: Origin) -> Result<()> {
        let Some(run) = self.meter.executor.failed_runs().take_last() else { return Ok(()) };
        // Mostly it is the same bug again, and each repair takes several processes.
        let Checksums { vain_repairs, repeated_failures, .. } = self.checksums;
        let free = self.checksums.free_repairs.get(&run.key).copied().unwrap_or(FREE_REPAIRS);
        if free == 0 && !self.meter.scheduler.allows(repeated_failures) {
            return Ok(());
        }
        let (started, crashes) = (self.meter.now(), self.state.stats.totals.crashes);
        let mismatches = self.mismatches(input)?;
        let was_innocent = mismatches.is_empty();
        let repaired = self.repair(input, mismatches)?.unwrap_or_else(|| input.to_vec());
        if run.report.kind != kind::LEAK {
            self.consider(&repaired, origin, Signals::EDGE)?;
        } else if let request = Request::thorough(0, self.meter.patiently(0).timeout)
            && let Some(failure) = self.meter.inspect_as(&repaired, request)?
        {
            self.handle_failure(&repaired, origin, failure)?;
        }
        self.meter.charge_since(repeated_failures, started);
        let is_lost = run.report.is_crash() && self.state.stats.totals.crashes == crashes;
        self.checksums
            .free_repairs
            .insert(run.key, if is_lost { free.saturating_sub(1) } else { 0 });
        if is_lost {
            self.meter.charge_since(vain_repairs, started);
            // It may need the inputs before it. Only runs without a bypass can give the evidence.
            if was_innocent || free == 1 {
                self.meter.scheduler.forfeit(vain_repairs);
                self.meter.scheduler.charge(vain_repairs, PAUSE);
            }
            if free == FREE_REPAIRS {
                self.state.events.note(format!(
                    "a crash ({}) behind a bypassed checksum did not recur without the bypass, so it is not saved",
                    run.report.kind
                ));
            }
        }
        Ok(())
    }

    /// `input` with its checksums put right, or `None` if they cannot be.
    pub fn repaired(&mut self, input: &[u8]) -> Result<Option<Vec<u8>>> {
        let mismatches = self.mismatches(input)?;
        self.repair(input, mismatches)
    }

    fn repair(&mut self, input: &[u8], mut mismatches: Vec<Comparison>) -> Result<Option<Vec<u8>>> {
        let mut input = input.to_vec();
        for round in 0..MOST_ROUNDS {
            if self.meter.is_over() || mismatches.is_empty() {
                break;
            }
            // A copied part has the same stored value as its original, so later rounds try other places.
            let mut from = if round == 0 { 0 } else { self.state.rand.between(0, input.len()) };
            let mut is_patched = false;
            for mismatch in &mismatches {
                let checksum = self.checksums.known.iter().find(|it| it.site == mismatch.site);
                if let Some(end) = checksum.and_then(|it| it.patch(&mut input, mismatch, from)) {
                    (from, is_patched) = (end, true);
                }
            }
            if !is_patched {
                // The program may not mind this one.
                return Ok(Some(input));
            }
            mismatches = self.mismatches(&input)?;
        }
        Ok((mismatches.is_empty() && !self.meter.is_over()).then_some(input))
    }

    /// Those that a run of `input` is let past, up to its end or its failure.
    fn mismatches(&mut self, input: &[u8]) -> Result<Vec<Comparison>> {
        if self.meter.is_over() {
            return Ok(Vec::new());
        }
        let executor = &mut self.meter.executor;
        let watched = self.checksums.known.iter().map(|it| it.site).collect();
        let earlier = std::mem::replace(&mut executor.batch_mut().channel.watched, watched);
        self.meter.inspect(input, LOG_COMPARISONS | WATCH | BYPASS | self.logging.element_flags)?;
        let executor = &mut self.meter.executor;
        executor.failed_runs().take_last();
        executor.batch_mut().channel.watched = earlier;
        Ok(executor
            .comparisons()
            .iter()
            .filter(|it| {
                !it.is_equal() && self.checksums.known.iter().any(|own| own.site == it.site)
            })
            .copied()
            .collect())
    }
}
