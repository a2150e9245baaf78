//! Runs a batch of mutants, and follows up the few that matter.

use crate::evaluator::{Evaluator, Logging, Screened};
use crate::meter::Meter;
use crate::stage::Turn;
use crate::state::State;
use anyhow::Result;
use memrezz_abi::channel::flags::{ASCII, BYPASS, ELEMENTS, LOG_ACCESSES, LOGS};
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use memrezz_target::executor::MAX_BATCH_LEN;

/// Long enough to make the hand-over negligible, and short enough that finds are used soon.
const BATCH_COST: u64 = 3 * MILLISECOND;
const MOST_BATCH_COST: u64 = 10 * BATCH_COST;
/// In one turn of a stage.
pub const MOST_RUNS: u64 = 1024;
const MEASURED_RUNS: usize = 16;

/// How many inputs that each cost `cost` to put in a batch.
pub fn batch_size(cost: u64, meter: &Meter) -> usize {
    (BATCH_COST / cost).clamp(1, MAX_BATCH_LEN as u64).min(meter.runs_left()) as usize
}

/// Runs the mutants that `make` gives, as many as a turn of havoc would. It may give none.
pub fn screen_mutants(
    turn: &Turn,
    operation: &'static str,
    evaluator: &mut Evaluator,
    mut make: impl FnMut(&mut State) -> Result<Option<Vec<u8>>>,
) -> Result<()> {
    let due = evaluator.state.corpus.turn_cost();
    let (mut left, mut spent) = ((due / turn.cost).clamp(1, MOST_RUNS) as usize, 0);
    while left > 0 && spent < due && !evaluator.meter.is_over() {
        let (flags, size) =
            (evaluator.log_flags(turn.purpose), left.min(batch_size(turn.cost, &evaluator.meter)));
        let Evaluator { state, meter, tried, .. } = evaluator;
        let (batch, max_len) = (meter.executor.batch_mut(), state.options.max_len);
        batch.clear();
        for _ in 0..size {
            if let Some(mutant) = make(state)?.filter(|it| it.len() <= max_len)
                && !tried.is_repeat(&mutant, flags & LOGS, turn.cost)
            {
                batch.push(&mutant);
            }
        }
        (left, spent) = (left - size, spent + screen(turn, operation, flags, evaluator)?);
    }
    Ok(())
}

/// Returns what the runs cost, without the following up.
pub fn screen(
    turn: &Turn,
    operation: &'static str,
    mut flags: u32,
    evaluator: &mut Evaluator,
) -> Result<u64> {
    evaluator.watchers.iter().for_each(|watcher| flags |= watcher.borrow().batch_flags());
    flags |= if evaluator.state.options.only_ascii() { ASCII } else { 0 };
    flags |= evaluator.bypass_flag_for_batch();
    let (end, origin) = (evaluator.meter.executor.batch().slots().end, turn.origin(operation));
    let (mut first, mut spent, mut is_clean) = (0, 0, true);
    // Where some mutants hang, more of the same parent are likely to.
    while first < end && spent <= MOST_BATCH_COST && !evaluator.meter.is_over() {
        let started = evaluator.meter.now();
        let failed = evaluator.meter.screen(first..end, flags, turn.cost)?;
        spent += evaluator.meter.now() - started;
        if let Some((slot, failure)) = failed {
            let input = evaluator.meter.executor.batch().input(slot).to_vec();
            match flags & BYPASS {
                0 => evaluator.handle_failure(&input, origin, failure)?,
                _ => evaluator.handle_bypassed_failure(&input, origin)?,
            }
            is_clean = false;
        }
        let (slots, batch) =
            (first..failed.map_or(end, |(slot, _)| slot), evaluator.meter.executor.batch());
        let mutants = Screened { batch, slots: slots.clone(), flags, parent: turn.id, operation };
        for watcher in &evaluator.watchers {
            watcher.borrow_mut().see_mutants(&mutants, &mut evaluator.state);
        }
        first = slots.end + 1;
        for index in slots {
            let (batch, strategy) =
                (evaluator.meter.executor.batch(), evaluator.state.features.strategy());
            let (slot, is_over) = (batch.slot(index), || evaluator.meter.is_over());
            let novelty = Signals::from_bits(slot.novelty);
            if strategy.accepts(novelty) && slot.rejected == 0 && !is_over() {
                let input = batch.input(index).to_vec();
                let novelty = if flags & LOG_ACCESSES == 0 { Signals::EDGE } else { novelty };
                match flags & BYPASS {
                    0 => evaluator.consider(&input, origin, novelty)?,
                    _ => evaluator.consider_bypassed(&input, origin, novelty)?,
                }
            }
        }
    }
    let Evaluator { logging, meter, .. } = evaluator;
    if flags & ELEMENTS != 0 {
        let marks = end as u64 * u64::from(meter.executor.hello().elements);
        meter.scheduler.charge(logging.element_account, Logging::cost_of_marks(marks));
    }
    if flags & LOG_ACCESSES != 0 && logging.has_budget() {
        logging.charge_batch(spent, &mut meter.scheduler);
        if is_clean
            && flags & BYPASS == 0
            && logging.wants_measurement()
            && !meter.clock.is_counted()
        {
            measure_logging(end.min(MEASURED_RUNS), turn.cost, evaluator)?;
        }
    }
    evaluator.report_if_due().and(Ok(spent))
}

/// Runs the start of a logged batch again, without logging.
fn measure_logging(runs: usize, cost: u64, evaluator: &mut Evaluator) -> Result<()> {
    let meter = &mut evaluator.meter;
    let slots = 0..runs.min(meter.runs_left().try_into().unwrap_or(runs));
    let time = |meter: &Meter, slot| meter.executor.batch().slot(slot).nanoseconds;
    let logged: Vec<u64> = slots.clone().map(|slot| time(meter, slot)).collect();
    let started = meter.now();
    if meter.screen(slots.clone(), 0, cost)?.is_none() {
        evaluator.logging.measure(slots.map(|slot| (logged[slot], time(meter, slot))));
    }
    evaluator.charge_logging_since(started);
    Ok(())
}
