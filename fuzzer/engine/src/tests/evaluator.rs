//! Which inputs and failures are kept.

use super::fake::Trace;
use super::rig::{Rig, offer, seed};
use crate::clock::Clock;
use memrezz_abi::channel::flags::LOGS;
use memrezz_abi::domain::Domain;
use memrezz_abi::feature::{Feature, closeness};
use memrezz_output::Subfolder::{Crashes, Hangs, Queue};
use std::time::Duration;

/// Each `+` moves a store one byte nearer to the end of its object, and takes no edge.
pub fn cursor(input: &[u8], trace: &mut Trace) {
    let steps = input.iter().filter(|&&byte| byte == b'+').count();
    let left = 20_usize.saturating_sub(steps);
    trace.features.push(Feature::new(Domain::NearEnd, 1, true, closeness(left).into()));
    trace.crashes = left == 0;
}

#[test]
fn an_input_is_kept_once_for_a_new_edge_unless_the_harness_rejects_it() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        trace.branch(input[0].into(), true);
        trace.is_rejected = input.ends_with(b"!");
    });
    seed(b"a", evaluator);
    [&b"aa"[..], b"b!", b"b", b"bb"].into_iter().for_each(|input| offer(input, evaluator));
    assert_eq!(rig.inputs(Queue), [b"a", b"b"]);
    assert!(rig.saved(Queue)[1].0.ends_with(",op:test,new:e,+cov"));
    assert_eq!(evaluator.meter.scheduler.finds(), 1.0);
}

#[test]
fn an_entry_whose_record_is_beaten_goes_but_a_seed_stays() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(cursor);
    seed(b"", evaluator);
    [&b"+"[..], b"++", b"+-"].into_iter().for_each(|input| offer(input, evaluator));
    assert_eq!(rig.inputs(Queue), [&b""[..], b"++"]);
    let state = &evaluator.state;
    assert_eq!((state.corpus.count(), state.stats.totals.replaced), (2, 1));
    assert_eq!(evaluator.meter.scheduler.finds(), 0.0);
}

#[test]
fn a_flood_of_offsets_displaces_its_own_entries_and_not_a_record_that_moves() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        cursor(input, trace);
        let offset = input.first().filter(|&&byte| byte > b'+');
        trace.features.extend(offset.map(|&it| Feature::new(Domain::Offset, 2, true, it.into())));
    });
    seed(b"", evaluator);
    [&b"+"[..], b"++"].into_iter().for_each(|input| offer(input, evaluator));
    (100..200).for_each(|byte| offer(&[byte], evaluator));
    let queue = rig.inputs(Queue);
    assert_eq!(queue.len(), 1 + 32);
    assert!(queue.contains(&b"++".to_vec()) && queue.contains(&vec![199]));
}

#[test]
fn edges_alone_keep_no_record() {
    let rig = Rig::new(&["--strategy", "e"]);
    let evaluator = &mut rig.evaluator(cursor);
    seed(b"", evaluator);
    offer(b"+", evaluator);
    assert_eq!((rig.inputs(Queue).len(), evaluator.meter.logged_runs), (1, 0));
}

#[test]
fn a_logged_entry_is_timed_as_under_edges_alone() {
    for strategy in ["e", "e|s|l"] {
        let rig = Rig::new(&["--strategy", strategy]);
        let evaluator = &mut rig.evaluator(|_, trace| {
            let (is_cold, is_logged) = (trace.number == 0, trace.flags & LOGS != 0);
            trace.took = Duration::from_micros(if is_cold || is_logged { 30 } else { 10 });
        });
        evaluator.meter.clock = Clock::new(false);
        seed(b"", evaluator);
        assert_eq!(evaluator.state.corpus.entries[0].cost, 10_000, "{strategy}");
    }
}

#[test]
fn an_edge_that_varies_between_runs_is_never_new_again() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|_, trace| {
        (0..1 << (trace.number % 7)).for_each(|_| _ = trace.branch(1, true));
    });
    seed(b"", evaluator);
    (0..20).for_each(|byte| offer(&[byte], evaluator));
    assert_eq!((rig.inputs(Queue).len(), evaluator.state.features.unstable_edges()), (1, 1));
}

#[test]
fn a_timeout_is_a_hang_only_if_it_passes_the_full_limit() {
    let rig = Rig::new(&["-t", "100+"]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        trace.took = Duration::from_millis(input[0].into());
        trace.branch(input[0].into(), true);
    });
    seed(&[0], evaluator);
    evaluator.meter.expected.cost = Some(0);
    [50, 200, 200].into_iter().for_each(|milliseconds| offer(&[milliseconds], evaluator));
    assert_eq!([Queue, Hangs].map(|it| rig.inputs(it)), [vec![[0], [50]], vec![[200]]]);
}

#[test]
fn a_crash_that_does_not_recur_alone_is_a_bug_and_gets_a_few_more_examples() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|input, trace| trace.crashes = !input.is_empty());
    seed(b"", evaluator);
    (0..10).for_each(|byte| offer(&[byte], evaluator));
    assert_eq!(rig.inputs(Crashes), [[0], [1], [2], [3]]);
    assert!(rig.saved(Crashes).iter().all(|(name, _)| name.contains(",not-alone,bug:ABRT")));
    assert_eq!((evaluator.state.stats.totals.crashes, evaluator.state.options.failures()), (10, 1));
}
