//! Each stage alone.

use super::evaluator::cursor;
use super::fake::{Program, Trace};
use super::rig::{Rig, offer, perform, seed, turn};
use crate::corpus::Purpose::{Edges, Memory};
use crate::evaluator::Evaluator;
use crate::stage::{Stage, Turn};
use crate::stages::checksums::ChecksumStage;
use crate::stages::executor_check::ExecutorCheck;
use crate::stages::havoc::HavocStage;
use crate::stages::input_to_state::InputToState;
use crate::stages::replay::Replay;
use crate::stages::seeds::Seeds;
use crate::stages::speed_trim::SpeedTrim;
use crate::stages::sync::SyncStage;
use crate::stages::trim::Trim;
use memrezz_abi::channel::flags;
use memrezz_fuzzer_feedback::scheduler::MILLISECOND;
use memrezz_output::Subfolder::{Crashes, Hangs, Queue};
use memrezz_target::executor::ExecutorKind;
use memrezz_target::inputs;
use std::fs;
use std::time::Duration;

fn needle(input: &[u8], trace: &mut Trace) {
    trace.branch(1, input.contains(&b'!'));
}

fn padded(middle: &[u8]) -> Vec<u8> {
    [&[b'.'; 300], middle, &[b'.'; 300]].concat()
}

#[test]
fn a_stage_that_is_far_beyond_its_budget_gets_no_more_runs() {
    struct Analysis {
        conclusions: u32,
    }
    impl Stage for Analysis {
        fn perform(&mut self, turn: &mut Turn, evaluator: &mut Evaluator) -> anyhow::Result<()> {
            turn.probe(b"seed", 0, "test", evaluator)?;
            turn.explore(b"seed", 0, "test", evaluator)?;
            self.conclusions += 1;
            Ok(())
        }
    }
    let (rig, mut analysis) = (Rig::new(&[]), Analysis { conclusions: 0 });
    let evaluator = &mut rig.evaluator(needle);
    seed(b"seed", evaluator);
    let mut turn = Turn { budget: MILLISECOND, ..turn(0, Edges, evaluator) };
    let runs_after = [100, 900].map(|milliseconds| {
        evaluator.meter.clock.count(milliseconds * MILLISECOND);
        let earlier = evaluator.meter.runs;
        turn.pass_through(&mut analysis, evaluator).unwrap();
        evaluator.meter.runs - earlier
    });
    assert_eq!((runs_after, analysis.conclusions), ([2, 0], 1));
}

#[test]
fn trimming_keeps_the_edges_and_leaves_the_file_of_a_seed() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(needle);
    seed(&padded(b""), evaluator);
    offer(&padded(b"!"), evaluator);
    [0, 1].into_iter().for_each(|id| perform(&mut Trim(Edges), id, Edges, evaluator));
    let [given, found] = &rig.inputs(Queue)[..] else { panic!() };
    assert!(found.len() == 4 && found.contains(&b'!'), "{found:?}");
    assert_eq!((given.len(), evaluator.state.corpus.entries[0].input.len()), (600, 64));
}

#[test]
fn trimming_keeps_the_record_that_an_entry_was_kept_for() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(cursor);
    seed(b"", evaluator);
    offer(&padded(b"+++"), evaluator);
    perform(&mut Trim(Edges), 1, Memory, evaluator);
    assert_eq!(rig.inputs(Queue)[1].len(), 603);
    perform(&mut Trim(Memory), 1, Memory, evaluator);
    let trimmed = &rig.inputs(Queue)[1];
    assert_eq!((trimmed.len(), trimmed.iter().filter(|&&it| it == b'+').count()), (64, 3));
}

#[test]
fn a_speed_trim_zeroes_the_size_that_makes_an_entry_slow() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        for edge in (1..200).filter(|_| input[0] == b'!') {
            (0..=input[1]).for_each(|_| _ = trace.branch(edge, true));
        }
    });
    (0..8).for_each(|byte| seed(&[byte], evaluator));
    offer(b"!\xF0tail", evaluator);
    perform(&mut SpeedTrim, 8, Edges, evaluator);
    assert_eq!(rig.inputs(Queue)[9..], [b"!\0tail"]);
}

#[test]
fn no_checksum_is_sought_in_a_slow_entry() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        (1..200).filter(|_| input.len() > 1).for_each(|edge| {
            (0..250).for_each(|_| _ = trace.branch(edge, true));
        });
    });
    (0..8).for_each(|byte| seed(&[byte], evaluator));
    offer(b"slow", evaluator);
    let runs = [0, 8].map(|id| {
        let earlier = evaluator.meter.runs;
        perform(&mut ChecksumStage::default(), id, Edges, evaluator);
        evaluator.meter.runs > earlier
    });
    assert_eq!(runs, [true, false]);
}

#[test]
fn input_to_state_passes_a_comparison_and_then_rests() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        let is_magic = trace.memcmp(input.get(3..11).unwrap_or_default(), b"MemRezz!");
        trace.branch(1, is_magic);
    });
    seed(b"...abcdefgh...", evaluator);
    let stage = &mut InputToState::new(true);
    perform(stage, 0, Edges, evaluator);
    assert!(rig.inputs(Queue)[1].starts_with(b"...MemRezz!"));
    let runs = evaluator.meter.runs;
    perform(stage, 0, Edges, evaluator);
    assert_eq!(evaluator.meter.runs, runs);
}

#[test]
fn havoc_finds_a_byte_within_the_limit_on_length() {
    let rig = Rig::new(&["-G", "6"]);
    let evaluator = &mut rig.evaluator(|input, trace| {
        assert!(input.len() <= 6);
        needle(input, trace);
    });
    seed(b"....", evaluator);
    let stage = &mut HavocStage::new(6, true);
    (0..20).for_each(|_| perform(stage, 0, Edges, evaluator));
    assert!(rig.inputs(Queue)[1].contains(&b'!'));
}

/// As a leak is, its error is seen only in a process of its own.
fn leaky(input: &[u8], trace: &mut Trace) {
    trace.crashes = trace.branch(1, input.contains(&b'!')) && trace.flags & flags::OWN_PROCESS != 0;
}

#[test]
fn a_replay_shows_what_a_persistent_run_hides() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(leaky);
    evaluator.meter.executor.restart(ExecutorKind::Persistent).unwrap();
    seed(b"", evaluator);
    offer(b"!", evaluator);
    assert!(rig.inputs(Crashes).is_empty());
    let stage = &mut Replay::new(&mut evaluator.meter.scheduler);
    perform(stage, 0, Edges, evaluator);
    stage.finish(evaluator).unwrap();
    assert_eq!(rig.inputs(Crashes), [b"!"]);
}

#[test]
fn each_seed_is_loaded_once_and_a_long_one_is_replayed_whole() {
    let rig = Rig::new(&["-G", "4"]);
    for (name, input) in [("a", "x"), ("b", "x"), ("long", "12345!")] {
        fs::write(rig.folder.path().join(name), input).unwrap();
    }
    let listing = inputs::list(rig.folder.path()).unwrap();
    let evaluator = &mut rig.evaluator(leaky);
    let mut stage = Seeds::new(&listing, &mut evaluator.meter.scheduler);
    stage.start(evaluator).and_then(|()| stage.finish(evaluator)).unwrap();
    assert_eq!(rig.inputs(Queue), [&b"x"[..], b"1234"]);
    assert_eq!(rig.inputs(Crashes), [b"12345!"]);
    assert!(rig.notes().contains("b is a duplicate"));
}

#[test]
fn sync_takes_only_what_is_new_from_a_peer() {
    let rig = Rig::new(&[]);
    let evaluator = &mut rig.evaluator(needle);
    seed(b"", evaluator);
    let queue = rig.folder.path().join("out/peer/queue");
    fs::create_dir_all(&queue).unwrap();
    for (name, input) in [("id:000000", "old"), ("id:000007", "new!")] {
        fs::write(queue.join(name), input).unwrap();
    }
    SyncStage::new(&evaluator.state.options.clone(), 0).start(evaluator).unwrap();
    let [_, (name, input)] = &rig.saved(Queue)[..] else { panic!() };
    assert!(name.contains(",sync:peer,src:000007,") && input == b"new!", "{name}");
    assert_eq!(
        (evaluator.state.stats.sync_cursors["peer"], evaluator.meter.scheduler.finds()),
        (8, 0.0)
    );
}

#[test]
fn snapshots_are_given_up_only_if_they_differ_from_forking() {
    let kind_after_check = |program| {
        let rig = Rig::new(&[]);
        let evaluator = &mut rig.evaluator(program);
        evaluator.meter.executor.restart(ExecutorKind::Snapshot).unwrap();
        seed(b"", evaluator);
        evaluator.meter.runs = 10_000;
        perform(&mut ExecutorCheck::default(), 0, Edges, evaluator);
        evaluator.meter.executor.kind()
    };
    assert_eq!(kind_after_check(needle), ExecutorKind::Snapshot);
    assert_eq!(
        kind_after_check(|_, trace| _ = trace.branch(1, trace.is_snapshot)),
        ExecutorKind::Fork
    );
}

#[test]
fn a_choice_of_fork_is_revisited_only_if_it_was_for_speed() {
    let kind_after_check = |forks_for_speed, program: Program| {
        let rig = Rig::new(&[]);
        let evaluator = &mut rig.evaluator(program);
        seed(b"", evaluator);
        evaluator.meter.runs = 10_000;
        perform(&mut ExecutorCheck::new(forks_for_speed), 0, Edges, evaluator);
        evaluator.meter.executor.kind()
    };
    fn forks_slowly(_: &[u8], trace: &mut Trace) {
        trace.took = Duration::from_micros(if trace.is_snapshot { 10 } else { 100 });
    }
    assert_eq!(kind_after_check(true, forks_slowly), ExecutorKind::Snapshot);
    assert_eq!(kind_after_check(false, forks_slowly), ExecutorKind::Fork);
    let takes_as_long: Program = |_, trace| trace.took = Duration::from_micros(10);
    let disagrees: Program = |input, trace| {
        forks_slowly(input, trace);
        trace.branch(1, trace.is_snapshot);
    };
    for program in [takes_as_long, disagrees] {
        assert_eq!(kind_after_check(true, program), ExecutorKind::Fork);
    }
}

#[test]
fn slow_seeds_keep_to_their_share_when_cost_is_counted() {
    let rig = Rig::new(&[]);
    for name in ["a", "b", "c"] {
        fs::write(rig.folder.path().join(name), format!("hang {name}")).unwrap();
    }
    let listing = inputs::list(rig.folder.path()).unwrap();
    let evaluator = &mut rig.evaluator(|input, trace| {
        trace.took = Duration::from_secs(if input.starts_with(b"hang") { 99 } else { 0 });
    });
    let mut stage = Seeds::new(&listing, &mut evaluator.meter.scheduler);
    stage.start(evaluator).unwrap();
    evaluator.meter.clock.count(41_000 * MILLISECOND);
    evaluator.meter.now();
    let hangs = rig.inputs(Hangs).len();
    (0..3).for_each(|_| perform(&mut stage, 0, Edges, evaluator));
    assert_eq!((hangs, rig.inputs(Hangs).len()), (1, 2));
}
