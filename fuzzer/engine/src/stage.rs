//! What a stage is.

use crate::corpus::{EntryId, Origin, Purpose};
use crate::evaluator::{Evaluator, SharedWatcher};
use anyhow::{Result, ensure};
use memrezz_abi::channel::flags::{BYPASS, LOG_COMPARISONS};
use memrezz_abi::comparison::Comparison;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Run;
use memrezz_fuzzer_feedback::scheduler::Terms;
use memrezz_target::executor::Failure;
use std::time::Duration;

/// After the campaign, a stage may take this share of its time, or the least.
const FINAL_SHARE: f64 = 0.05;
const LEAST_FINAL_TIME: Duration = Duration::from_secs(2);

/// Beyond its budget, a stage begins nothing new after the first, and is refused runs after the second.
const MOST_OVERDRAWN_TURNS: u64 = 16;
const REFUSED_AFTER_TURNS: u64 = 128;

/// Ends a stage's part in a turn, so that it concludes nothing from a run that was not made.
#[derive(Debug, thiserror::Error)]
#[error("the stage gets no more runs in this turn")]
struct Refused;

/// One step of a campaign, with its own state.
pub trait Stage {
    /// On these the scheduler lets it run, charges it and credits it with its finds. Without them
    /// it is asked in every turn.
    fn terms(&self) -> Option<Terms> {
        None
    }

    /// The name under which its cost and its finds are listed, if not that of the turn's purpose.
    fn signal(&self) -> Option<&'static str> {
        None
    }

    fn watcher(&self) -> Option<SharedWatcher> {
        None
    }

    /// Before the first turn.
    fn start(&mut self, _evaluator: &mut Evaluator) -> Result<()> {
        Ok(())
    }

    fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> Result<()>;

    /// After the last turn, for checks that still wait.
    fn finish(&mut self, _evaluator: &mut Evaluator) -> Result<()> {
        Ok(())
    }
}

/// One entry's way through the stages.
pub struct Turn {
    pub id: EntryId,
    pub purpose: Purpose,
    /// The entry's input, and the cost of one run of it.
    pub parent: Vec<u8>,
    pub cost: u64,
    /// The part of the turns that are for memory at present.
    pub memory_share: f64,
    /// What the account of the stage that is running holds.
    pub budget: u64,
    /// When that stage began.
    pub started: u64,
    /// Set by that stage if it has nothing to spend it on.
    pub is_idle: bool,
    /// Set by that stage if it has found a crash or a keyword that havoc hardly would.
    pub has_hit: bool,
}

impl Turn {
    pub fn pass_through(&mut self, stage: &mut dyn Stage, evaluator: &mut Evaluator) -> Result<()> {
        stage.perform(self, evaluator).or_else(|error| error.downcast().map(|Refused| ()))
    }

    pub fn origin(&self, operation: &'static str) -> Origin<'static> {
        Origin::Mutant { parent: self.id, operation }
    }

    /// Whether the stage should leave this entry. Its variants may be far slower than it is, and
    /// would leave no time for those of others.
    pub fn is_overdrawn(&self, evaluator: &Evaluator) -> bool {
        self.is_overdrawn_by(MOST_OVERDRAWN_TURNS, evaluator)
    }

    /// An analysis whose variants all time out would hold up the campaign for seconds.
    fn is_refused(&self, evaluator: &Evaluator) -> bool {
        evaluator.meter.is_over() || self.is_overdrawn_by(REFUSED_AFTER_TURNS, evaluator)
    }

    fn is_overdrawn_by(&self, turns: u64, evaluator: &Evaluator) -> bool {
        let overdraft = turns * evaluator.state.corpus.turn_cost();
        evaluator.meter.clock.now() - self.started > self.budget.saturating_add(overdraft)
    }

    /// As [`Self::probe`], past any checksums. The variant is kept if it is new. Returns its run and
    /// its comparisons. If the run is refused, the stage ends here.
    pub fn explore(
        &self,
        input: &[u8],
        flags: u32,
        operation: &'static str,
        evaluator: &mut Evaluator,
    ) -> Result<Option<(Run, Vec<Comparison>)>> {
        ensure!(!self.is_refused(evaluator), Refused);
        let (origin, bypass) = (self.origin(operation), evaluator.bypass_flag());
        let input = &*evaluator.state.options.allowed(input);
        match (evaluator.meter.inspect(input, flags | bypass)?, bypass) {
            (None, _) => {}
            (Some(failure), 0) => {
                return evaluator.handle_failure(input, origin, failure).and(Ok(None));
            }
            _ => return evaluator.handle_bypassed_failure(input, origin).and(Ok(None)),
        }
        let seen =
            (evaluator.meter.last.run.clone(), evaluator.meter.executor.comparisons().to_vec());
        let is_taken = evaluator.meter.last.outcome.slot.rejected == 0;
        match (is_taken && evaluator.state.features.is_new(&seen.0), bypass) {
            (false, _) => {}
            (true, 0) => evaluator.consider(input, origin, Signals::EDGE)?,
            (true, _) => evaluator.consider_bypassed(input, origin, Signals::EDGE)?,
        }
        Ok(Some(seen))
    }

    /// Inspects a variant of the entry, and says whether the run is fit to look at. A refused one
    /// is not, and the stage goes on, so that a trim keeps what it has reached.
    pub fn probe(
        &self,
        input: &[u8],
        flags: u32,
        operation: &'static str,
        evaluator: &mut Evaluator,
    ) -> Result<bool> {
        if self.is_refused(evaluator) {
            return Ok(false);
        }
        let input = &*evaluator.state.options.allowed(input);
        // Its comparisons show the way past a rejection.
        let takes_rejected = flags & LOG_COMPARISONS != 0;
        match evaluator.meter.inspect(input, flags)? {
            None => Ok(takes_rejected || evaluator.meter.last.outcome.slot.rejected == 0),
            Some(Failure::Lost) => Ok(false),
            Some(_) if flags & BYPASS != 0 => {
                evaluator.handle_bypassed_failure(input, self.origin(operation)).and(Ok(false))
            }
            Some(failure) => {
                evaluator.handle_failure(input, self.origin(operation), failure).and(Ok(false))
            }
        }
    }
}

pub fn final_time(evaluator: &Evaluator) -> Duration {
    Duration::from_nanos(evaluator.meter.clock.now()).mul_f64(FINAL_SHARE).max(LEAST_FINAL_TIME)
}
