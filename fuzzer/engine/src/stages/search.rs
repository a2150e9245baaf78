//! Gives one of the searches that choose their own inputs its runs.

use super::screen::{batch_size, screen};
use crate::corpus::{Arrival, EntryId, Origin};
use crate::evaluator::{Evaluator, SharedWatcher, Watcher};
use crate::stage::{Stage, Turn};
use crate::state::State;
use anyhow::Result;
use memrezz_abi::channel::flags;
use memrezz_abi::deep::{Check, Checks, Role};
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Finds;
use memrezz_fuzzer_feedback::scheduler::Terms;
use memrezz_fuzzer_feedback::search::{Observation, Outcome, Runner, Search, is_pumped};
use memrezz_target::executor::{Failure, Request};
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

/// Many of a search's logged runs time out, so they wait longer than plain ones only if their parent
/// is slow.
const MOST_SLOWDOWN: u64 = 32;
/// A parent is slow if a turn of havoc has room for fewer of its runs.
const SLOW_PARENTS_PER_TURN: u64 = 2;

pub struct SearchStage {
    search: Box<dyn Search>,
    arrivals: Rc<RefCell<Arrivals>>,
}

/// The search's own runs bring entries, so it hears of them between its steps.
#[derive(Default)]
struct Arrivals(Vec<(EntryId, Vec<u8>, Finds)>);

impl Watcher for Arrivals {
    fn see_entry(&mut self, id: EntryId, arrival: &Arrival, _state: &mut State) {
        self.0
            .extend(arrival.finds.for_searches().map(|finds| (id, arrival.input.to_vec(), finds)));
    }
}

impl SearchStage {
    pub fn new(search: Box<dyn Search>) -> Self {
        Self { search, arrivals: Rc::default() }
    }
}

impl Stage for SearchStage {
    fn terms(&self) -> Option<Terms> {
        Some(self.search.terms())
    }

    fn signal(&self) -> Option<&'static str> {
        Some(self.search.name())
    }

    fn watcher(&self) -> Option<SharedWatcher> {
        Some(self.arrivals.clone())
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()> {
        let deadline = evaluator.meter.now() + turn.budget;
        let expected = evaluator.meter.expected;
        let own_turn = Turn { parent: Vec::new(), ..*turn };
        let mut runs = Runs { evaluator, turn: own_turn, operation: self.search.name() };
        while !turn.is_idle
            && runs.evaluator.meter.now() < deadline
            && !runs.evaluator.meter.is_over()
        {
            for (id, input, finds) in self.arrivals.take().0 {
                self.search.see_entry(id, &input, &finds);
            }
            turn.is_idle = !self.search.step(&mut runs)?;
            runs.evaluator.report_if_due()?;
        }
        turn.has_hit = runs.turn.has_hit;
        evaluator.meter.expected = expected;
        Ok(())
    }
}

struct Runs<'a, 'b> {
    evaluator: &'a mut Evaluator<'b>,
    /// Of the entry that the search has chosen.
    turn: Turn,
    operation: &'static str,
}

impl Runs<'_, '_> {
    fn origin(&self) -> Origin<'static> {
        self.turn.origin(self.operation)
    }

    /// These inputs are made to be long or to ask for much. One that is only slow is no hang, and
    /// too dear to run up to the full limit.
    fn fail(&mut self, input: &[u8], failure: Failure, bypass: u32) -> Result<Outcome> {
        let places = self.evaluator.failing_places();
        match (failure, bypass) {
            (Failure::Timeout, _) => {}
            (_, 0) => self.evaluator.handle_failure(input, self.origin(), failure)?,
            _ => self.evaluator.handle_bypassed_failure(input, self.origin())?,
        }
        self.turn.has_hit |=
            self.evaluator.failing_places() > places && is_pumped(input, self.turn.parent.len());
        Ok(if matches!(failure, Failure::Crash { .. }) {
            Outcome::Crashed
        } else {
            Outcome::CutShort
        })
    }
}

impl Runner for Runs<'_, '_> {
    fn set_parent(&mut self, id: usize) -> Option<Vec<u8>> {
        let Evaluator { state: State { corpus, .. }, meter, .. } = self.evaluator;
        let entry = &corpus.entries[id];
        (self.turn.id, self.turn.cost, self.turn.parent) = (id, entry.cost, entry.input.to_vec());
        meter.expect_mutants_of(id, corpus);
        (!entry.is_retired).then(|| self.turn.parent.clone())
    }

    fn is_parent_slow(&self) -> bool {
        self.evaluator.state.corpus.is_very_slow(SLOW_PARENTS_PER_TURN * self.turn.cost)
    }

    fn inspect(&mut self, input: &[u8], flags: u32, patience: u64) -> Result<Outcome> {
        let bypass = self.evaluator.bypass_flag();
        let Evaluator { state, meter, .. } = self.evaluator;
        if meter.is_over() {
            return Ok(Outcome::CutShort);
        }
        let input = &*state.options.allowed(input);
        let is_pumped = is_pumped(input, self.turn.parent.len());
        let patience = Duration::from_nanos(patience).min(state.options.timeout.limit);
        let mut request = meter.request(flags | bypass);
        let usual = meter.timeout().max(Duration::from_nanos(MOST_SLOWDOWN * self.turn.cost));
        request.timeout = request.timeout.min(usual).max(patience);
        if let Some(failure) = meter.inspect_as(input, request)? {
            return self.fail(input, failure, bypass);
        }
        let (last, features) = (&meter.last, &state.features);
        let is_new =
            if is_pumped { features.has_first_edge(&last.run) } else { features.is_new(&last.run) };
        let distances = meter.executor.batch().channel.distances.as_slice().to_vec();
        let comparisons = meter.executor.comparisons().to_vec();
        let observation =
            Observation { run: last.run.clone(), distances, comparisons, cost: last.cost };
        if is_new && bypass != 0 {
            self.evaluator.consider_bypassed(input, self.origin(), Signals::EDGE)?;
        } else if is_new {
            // One that needs all that patience would slow every check that an entry gets.
            match meter.inspect(input, self.evaluator.logging.element_flags)? {
                Some(failure) => _ = self.fail(input, failure, 0)?,
                None => self.evaluator.consider_last_run(input, self.origin(), Signals::EDGE)?,
            }
        }
        Ok(Outcome::Finished(observation))
    }

    fn screen(&mut self, inputs: &[Vec<u8>]) -> Result<()> {
        let max_len = self.max_len();
        let mut inputs = inputs.iter().filter(|input| input.len() <= max_len).peekable();
        while inputs.peek().is_some() && !self.evaluator.meter.is_over() {
            let Evaluator { meter, logging, .. } = self.evaluator;
            let size = batch_size(self.turn.cost, meter);
            let flags = logging.unbudgeted_flags() | logging.element_flags;
            let batch = meter.executor.batch_mut();
            batch.clear();
            inputs.by_ref().take(size).for_each(|input| _ = batch.push(input));
            screen(&self.turn, self.operation, flags, self.evaluator)?;
        }
        Ok(())
    }

    fn check_bounds(&mut self, input: &[u8]) -> Result<()> {
        let Evaluator { state, meter, .. } = self.evaluator;
        let is_wanted = state.options.deep.checks().contains(Check::Bounds);
        if !is_wanted || meter.executor.hello().checks_deeply == 0 || meter.is_over() {
            return Ok(());
        }
        let input = &*state.options.allowed(input);
        let flags = flags::deep(Checks::only(Check::Bounds), Role::Whole) | flags::OWN_PROCESS;
        match meter.inspect_as(input, Request::new(flags, state.options.timeout.limit))? {
            Some(failure) => self.fail(input, failure, 0).map(drop),
            None => Ok(()),
        }
    }

    fn add_word(&mut self, word: &[u8]) {
        self.turn.has_hit |= self.evaluator.state.dictionary.add_learned(word);
    }

    fn finds(&self) -> f64 {
        self.evaluator.meter.scheduler.finds()
    }

    fn now(&self) -> u64 {
        self.evaluator.meter.clock.now()
    }

    fn max_len(&self) -> usize {
        self.evaluator.state.options.max_len
    }
}
