//! Gives every entry the deep checks, and a sample of the mutants too.

mod checker;

use super::backlog::{Backlog, Lanes};
use crate::corpus::{Arrival, EntryId};
use crate::evaluator::{Evaluator, Screened, SharedWatcher, Watcher};
use crate::programs::TARGET;
use crate::stage::{Stage, Turn, final_time};
use crate::start_up::Assignment;
use crate::state::State;
use anyhow::Result;
use checker::Checker;
use memrezz_abi::deep::Checks;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use memrezz_target::executor::Executor;
use memrezz_target::stop;
use memrezz_target::terminal::counted;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

const ENTRIES: Terms = Terms::fixed(0.025, 50 * MILLISECOND);
const MUTANTS: Terms = Terms::by_results(0.01, 20 * MILLISECOND);
/// Each burst costs the campaign its worker.
const LEAST_BURST: u64 = 10 * MILLISECOND;
/// What a batch's plain runs may cost together, for their decisions to fit in the record.
const BATCH_COST: u64 = 2 * MILLISECOND;

pub struct DeepChecks {
    checker: Checker,
    waiting: Rc<RefCell<Waiting>>,
    entries: Account,
    mutants: Account,
}

struct Waiting(Backlog);

impl Watcher for Waiting {
    fn batch_flags(&self) -> u32 {
        self.0.wanted_flags()
    }

    fn see_mutants(&mut self, mutants: &Screened, _state: &mut State) {
        self.0.add_mutants(mutants);
    }

    fn see_entry(&mut self, id: EntryId, arrival: &Arrival, state: &mut State) {
        self.0.add_arrival(
            id,
            arrival,
            state,
            state.stats.totals.deep_entries.below(self.0.identity),
        );
        state.stats.deep_backlog = self.0.waiting_entries();
    }
}

impl Stage for DeepChecks {
    fn watcher(&self) -> Option<SharedWatcher> {
        Some(self.waiting.clone())
    }

    fn start(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.run_if_due(Lanes::Entries, evaluator)
    }

    fn perform(&mut self, _turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        self.run_if_due(Lanes::Entries, evaluator)?;
        self.run_if_due(Lanes::Mutants, evaluator)
    }

    fn finish(&mut self, evaluator: &mut Evaluator) -> Result<()> {
        self.checker.must_stop = stop::is_interrupted;
        let (started, time) = (Instant::now(), final_time(evaluator));
        while !evaluator.is_settled()
            && (evaluator.meter.clock.is_counted()
                || started.elapsed() < time
                || self.has_seeds(evaluator))
            && self.check_batch(Lanes::Entries, evaluator)?
        {}
        if self.checker.unfinished > 0 {
            evaluator.state.events.note(format!(
                "the deep checks of {} were cut short; `memrezz replay` gives them longer",
                counted(self.checker.unfinished, "slow input")
            ));
        }
        if evaluator.state.stats.deep_backlog > 0 && !evaluator.state.options.until_bug {
            evaluator.state.events.note(format!(
                "there was no time for the deep checks of {}; resume with `-i -`, or give the queue to `memrezz replay`",
                counted(evaluator.state.stats.deep_backlog, "input")
            ));
        }
        Ok(())
    }
}

impl DeepChecks {
    /// `None` if there are none to make.
    pub fn for_target(
        Assignment { options, programs, events, .. }: &Assignment,
        executor: &dyn Executor,
        scheduler: &mut Scheduler,
    ) -> Option<Self> {
        if executor.hello().checks_deeply == 0 {
            events.note_once(format!("warning: {}", options.deep.warning_if_lacking()?));
            return None;
        }
        let (checks, identity) = (options.deep.checks(), programs.identity([TARGET].into_iter()));
        (checks != Checks::NONE).then(|| Self::new(checks, identity, scheduler))
    }

    /// A resume passes over the entries that a target with this `identity` has had.
    fn new(checks: Checks, identity: u64, scheduler: &mut Scheduler) -> Self {
        Self {
            checker: Checker::new(checks),
            waiting: Rc::new(RefCell::new(Waiting(Backlog::new(
                identity ^ u64::from(checks.bits()),
            )))),
            entries: scheduler.open(ENTRIES),
            mutants: scheduler.open(MUTANTS),
        }
    }

    fn has_seeds(&self, evaluator: &Evaluator) -> bool {
        let entries = &evaluator.state.corpus.entries;
        self.waiting.borrow().0.entries().any(|it| entries[it.source].is_seed)
    }

    fn run_if_due(&mut self, lanes: Lanes, evaluator: &mut Evaluator) -> Result<()> {
        let account = if lanes == Lanes::Entries { self.entries } else { self.mutants };
        let mut is_due = evaluator.meter.scheduler.left(account) >= LEAST_BURST;
        while is_due && !stop::is_requested() {
            let (started, crashes) = (evaluator.meter.now(), evaluator.state.stats.saved_crashes);
            // Entries that wait are worth more than any sample.
            let has_run = self.check_batch(Lanes::Entries, evaluator)?
                || lanes == Lanes::Mutants && self.check_batch(lanes, evaluator)?;
            let Evaluator { state, meter, .. } = evaluator;
            meter.charge_since_or_count(
                account,
                started,
                std::mem::take(&mut self.checker.counted_cost),
            );
            meter.scheduler.credit(account, (state.stats.saved_crashes - crashes) as f64);
            is_due = has_run && meter.scheduler.allows(account);
        }
        Ok(())
    }

    /// Returns false if nothing was waiting.
    fn check_batch(&mut self, lanes: Lanes, evaluator: &mut Evaluator) -> Result<bool> {
        let (started, mut candidates, mut cost) = (Instant::now(), Vec::new(), 0);
        // These runs begin at `main`.
        let late_start =
            evaluator.meter.executor.late_start().filter(|_| !evaluator.meter.clock.is_counted());
        let batch = evaluator.meter.executor.batch_mut();
        batch.clear();
        while cost < BATCH_COST
            && let Some(mut candidate) = self.waiting.borrow_mut().0.take(lanes)
        {
            candidate.cost = evaluator.state.corpus.entries[candidate.source].cost;
            cost += candidate.cost + late_start.map_or(0, |it| it.nanoseconds);
            let has_room = batch.push(&candidate.input);
            candidates.push(candidate);
            if !has_room {
                break;
            }
        }
        let done = self.checker.check(&candidates, evaluator)?;
        let (backlog, stats) = (&mut self.waiting.borrow_mut().0, &mut evaluator.state.stats);
        candidates.drain(done..).for_each(|it| backlog.add_entry(it, None));
        stats.totals.deep_entries.advance(backlog.identity, backlog.first_waiting_number());
        stats.totals.deep_runs += done as u64;
        stats.totals.deep_nanoseconds += started.elapsed().as_nanos() as u64;
        stats.deep_backlog = backlog.waiting_entries();
        Ok(done > 0)
    }
}
