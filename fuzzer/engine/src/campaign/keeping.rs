//! Looks closely at an input that seemed new, and keeps it if it is.

use super::Campaign;
use super::entry::{Entry, Origin, Reasons};
use crate::client::{Failure, Run};
use crate::output::Shelf;
use crate::stats::time_of_day;
use anyhow::Result;
use libafl::corpus::{Corpus, CorpusId};
use libafl::events::NopEventManager;
use libafl::fuzzer::{Evaluator, HasFeedback};
use libafl::state::HasCorpus;
use memrezz_abi::channel::flags;
use memrezz_abi::module::Feedback;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Finds;

/// When two runs of an input differ, this many more look for its other unstable edges.
const CALIBRATION_RUNS: usize = 3;
/// Trimming preserves this many of an entry's features, records first.
const MAX_REMEMBERED_FEATURES: usize = 64;

/// A run without logging, to compare the evaluation with.
pub struct Calibration {
    run: Run,
    cost: u64,
}

impl Campaign<'_> {
    /// `news` are the signals that may be new in `input`.
    pub(super) fn consider(
        &mut self,
        input: &[u8],
        origin: Origin,
        novelty: Signals,
    ) -> Result<()> {
        if !novelty.contains(Signals::EDGE) {
            return self.evaluate(input, origin, None);
        }
        match self.executor.inspect(input, 0)? {
            Some(failure) => self.handle_failure(input, origin, failure),
            None => self.consider_last_run(input, origin, novelty),
        }
    }

    /// As `consider`, for an input that has just finished a run without logging.
    pub(super) fn consider_last_run(
        &mut self,
        input: &[u8],
        origin: Origin,
        novelty: Signals,
    ) -> Result<()> {
        // Often an earlier input of the batch has brought the same edges.
        let memory_novelty = Signals::from_bits(novelty.bits() & !Signals::EDGE.bits());
        let novelty = self.feature_set().novelty(self.executor.run()) | memory_novelty;
        let strategy = self.feature_set().strategy();
        let may_hold =
            Signals::every().any(|part| novelty.contains(part) && strategy.accepts(part));
        if may_hold || origin.is_kept_anyway() {
            let calibration =
                Calibration { run: self.executor.run().clone(), cost: self.executor.cost };
            self.evaluate(input, origin, Some(calibration))?;
        }
        Ok(())
    }

    fn evaluate(
        &mut self,
        input: &[u8],
        origin: Origin,
        calibration: Option<Calibration>,
    ) -> Result<()> {
        let started = self.now();
        let is_logged = calibration.as_ref().is_none_or(|first| self.is_worth_logging(first));
        self.executor.evaluation_flags =
            flags::LONG_QUARANTINE | if is_logged { self.logging.flags } else { 0 };
        self.fuzzer.feedback_mut().keeps_all = origin.is_kept_anyway();
        let timeout = std::mem::replace(&mut self.executor.timeout, self.options.timeout.limit);
        let (state, executor) = (&mut self.state, &mut self.executor);
        let (_, id) = self.fuzzer.evaluate_input(
            state,
            executor,
            &mut NopEventManager::new(),
            &input.into(),
        )?;
        self.executor.timeout = timeout;
        if !origin.is_given() {
            let unlogged = calibration.as_ref().map_or(0, |calibration| calibration.cost);
            self.logging.charge((self.now() - started).saturating_sub(unlogged));
        }
        match self.executor.outcome.failure {
            // It finished without logging, or will be met again, so it is not known to hang.
            Some(Failure::Timeout) => return Ok(()),
            Some(failure) => return self.handle_failure(input, origin, failure),
            None => {}
        }
        if let Some(id) = id {
            let cost = match &calibration {
                Some(calibration) => calibration.cost.min(self.executor.cost),
                None => self.logging.unlogged(self.executor.cost),
            };
            let finds = self.fuzzer.feedback_mut().take_finds();
            let (is_for_memory, started) =
                (!finds.for_edges && !origin.is_kept_anyway(), self.now());
            self.keep(id, input, origin, finds, cost.max(1))?;
            self.logging.charge(if is_for_memory { self.now() - started } else { 0 });
        }
        calibration.map_or(Ok(()), |first| self.find_unstable_edges(input, &first.run))
    }

    /// When logging has used up its share, only a quick input with an edge that was never taken
    /// gets more. The features of the others stay new, for one of their mutants to bring.
    fn is_worth_logging(&self, first: &Calibration) -> bool {
        self.logging.can_afford(first.cost, self.now())
            || !self.is_slow(first.cost) && self.feature_set().has_first_edge(&first.run)
    }

    fn find_unstable_edges(&mut self, input: &[u8], first: &Run) -> Result<()> {
        let mut unstable = first.differing_edges(self.executor.run());
        self.totals.variable_entries += u64::from(!unstable.is_empty());
        if unstable.iter().all(|&edge| self.feature_set().is_unstable(edge)) {
            return Ok(());
        }
        for _ in 0..CALIBRATION_RUNS {
            if !self.is_over() && self.executor.inspect(input, 0)?.is_none() {
                unstable.extend(first.differing_edges(self.executor.run()));
            }
        }
        let feature_set = &mut self.fuzzer.feedback_mut().feature_set;
        unstable.into_iter().for_each(|edge| feature_set.mark_unstable(edge));
        Ok(())
    }

    /// Saves and schedules the input that LibAFL has just added as `id`.
    fn keep(
        &mut self,
        id: CorpusId,
        input: &[u8],
        origin: Origin,
        mut finds: Finds,
        cost: u64,
    ) -> Result<()> {
        let (number, name) = match origin {
            Origin::Resumed { number, name } => (number, name.to_owned()),
            Origin::Seed { .. } | Origin::Lightened { .. } => {
                self.folder.add(Shelf::Queue, &self.describe(origin), input)?
            }
            _ => self.folder.add(
                Shelf::Queue,
                &(self.describe(origin) + &why_kept(&finds)),
                input,
            )?,
        };
        self.count_find(origin, &finds);
        let member = self.add_to_schedule(id, input.len(), origin, &finds, cost);
        let depth = match origin {
            Origin::Mutant { parent, .. } | Origin::Lightened { parent } => {
                self.entries[parent.0].depth + 1
            }
            _ => 1,
        };
        self.totals.max_depth = self.totals.max_depth.max(depth);
        self.reports.note_entry(id, cost, &finds.features);

        finds.features.sort_by_key(|feature| !feature.is_record());
        finds.features.truncate(MAX_REMEMBERED_FEATURES);
        finds.features.shrink_to_fit();
        self.entries.push(Entry {
            number,
            name,
            is_given: origin.is_given(),
            depth,
            cost,
            member,
            reasons: Some(Box::new(Reasons { hits: finds.hits, features: finds.features })),
            untrimmed: None,
            turns: 0,
            compares_at_turn: 0,
        });
        if finds.for_edges && self.needs_replays() && !matches!(origin, Origin::Seed { .. }) {
            self.replays.add_entry(id);
        }
        self.offer_entry(id, input, finds.first_edges > 0);
        finds.replaced.into_iter().try_for_each(|loser| self.retire(CorpusId(loser)))
    }

    fn add_to_schedule(
        &mut self,
        id: CorpusId,
        len: usize,
        origin: Origin,
        finds: &Finds,
        cost: u64,
    ) -> Option<usize> {
        if finds.for_edges && finds.first_edges > 0 {
            self.schedule.note_new_edge(self.now());
        }
        self.schedule.memory.add_records(id, &finds.features);
        // Raw addresses lead nowhere in particular, so as in the paper they share the one queue.
        let is_member = finds.for_edges
            || self.build == Feedback::Address
            || self.schedule.edges.len() == 0
            || matches!(origin, Origin::Seed { .. } | Origin::Lightened { .. });
        if is_member {
            return Some(self.schedule.edges.add(id, cost, len, &self.executor.run().hits));
        }
        self.schedule.memory.add_offsets(id, &finds.features);
        None
    }

    fn count_find(&mut self, origin: Origin, finds: &Finds) {
        let totals = &mut self.totals;
        match origin {
            Origin::Seed { .. }
            | Origin::Resumed { .. }
            | Origin::Lightened { .. }
            | Origin::Sampled => {}
            Origin::Imported(_) => totals.imported += 1,
            Origin::Mutant { .. } => {
                totals.found += 1;
                totals.edge_finds += u64::from(finds.for_edges);
                totals.store_finds += u64::from(finds.signals.contains(Signals::STORE));
                totals.load_finds += u64::from(finds.signals.contains(Signals::LOAD));
                totals.last_find = time_of_day();
            }
        }
    }

    /// Drops an entry whose every record has been beaten.
    fn retire(&mut self, id: CorpusId) -> Result<()> {
        let entry = &mut self.entries[id.0];
        if entry.is_given || entry.member.is_some() {
            return Ok(());
        }
        entry.reasons = None;
        // A file that the user has already removed is no loss.
        let _ =
            std::fs::remove_file(self.folder.path(Shelf::Queue, &std::mem::take(&mut entry.name)));
        self.state.corpus_mut().remove(id)?;
        self.totals.replaced += 1;
        Ok(())
    }
}

/// Such as `,new:es,+cov`. AFL++ marks an edge that was never taken before with `+cov`.
fn why_kept(finds: &Finds) -> String {
    let signals = [
        (finds.for_edges, 'e'),
        (finds.signals.contains(Signals::STORE), 's'),
        (finds.signals.contains(Signals::LOAD), 'l'),
    ];
    let letters: String =
        signals.into_iter().filter_map(|(is_new, c)| is_new.then_some(c)).collect();
    format!(",new:{letters}{}", if finds.first_edges > 0 { ",+cov" } else { "" })
}
