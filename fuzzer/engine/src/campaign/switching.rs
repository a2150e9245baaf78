//! Samples the target's builds, and goes on with the best.

use super::Campaign;
use super::entry::Origin;
use crate::schedule::Purpose;
use crate::switching::Choice;
use anyhow::Result;
use std::ops::Range;
use std::time::Instant;

/// Builds that are much alike may trade places for ever, so only the first switches get a note.
const MAX_NOTES: u64 = 5;
/// Another build may take this many times the time-out.
const PATIENCE: u32 = 4;

impl Campaign<'_> {
    /// Takes the input that was running halfway through `slots`, so a slow one is the more likely.
    pub(super) fn offer_for_sampling(&mut self, slots: Range<usize>) {
        if slots.is_empty() || !self.builds.wants_input() {
            return;
        }
        let client = &self.executor.client;
        let time = |slot| u128::from(client.slot(slot).nanoseconds);
        let (total, mut passed) = (slots.clone().map(time).sum::<u128>(), 0);
        let halfway = slots.into_iter().find(|&slot| {
            passed += time(slot);
            2 * passed >= total
        });
        // One run that is far longer than a turn would use up the time for sampling.
        if let Some(slot) = halfway.filter(|&slot| time(slot) <= self.turn_cost().into()) {
            self.builds.add(client.input(slot));
        }
    }

    pub(super) fn switch_if_due(&mut self) -> Result<()> {
        let entries = self.schedule.edges.len();
        if !self.builds.is_due(entries) || self.is_over() {
            return Ok(());
        }
        let started = Instant::now();
        let flags =
            if self.logging.is_rationed() { 0 } else { self.logging.flags_for(Purpose::Edges, 0) };
        let timeout = self.options.timeout.limit.min(PATIENCE * self.executor.timeout);
        let Choice { best, reason, crashes } =
            self.builds.choose(&mut self.executor.client, flags, timeout, entries)?;
        if best != self.builds.active {
            self.switch_to(best, &reason)?;
        }
        self.totals.samplings += 1;
        self.totals.sampling_nanoseconds += started.elapsed().as_nanos() as u64;
        for crash in crashes {
            self.handle_other_crash(crash.run, crash.build, Origin::Sampled)?;
        }
        Ok(())
    }

    fn switch_to(&mut self, build: usize, reason: &str) -> Result<()> {
        let client = &mut self.executor.client;
        self.builds.switch(client, build);
        if client.target().input_file.is_some() {
            // The runtime holds the file open, and others may have replaced it.
            client.restart(client.executor())?;
        }
        self.rechecks.note_new_client(client.escapes());
        self.totals.switches += 1;
        if self.totals.switches <= MAX_NOTES {
            let (program, sanitizer) =
                (client.target().program.display(), client.sanitizer().name());
            self.events.note(format!("switching to {program} ({sanitizer}): {reason}"));
        }
        Ok(())
    }
}
