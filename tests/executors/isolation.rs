//! One run cannot affect the next. Each function of `fixtures/states` checks that some state is as
//! start-up left it, and then spoils it.

use crate::session::{STATES, Session, build};
use memrezz_target::executor::Executor;
use memrezz_target::executor::ExecutorKind::{Fork, Snapshot};
use std::path::Path;

const RUNS: usize = 4;

/// Returns the snapshot session, after its runs have agreed with a forked one.
fn agree_with_fork(function: &str, arguments: &[&str]) -> Session {
    let mut fork = Session::start(&STATES, arguments, Fork);
    let output = fork.expect_clean(function);
    let mut snapshot = Session::start(&STATES, arguments, Snapshot);
    for _ in 0..RUNS {
        assert_eq!(fork.expect_clean(function), output);
        let printed = snapshot.expect_clean(function);
        assert_eq!(printed, output);
        assert!(!fork.run.hits.is_empty());
        assert_eq!(snapshot.run.hits, fork.run.hits);
    }
    snapshot
}

fn assert_no_escapes(Session { executor, .. }: &Session) {
    assert_eq!(executor.usage().escapes, 0, "system call {}", executor.usage().escape_reason);
}

fn is_restored_in_place(function: &str, arguments: &[&str]) {
    let mut session = agree_with_fork(function, arguments);
    assert_no_escapes(&session);
    let worker = session.expect_clean("print_process");
    session.expect_clean(function);
    assert_eq!(session.expect_clean("print_process"), worker);
}

fn is_redone_in_a_fork(function: &str) {
    assert_eq!(agree_with_fork(function, &["@@"]).executor.usage().escapes, RUNS as u64);
}

fn gets_a_new_worker(function: &str) {
    let mut session = agree_with_fork(function, &["@@"]);
    assert_no_escapes(&session);
    let worker = session.expect_clean("print_process");
    session.expect_clean(function);
    assert_ne!(session.expect_clean("print_process"), worker);
}

macro_rules! states {
    ($list:ident, $check:expr, $($function:ident)*) => {
        const $list: &[&str] = &[$(stringify!($function)),*];
        $(#[test]
        fn $function() {
            $check(stringify!($function));
        })*
    };
}

states! {
    RESTORED, |function| is_restored_in_place(function, &["@@"]),
    initialized_data large_bss thread_local_data written_by_the_kernel
    written_startup_object freed_startup_object resized_startup_object heap_addresses huge_object
    freed_huge_startup_object recycled_startup_object uninitialized_heap uninitialized_stack
    huge_startup_object cleared_startup_object
    deep_stack new_mapping protected_mapping moved_mapping written_startup_mapping
    unmapped_startup_mapping unmapped_long_startup_mapping
    stdout_buffer unflushed_stream error_number environment program_arguments locale random_numbers
    exit_handlers destructor exit_call immediate_exit plain_library instrumented_library
    leaked_descriptors closed_standard_descriptors replaced_stdout closed_startup_descriptor
    startup_descriptor_offset descriptor_flags removed_input rewritten_input replaced_input
    input_made_a_link
    signal_handler replaced_startup_handler one_shot_handler signal_mask exit_from_handler
    jump_from_handler interval_timers
    working_directory file_creation_mask floating_point_mode
}

states! {
    REDONE, is_redone_in_a_fork,
    running_thread child_process shell_command resource_limit posix_timer alternate_stack
    protected_startup_mapping closed_descriptor_range process_name
    removed_input_then_escape program_break call_with_every_signal_blocked
    heap_after_fork heap_after_bare_fork heap_after_system_call heap_after_clone
}

states! { RETIRED, gets_a_new_worker, pending_signal pending_signal_from_a_handler }

#[test]
fn standard_input_is_rewound_and_reopened() {
    for function in
        ["initialized_data", "closed_standard_descriptors", "reopened_stdin", "appending_stdin"]
    {
        is_restored_in_place(function, &[]);
    }
}

#[test]
fn exit_runs_handlers_and_destructors_once_and_flushes() {
    let mut session = Session::start(&STATES, &["@@"], Snapshot);
    for _ in 0..RUNS {
        assert_eq!(session.expect_clean("exit_handlers"), "run\nhandler\n");
        assert_eq!(session.expect_clean("destructor"), "destructor\n");
        assert_eq!(session.expect_clean("unflushed_stream"), "");
    }
}

#[test]
fn no_state_leaks_into_another_kind_of_run() {
    // Primes above the count of functions, so that each gives another order of them all.
    mix_runs(&STATES, &[101, 103, 107]);
}

pub fn mix_runs(states: &Path, strides: &[usize]) {
    let functions = [RESTORED, REDONE, RETIRED].concat();
    let [mut fork, mut snapshot] = [Fork, Snapshot].map(|it| Session::start(states, &["@@"], it));
    for stride in strides {
        for step in 0..functions.len() {
            let function = functions[step * stride % functions.len()];
            assert_eq!(snapshot.expect_clean(function), fork.expect_clean(function));
            assert_eq!(snapshot.run.hits, fork.run.hits, "{function}");
        }
    }
}

#[test]
fn snapshots_resume_after_an_escape() {
    let mut session = Session::start(&STATES, &["@@"], Snapshot);
    session.expect_clean("running_thread");
    assert_eq!(session.expect_clean("print_process"), session.expect_clean("print_process"));
    assert_eq!(session.executor.usage().escapes, 1);
}

#[test]
fn a_library_loaded_by_a_run_gets_edges_of_its_own() {
    let mut session = Session::start(&STATES, &["@@"], Snapshot);
    session.expect_clean("plain_library");
    let plain = session.run.hits.len();
    session.expect_clean("instrumented_library");
    assert!(session.run.hits.len() > plain);
}

#[test]
fn every_run_has_the_threads_that_constructors_start() {
    let program = build("early_thread.c", &["-O1"]);
    for executor in [Fork, Snapshot] {
        let mut session = Session::start(&program, &[], executor);
        for _ in 0..RUNS {
            assert_eq!(session.print(""), "answered 1\n");
        }
    }
}

#[test]
fn cxx_statics_and_exceptions_start_afresh() {
    let mut session = Session::start(&build("statics.cpp", &["-O1"]), &[], Snapshot);
    for input in ["one", "two", "three"] {
        assert_eq!(session.print(input), format!("made\n2 0 {input} 10\nunmade\n"));
    }
    assert_no_escapes(&session);
}
