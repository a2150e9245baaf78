//! Offers inputs to the companions, and runs them when their time has come.

use super::Campaign;
use super::entry::Origin;
use crate::companions::{Candidate, Companions};
use crate::stop;
use anyhow::Result;
use libafl::corpus::CorpusId;
use memrezz_abi::channel::flags;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

/// More than this many from one batch would crowd out the mutants of other entries.
const PATTERNS_PER_BATCH: usize = 8;
const OTHERS_PER_BATCH: usize = 4;
/// A mutant may take this many times as long as in the target, and a little more.
const SLOWDOWN: u64 = 20;
const START_PATIENCE: Duration = Duration::from_millis(200);

impl Campaign<'_> {
    /// To add to those of a batch.
    pub(super) fn pattern_flags(&self) -> u32 {
        let is_wanted = self.companions.as_ref().is_some_and(|own| own.backlog.wants_patterns());
        if is_wanted { flags::PATTERN } else { 0 }
    }

    /// The executor must hold the entry's run. A resume leaves out the entries that these
    /// companions have had.
    pub(super) fn offer_entry(&mut self, id: CorpusId, input: &[u8], is_pioneer: bool) {
        let (Some(companions), entry) = (&mut self.companions, &self.entries[id.0]) else { return };
        if entry.number >= self.totals.checked_entries.below(companions.identity) {
            let (input, cost, number) = (input.to_vec(), entry.cost, Some(entry.number));
            let candidate = Candidate { input, source: id, operation: "none", cost, number };
            let edges = || self.executor.run().hits.iter().map(|hit| hit.edge).collect();
            companions.backlog.add_entry(candidate, is_pioneer.then(edges));
        }
    }

    /// For the `slots` of the batch, which the target has finished under `flags`.
    pub(super) fn offer_mutants(&mut self, slots: Range<usize>, origin: Origin, flags: u32) {
        let (Some(companions), Origin::Mutant { parent, operation }) =
            (&mut self.companions, origin)
        else {
            return;
        };
        let (client, backlog) = (&self.executor.client, &mut companions.backlog);
        let candidate = |slot| {
            let (input, cost) = (client.input(slot).to_vec(), client.slot(slot).nanoseconds);
            Candidate { input, source: parent, operation, cost, number: None }
        };
        if flags & flags::PATTERN != 0 {
            let is_taken =
                |&slot: &usize| backlog.add_if_new(client.slot(slot).pattern, || candidate(slot));
            self.totals.patterns +=
                slots.clone().filter(is_taken).take(PATTERNS_PER_BATCH).count() as u64;
        }
        slots.take(OTHERS_PER_BATCH).for_each(|slot| backlog.add_if_room(|| candidate(slot)));
    }

    pub(super) fn run_companions_if_due(&mut self) -> Result<()> {
        let Some(burst) = self.companions.as_ref().and_then(Companions::due_burst) else {
            return Ok(());
        };
        let started = Instant::now();
        self.run_companions(Duration::from_nanos(burst), |_| stop::is_requested())?;
        let spent = started.elapsed().as_nanos() as u64;
        self.companions.iter_mut().for_each(|companions| companions.charge(spent));
        self.totals.companion_nanoseconds += spent;
        Ok(())
    }

    /// After the campaign's own runs, for the entries that still wait.
    pub(super) fn finish_companions(&mut self) -> Result<()> {
        self.companions.iter_mut().for_each(|companions| companions.backlog.drop_mutants());
        self.run_companions(self.final_time(), Self::is_settled)
    }

    fn run_companions(&mut self, time: Duration, must_stop: fn(&Self) -> bool) -> Result<()> {
        let Some(mut companions) = self.companions.take() else { return Ok(()) };
        let (started, file) = (Instant::now(), self.chosen_file());
        while started.elapsed() < time
            && !must_stop(self)
            && let Some(candidate) = companions.backlog.take()
        {
            for (program, companion) in &mut companions.all {
                let (patience, earlier) = (self.patience_for(&candidate), companion.timeouts);
                let finding = companion.run(&candidate.input, patience)?;
                if earlier == 0 && companion.timeouts > 0 && candidate.number.is_some() {
                    self.events.note(format!(
                        "warning: {} did not finish an input of the queue within {} ms; check that it runs by hand, or raise -t",
                        companion.target().program.display(),
                        patience.as_millis()
                    ));
                }
                if let Some(run) = finding {
                    let Candidate { source: parent, operation, .. } = candidate;
                    self.handle_other_crash(run, *program, Origin::Mutant { parent, operation })?;
                }
            }
            self.totals.companion_runs += 1;
            if stop::is_interrupted() {
                companions.backlog.add_entry(candidate, None);
            }
        }
        if self.chosen_file() != file {
            // The runtime holds the file open, and a companion has replaced it.
            self.executor.client.restart(self.executor.client.executor())?;
        }
        let first_waiting = companions.backlog.first_waiting_number();
        self.totals.checked_entries.advance(companions.identity, first_waiting);
        self.companions = Some(companions);
        Ok(())
    }

    /// An entry is offered only once, so it must not be lost to a busy machine.
    fn patience_for(&self, candidate: &Candidate) -> Duration {
        let least =
            if candidate.number.is_some() { self.options.timeout.limit } else { Duration::ZERO };
        let slowed = Duration::from_nanos(candidate.cost.saturating_mul(SLOWDOWN));
        least + START_PATIENCE + slowed.min(self.options.timeout.limit)
    }

    /// The inode of the file that `-f` names.
    fn chosen_file(&self) -> Option<u64> {
        Some(self.executor.client.target().input_file.as_ref()?.metadata().ok()?.ino())
    }

    pub(super) fn note_unchecked_entries(&self) {
        let waiting = self.companions.as_ref().map_or(0, |own| own.backlog.waiting_entries());
        if waiting > 0 && !self.options.until_bug {
            self.events.note(format!(
                "the companions had no time for {waiting} inputs of the queue; resume with `-i -`, \
                 raise --companion-share, or give the queue to `memrezz replay`"
            ));
        }
    }
}
