//! Gives entries their turns, and takes each through the stages.

use crate::corpus::Purpose;
use crate::evaluator::Evaluator;
use crate::meter::Meter;
use crate::stage::{Stage, Turn};
use anyhow::{Context, Result};
use libafl_bolts::rands::Rand;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Terms};
use memrezz_fuzzer_feedback::search::TABLES;
use memrezz_output::signals::{ACCESSES, EDGES, Yield};

/// Turns for memory features are few while edges come, and most when they stall.
const MEMORY_TURNS: Terms = Terms::by_results(0.015, 0).when_stalled(0.7);
/// A strategy that ignores edges leaves only the seeds for the other turns.
const MEMORY_TURNS_WITHOUT_EDGES: Terms = Terms::fixed(0.95, 0);
/// Turns for tables leave this much of their account, for other turns to look at marks with.
const MARKS_RESERVE: u64 = 5 * MILLISECOND;

pub struct Campaign<'a> {
    pub evaluator: Evaluator<'a>,
    stages: Vec<(Box<dyn Stage + 'a>, Option<Account>)>,
    memory_turns: Account,
    /// The campaign's totals when a signal was last given its part.
    booked: Yield,
    turns_in_cycle: usize,
    finds_before_cycle: u64,
}

impl<'a> Campaign<'a> {
    pub fn new(mut evaluator: Evaluator<'a>, stages: Vec<Box<dyn Stage + 'a>>) -> Self {
        evaluator.watchers.extend(stages.iter().filter_map(|stage| stage.watcher()));
        let follows_edges = evaluator.state.features.strategy().uses(Signals::EDGE);
        let scheduler = &mut evaluator.meter.scheduler;
        let memory_turns =
            scheduler.open(if follows_edges { MEMORY_TURNS } else { MEMORY_TURNS_WITHOUT_EDGES });
        let accounts: Vec<_> =
            stages.iter().map(|it| it.terms().map(|terms| scheduler.open(terms))).collect();
        let stages = stages.into_iter().zip(accounts).collect();
        Self {
            evaluator,
            stages,
            memory_turns,
            booked: Yield::default(),
            turns_in_cycle: 0,
            finds_before_cycle: 0,
        }
    }

    /// Returns when the campaign has been asked to stop, or has made its runs.
    pub fn run(&mut self) -> Result<()> {
        let fuzzed = self.fuzz();
        let evaluator = &mut self.evaluator;
        evaluator.meter.clock.stop();
        let finished = fuzzed
            .and_then(|()| self.stages.iter_mut().try_for_each(|(it, _)| it.finish(evaluator)))
            .and_then(|()| evaluator.collect_verdicts());
        finished.and(evaluator.reporter.report_finally(&evaluator.state, &evaluator.meter))
    }

    fn fuzz(&mut self) -> Result<()> {
        self.evaluator.report_if_due()?;
        self.evaluator.resume_failures()?;
        self.stages.iter_mut().try_for_each(|(stage, _)| stage.start(&mut self.evaluator))?;
        self.booked = totals(&mut self.evaluator);
        self.evaluator.meter.scheduler.forfeit_searches();
        self.evaluator.reporter.report_loaded(&self.evaluator.state, &self.evaluator.meter);
        while !self.evaluator.meter.is_over() {
            self.take_turn()?;
            self.evaluator.collect_verdicts()?;
            self.evaluator.report_if_due()?;
        }
        Ok(())
    }

    fn take_turn(&mut self) -> Result<()> {
        let (mut turn, evaluator) = (self.next_turn()?, &mut self.evaluator);
        let own_signal = match turn.purpose {
            Purpose::Edges => EDGES,
            Purpose::Memory => ACCESSES,
            Purpose::Tables => TABLES,
        };
        let overhead = logging_overhead(evaluator);
        let (mut cost, mut own_finds) = (0, 0.0);
        for (stage, account) in &mut self.stages {
            turn.budget = account.map_or(u64::MAX, |it| evaluator.meter.scheduler.left(it));
            if turn.budget == 0 {
                continue;
            }
            let (started, earlier_finds) =
                (evaluator.meter.now(), evaluator.meter.scheduler.finds());
            turn.started = started;
            turn.pass_through(stage.as_mut(), evaluator)?;
            let took = evaluator.meter.now() - started;
            let scheduler = &mut evaluator.meter.scheduler;
            let finds = scheduler.finds() - earlier_finds;
            if let Some((account, terms)) = account.zip(stage.terms()) {
                scheduler.revise(account, terms);
                scheduler.charge(account, took);
                scheduler.credit(account, finds);
                if std::mem::take(&mut turn.has_hit) {
                    scheduler.credit_hit(account);
                }
                if std::mem::take(&mut turn.is_idle) {
                    scheduler.forfeit(account);
                }
            }
            if stage.signal().is_none() {
                (cost, own_finds) = (cost + took, own_finds + finds);
            }
            book(stage.signal().unwrap_or(own_signal), &mut self.booked, evaluator);
        }
        if turn.purpose == Purpose::Edges {
            rebook_logging(logging_overhead(evaluator) - overhead, evaluator);
        }
        self.settle(&turn, cost, own_finds);
        self.count_turn(&turn);
        Ok(())
    }

    /// A turn for loads and stores is taken only if it can be logged.
    fn next_turn(&mut self) -> Result<Turn> {
        let may_log = self.evaluator.may_log();
        let Evaluator { state, meter, logging, .. } = &mut self.evaluator;
        state.corpus.age = meter.scheduler.now();
        let memory_share = if may_log { meter.scheduler.share(self.memory_turns) } else { 0.0 };
        let purposes = [
            (Purpose::Tables, meter.scheduler.left(logging.element_account) > MARKS_RESERVE),
            (Purpose::Memory, state.rand.coinflip(memory_share)),
            (Purpose::Edges, true),
        ];
        let mut due = purposes.into_iter().filter_map(|(it, is_due)| is_due.then_some(it));
        let picked = due.find_map(|it| Some((state.corpus.pick(&mut state.rand, it)?, it)));
        let (id, purpose) = picked.context("the corpus is empty")?;
        if purpose != Purpose::Tables {
            meter.scheduler.forfeit(logging.element_account);
        }
        let entry = &state.corpus.entries[id];
        (state.stats.memory_share, state.stats.current_entry) = (memory_share, entry.file.number);
        meter.expect_mutants_of(id, &state.corpus);
        let parent = entry.input_for(purpose).to_vec();
        Ok(Turn {
            id,
            purpose,
            parent,
            cost: entry.cost,
            memory_share,
            budget: 0,
            started: 0,
            is_idle: false,
            has_hit: false,
        })
    }

    fn settle(&mut self, turn: &Turn, cost: u64, finds: f64) {
        let Evaluator { state, meter: Meter { scheduler, .. }, logging, .. } = &mut self.evaluator;
        let account = match turn.purpose {
            Purpose::Edges => return,
            Purpose::Memory => self.memory_turns,
            Purpose::Tables => logging.element_account,
        };
        scheduler.charge(account, cost);
        scheduler.credit(account, finds);
        // An entry that edges would not have kept owes its finds to logging too, by their costs.
        if let (Some(logging), None, Purpose::Memory) =
            (logging.account, state.corpus.entries[turn.id].member, turn.purpose)
        {
            let share = scheduler.share(logging);
            scheduler.credit(logging, finds * share / (share + turn.memory_share));
        }
    }

    /// AFL++ goes round its queue. Here a cycle is as many turns as there are entries for edges.
    fn count_turn(&mut self, turn: &Turn) {
        let Evaluator { state, reporter, .. } = &mut self.evaluator;
        let (entry, totals) = (&mut state.corpus.entries[turn.id], &mut state.stats.totals);
        (entry.turns, reporter.has_taken_turn) = (entry.turns.saturating_add(1), true);
        self.turns_in_cycle += 1;
        if self.turns_in_cycle >= state.corpus.edges.len() {
            let was_barren = totals.found == self.finds_before_cycle;
            totals.cycles += 1;
            totals.barren_cycles = if was_barren { totals.barren_cycles + 1 } else { 0 };
            (self.turns_in_cycle, self.finds_before_cycle) = (0, totals.found);
        }
    }
}

fn totals(Evaluator { state, meter, .. }: &mut Evaluator) -> Yield {
    let (entries, crashes) = (state.stats.totals.found, state.stats.saved_crashes);
    Yield { nanoseconds: meter.now(), entries, edges: state.features.edges() as u64, crashes }
}

/// Gives `signal` all that has been spent and found since the last time.
fn book(signal: &str, booked: &mut Yield, evaluator: &mut Evaluator) {
    let earlier = std::mem::replace(booked, totals(evaluator));
    evaluator
        .state
        .stats
        .totals
        .signals
        .entry(signal.into())
        .or_default()
        .add(booked.since(earlier));
}

/// What logging has cost in a turn for edges was booked to them.
fn rebook_logging(nanoseconds: u64, evaluator: &mut Evaluator) {
    if nanoseconds > 0 {
        let moved = Yield { nanoseconds, ..Yield::default() };
        let signals = &mut evaluator.state.stats.totals.signals;
        signals.entry(EDGES.into()).and_modify(|it| *it = it.since(moved));
        signals.entry(ACCESSES.into()).or_default().add(moved);
    }
}

fn logging_overhead(Evaluator { logging, meter, .. }: &Evaluator) -> u64 {
    logging.account.map_or(0, |account| meter.scheduler.spent(account))
}
