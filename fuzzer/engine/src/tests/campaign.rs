//! Stages together, under the scheduler.

use super::evaluator::cursor;
use super::fake::Program;
use super::rig::{Rig, seed};
use crate::campaign::Campaign;
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use crate::stages::havoc::HavocStage;
use anyhow::Result;
use memrezz_fuzzer_feedback::scheduler::{MILLISECOND, Terms};
use memrezz_output::Subfolder::{Crashes, Queue};
use std::cell::Cell;

fn fuzz(flags: &[&str], program: Program) -> Rig {
    let rig = Rig::new(flags);
    let mut evaluator = rig.evaluator(program);
    seed(b"-", &mut evaluator);
    Campaign::new(evaluator, vec![Box::new(HavocStage::new(1 << 10, true))]).run().unwrap();
    rig
}

#[test]
fn records_lead_to_a_crash_in_steps_that_edges_cannot_see() {
    let steps = |strategy| {
        let rig = fuzz(&["-E", "200000", "--strategy", strategy], cursor);
        (rig.inputs(Queue).len() > 1, !rig.inputs(Crashes).is_empty())
    };
    assert_eq!(steps("hybrid"), (true, true));
    assert!(!steps("e").0);
}

#[test]
fn a_seeded_and_counted_campaign_repeats_exactly() {
    let queue = || {
        let program: Program =
            |input, trace| input.iter().for_each(|&it| _ = trace.branch(it.into(), it < 4));
        fuzz(&["-E", "5000"], program).saved(Queue)
    };
    let first = queue();
    assert!(first.len() > 5 && first == queue());
}

/// Each time, it spends a millisecond, and finds something or does not.
struct Spender<'a> {
    terms: Option<Terms>,
    finds: bool,
    times: &'a Cell<u64>,
}

impl Stage for Spender<'_> {
    fn terms(&self) -> Option<Terms> {
        self.terms
    }

    fn perform(&mut self, _turn: &mut Turn, Evaluator { meter, .. }: &mut Evaluator) -> Result<()> {
        meter.clock.count(MILLISECOND);
        meter.runs += 1;
        self.times.update(|times| times + 1);
        if self.finds {
            meter.scheduler.note_find(1.0);
        }
        Ok(())
    }
}

#[test]
fn a_stage_that_finds_gets_time_from_one_that_does_not() {
    let (rig, times) = (Rig::new(&["-E", "10000"]), [const { Cell::new(0) }; 3]);
    let mut evaluator = rig.evaluator(|_, _| {});
    seed(b"", &mut evaluator);
    let paid = Some(Terms::by_results(0.1, 0));
    let stages = [(paid, true), (paid, false), (None, false)].into_iter().zip(&times);
    let stages =
        stages.map(|((terms, finds), times)| Box::new(Spender { terms, finds, times }) as _);
    Campaign::new(evaluator, stages.collect()).run().unwrap();
    assert_eq!(times.map(|it| (it.get() + 50) / 100), [20, 5, 75]);
}
