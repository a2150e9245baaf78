//! Gives entries their turns, and takes each through the stages.

use crate::corpus::Purpose;
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use anyhow::{Context, Result};
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::{Account, Terms};

/// Turns for memory features are few while edges come, and most when they stall.
const MEMORY_TURNS: Terms = Terms::by_results(0.03, 0).when_stalled(0.7);
/// A strategy that ignores edges leaves only the seeds for the other turns.
const MEMORY_TURNS_WITHOUT_EDGES: Terms = Terms::fixed(0.95, 0);

pub struct Campaign<'a> {
    pub evaluator: Evaluator<'a>,
    stages: Vec<(Box<dyn Stage + 'a>, Option<Account>)>,
    memory_turns: Account,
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
        Self { evaluator, stages, memory_turns, turns_in_cycle: 0, finds_before_cycle: 0 }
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
        while !self.evaluator.meter.is_over() {
            self.take_turn()?;
            self.evaluator.collect_verdicts()?;
            self.evaluator.report_if_due()?;
        }
        Ok(())
    }

    fn take_turn(&mut self) -> Result<()> {
        let (mut turn, evaluator) = (self.next_turn()?, &mut self.evaluator);
        let (began, earlier_finds) = (evaluator.meter.now(), evaluator.meter.scheduler.finds());
        for (stage, account) in &mut self.stages {
            let Some(account) = *account else {
                stage.perform(&mut turn, evaluator)?;
                continue;
            };
            let (started, finds) = (evaluator.meter.now(), evaluator.meter.scheduler.finds());
            turn.budget = evaluator.meter.scheduler.left(account);
            if turn.budget > 0 {
                stage.perform(&mut turn, evaluator)?;
                evaluator.meter.charge_since(account, started);
                let scheduler = &mut evaluator.meter.scheduler;
                scheduler.credit(account, (scheduler.finds() - finds) as f64);
            }
        }
        if turn.purpose == Purpose::Memory {
            self.settle_memory_turn(&turn, began, earlier_finds);
        }
        self.count_turn(&turn);
        Ok(())
    }

    fn next_turn(&mut self) -> Result<Turn> {
        let Evaluator { state, meter, logging, .. } = &mut self.evaluator;
        let memory_share =
            if logging.flags == 0 { 0.0 } else { meter.scheduler.share(self.memory_turns) };
        let (id, purpose) =
            state.corpus.pick(&mut state.rand, memory_share).context("the corpus is empty")?;
        let entry = &state.corpus.entries[id];
        (state.stats.memory_share, state.stats.current_entry) = (memory_share, entry.file.number);
        meter.timeout = meter.timeout_for(entry.cost.max(state.corpus.edges.usual_cost()));
        let parent = entry.input_for(purpose).to_vec();
        Ok(Turn { id, purpose, parent, cost: entry.cost, memory_share, budget: 0 })
    }

    fn settle_memory_turn(&mut self, turn: &Turn, began: u64, earlier_finds: u64) {
        let Evaluator { state, meter, logging, .. } = &mut self.evaluator;
        meter.charge_since(self.memory_turns, began);
        let scheduler = &mut meter.scheduler;
        let finds = (scheduler.finds() - earlier_finds) as f64;
        scheduler.credit(self.memory_turns, finds);
        // An entry that edges would not have kept owes its finds to logging too, by their costs.
        if let (Some(logging), None) = (logging.account, state.corpus.entries[turn.id].member) {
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
