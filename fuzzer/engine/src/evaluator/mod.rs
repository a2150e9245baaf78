//! Looks closely at an input that seemed new, and keeps it if it is.

mod checksums;
mod failures;
mod logging;
mod reporter;
mod seen_failures;
mod watcher;

pub use checksums::{Checksum, Checksums, Spelling};
pub use logging::Logging;
pub use watcher::{Screened, SharedWatcher, Watcher};

use crate::corpus::{Arrival, Origin, Purpose};
use crate::events::Event;
use crate::meter::{Inspection, Meter};
use crate::mutate::TriedInputs;
use crate::options::Technique;
use crate::state::State;
use crate::triage::Confirmer;
use anyhow::Result;
use failures::{Failed, Failures};
use memrezz_abi::channel::flags;
use memrezz_abi::module::Feedback;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::search::TABLES;
use memrezz_output::signals::ACCESSES;
use memrezz_target::executor::{FailedRun, Failure};
use memrezz_target::site_table::SiteTable;
use memrezz_target::stop;
use memrezz_target::wall_clock::time_of_day;
use reporter::Reporter;
use std::time::Duration;

/// When two runs of an input differ, this many more look for its other unstable edges.
const CALIBRATION_RUNS: usize = 3;

pub struct Evaluator<'a> {
    pub state: State,
    pub meter: Meter,
    pub logging: Logging,
    pub checksums: Checksums,
    pub tried: TriedInputs,
    pub watchers: Vec<SharedWatcher>,
    pub reporter: Reporter,
    /// Whether an input is kept even if the harness returns -1.
    pub keeps_rejected: bool,
    failures: Failures<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new(state: State, mut meter: Meter, confirmer: &'a Confirmer, sites: SiteTable) -> Self {
        let (feedback, scheduler) = (meter.executor.feedback(), &mut meter.scheduler);
        let mut logging = Logging::new(state.features.strategy(), feedback, scheduler);
        if !state.options.uses(Technique::Tables) {
            logging.element_flags = 0;
        }
        Self {
            logging,
            failures: Failures::new(confirmer, scheduler),
            checksums: Checksums::new(scheduler),
            tried: TriedInputs::new(),
            watchers: Vec::new(),
            keeps_rejected: false,
            reporter: Reporter::new(sites),
            state,
            meter,
        }
    }

    /// `novelty` has the signals that may be new in `input`. Elements count as edges here, since a
    /// run without logging shows both.
    pub fn consider(&mut self, input: &[u8], origin: Origin, novelty: Signals) -> Result<()> {
        if !novelty.contains(Signals::EDGE) {
            return self.evaluate(input, origin, None);
        }
        match self.meter.inspect(input, self.logging.element_flags)? {
            Some(failure) => self.handle_failure(input, origin, failure),
            None => self.consider_last_run(input, origin, novelty),
        }
    }

    /// As `consider`, for an input that has just finished a run without logging.
    pub fn consider_last_run(
        &mut self,
        input: &[u8],
        origin: Origin,
        novelty: Signals,
    ) -> Result<()> {
        let (features, last) = (&self.state.features, &self.meter.last);
        // Often an earlier input of the batch has brought the same edges.
        let in_memory = Signals::from_bits(novelty.bits() & !Signals::EDGE.bits());
        let novelty = features.novelty(&last.run) | in_memory;
        let may_hold = |part| novelty.contains(part) && features.strategy().accepts(part);
        if Signals::every().any(may_hold) || origin.is_kept_anyway() {
            self.evaluate(input, origin, Some(last.clone()))?;
        }
        Ok(())
    }

    /// `first` is a run without logging, to compare this one with.
    fn evaluate(&mut self, input: &[u8], origin: Origin, first: Option<Inspection>) -> Result<()> {
        let own = self.meter.loop_cost_of(input)?;
        let parents = std::mem::replace(&mut self.meter.expected.loop_cost, own);
        let first =
            first.map(|it| Inspection { cost: it.cost.saturating_sub(parents) + own, ..it });
        let judged = self.keep_if_new(input, origin, first);
        self.meter.expected.loop_cost = parents;
        judged
    }

    fn keep_if_new(
        &mut self,
        input: &[u8],
        origin: Origin,
        first: Option<Inspection>,
    ) -> Result<()> {
        let is_logged = first.as_ref().is_none_or(|first| self.is_worth_logging(first, origin));
        let logs = if is_logged { self.logging.flags } else { 0 };
        let mut unlogged = first.as_ref().map(|first| first.cost);
        // A first run is cold. Timed by that alone, an entry would lose turns for having been logged.
        if let Some(cold) = unlogged.filter(|_| logs != 0) {
            if !self.finishes_again(input, origin, 0)? {
                return Ok(());
            }
            unlogged = Some(cold.min(self.meter.last.cost));
        }
        if !self.finishes_again(input, origin, logs)? {
            return Ok(());
        }
        let last = &self.meter.last;
        let is_new = origin.is_kept_anyway() || self.state.features.is_new(&last.run);
        if is_new && (last.outcome.slot.rejected == 0 || self.keeps_rejected) {
            let cost = unlogged.map_or(self.logging.unlogged(last.cost), |it| it.min(last.cost));
            self.keep(input, origin, cost.max(1))?;
        }
        first.map_or(Ok(()), |first| self.find_unstable_edges(input, &first.run))
    }

    fn finishes_again(&mut self, input: &[u8], origin: Origin, logs: u32) -> Result<bool> {
        let started = self.meter.now();
        let flags = flags::LONG_QUARANTINE | self.logging.element_flags | logs;
        let failure = self.meter.inspect_as(input, self.meter.patiently(flags))?;
        if logs != 0 && !origin.is_given() {
            self.charge_logging_since(started);
        }
        match failure {
            // It finished without logging, or will be met again, so it is not known to hang.
            Some(Failure::Timeout) => Ok(false),
            Some(failure) => self.handle_failure(input, origin, failure).and(Ok(false)),
            None => Ok(true),
        }
    }

    /// When logging has used up its budget, only a quick input with an edge that was never taken
    /// gets more. The features of the others stay new, for one of their mutants to bring.
    /// A queue that is resumed is logged about as far as it was at first, or loading it would take
    /// several times as long.
    fn is_worth_logging(&self, Inspection { run, cost, .. }: &Inspection, origin: Origin) -> bool {
        let State { corpus, features, .. } = &self.state;
        let is_affordable = match origin {
            Origin::Resumed(_) if self.logging.has_budget() => {
                !features.novelty(run).contains(Signals::EDGE)
            }
            _ => self.logging.can_afford(*cost, &self.meter.scheduler),
        };
        is_affordable || !corpus.is_slow(*cost) && features.has_first_edge(run)
    }

    fn find_unstable_edges(&mut self, input: &[u8], first: &Run) -> Result<()> {
        let (State { features, stats, .. }, meter) = (&mut self.state, &mut self.meter);
        let mut unstable = first.differing_edges(&meter.last.run);
        stats.totals.variable_entries += u64::from(!unstable.is_empty());
        if unstable.iter().all(|&edge| features.is_unstable(edge)) {
            return Ok(());
        }
        for _ in 0..CALIBRATION_RUNS {
            if !meter.is_over() && meter.inspect(input, 0)?.is_none() {
                unstable.extend(first.differing_edges(&meter.last.run));
            }
        }
        unstable.into_iter().for_each(|edge| features.mark_unstable(edge));
        Ok(())
    }

    /// Saves and schedules the input of the last run.
    fn keep(&mut self, input: &[u8], origin: Origin, cost: u64) -> Result<()> {
        let (started, state, meter) = (self.meter.now(), &mut self.state, &self.meter);
        let id = state.corpus.entries.len();
        let finds = &state.features.admit(&meter.last.run, id);
        let (mut from, reasons) =
            (state.provenance(origin, meter), (!origin.is_kept_anyway()).then_some(finds));
        let has_element = finds.features.iter().any(|it| it.is_inline());
        if reasons.is_some_and(|finds| !finds.for_edges) {
            from.ancestry = from.ancestry.with(if has_element { TABLES } else { ACCESSES });
        }
        let file = match origin {
            Origin::Resumed(file) => file.clone(),
            _ => state.folder.add_entry(input, &from, reasons)?,
        };
        if let (Origin::Mutant { operation, .. }, true) = (origin, finds.for_edges) {
            let (input, edges) = (input.to_vec(), state.features.edges());
            state.events.send(Event::Entry { input, operation, runs: from.runs, edges });
        }
        let (hits, loop_cost) = (&meter.last.run.hits, meter.expected.loop_cost);
        let arrival = Arrival { input, origin, finds, hits, cost, loop_cost };
        // Raw addresses lead nowhere in particular, so as in the paper they share the one queue.
        let depth =
            state.corpus.add(&arrival, file, meter.executor.feedback() == Feedback::Address).depth;
        self.watchers.iter().for_each(|it| it.borrow_mut().see_entry(id, &arrival, state));
        self.reporter.closest_sites.note(id, &finds.features);

        state.stats.slowest_entry = state.stats.slowest_entry.max(Duration::from_nanos(cost));
        let (totals, scheduler) = (&mut state.stats.totals, &mut self.meter.scheduler);
        totals.max_depth = totals.max_depth.max(depth);
        totals.replaced +=
            finds.replaced.iter().filter(|&&it| state.corpus.retire(it)).count() as u64;
        totals.replaced +=
            u64::from(self.logging.has_budget() && state.corpus.thin_out(&mut state.rand));
        totals.imported += u64::from(matches!(origin, Origin::Imported(_)));
        if let Origin::Mutant { .. } = origin {
            totals.found += 1;
            totals.edge_finds += u64::from(finds.for_edges);
            totals.store_finds += u64::from(finds.signals.contains(Signals::STORE));
            totals.load_finds += u64::from(finds.signals.contains(Signals::LOAD));
            totals.last_find = time_of_day();
            scheduler.note_find(finds.worth());
        }
        if finds.for_edges && finds.first_edges > 0 {
            scheduler.note_new_edge();
        }
        let is_for_memory = !finds.for_edges && !origin.is_kept_anyway();
        if is_for_memory && !has_element {
            self.charge_logging_since(started);
        } else if is_for_memory && !matches!(origin, Origin::Mutant { operation: TABLES, .. }) {
            self.meter.charge_since(self.logging.element_account, started);
        }
        Ok(())
    }

    pub fn log_flags(&self, purpose: Purpose) -> u32 {
        self.logging.flags_for(purpose, &self.meter.scheduler)
    }

    pub fn may_log(&self) -> bool {
        self.log_flags(Purpose::Memory) & flags::LOGS != 0
    }

    pub fn charge_logging_since(&mut self, started: u64) {
        let cost = self.meter.now().saturating_sub(started);
        self.logging.charge(cost, &mut self.meter.scheduler);
    }

    /// The executor must still hold the run that failed.
    pub fn handle_failure(&mut self, input: &[u8], origin: Origin, failure: Failure) -> Result<()> {
        match self.failures.handle(failure, origin, &mut self.state, &mut self.meter)? {
            true => self.consider_last_run(input, origin, Signals::EDGE),
            false => Ok(()),
        }
    }

    /// For a run that was not one of the campaign's own, in the program with this number.
    pub fn save_failure(&mut self, run: FailedRun, program: usize, origin: Origin) -> Result<()> {
        let (is_crash, failed) = (run.report.is_crash(), Failed { run, program, origin });
        match is_crash {
            true => self.failures.add_crash(failed, false, &mut self.state, &mut self.meter),
            false => self.failures.add_hang(failed, &mut self.state, &mut self.meter),
        }
    }

    /// Also takes up the crashes of runs that were made for another purpose.
    pub fn collect_verdicts(&mut self) -> Result<()> {
        for run in self.meter.executor.failed_runs().take_unclaimed_crashes() {
            self.save_failure(run, self.meter.build, Origin::Sampled)?;
        }
        self.failures.await_verdicts(&self.state, &mut self.meter)
    }

    pub fn resume_failures(&mut self) -> Result<()> {
        self.failures.resume(&mut self.state, &mut self.meter)
    }

    pub fn report_if_due(&mut self) -> Result<()> {
        self.state.stats.skipped_repeats = self.tried.repeats;
        self.state.stats.logging_slowdown = self.logging.slowdown;
        self.reporter.report_if_due(&self.state, &self.meter)
    }

    pub fn failing_places(&self) -> usize {
        self.failures.places()
    }

    /// Whether nothing more is to be run after the campaign.
    pub fn is_settled(&self) -> bool {
        let options = &self.state.options;
        stop::is_interrupted()
            || options.until_bug && (self.has_failing_crash() || options.failures() > 0)
    }

    /// Whether it has saved a crash that fails the job, whatever its verdict will be.
    pub fn has_failing_crash(&self) -> bool {
        self.failures.has_new_crash && !self.state.options.has_known_folders()
    }
}
