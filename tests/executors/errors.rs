//! A process that has served many runs finds errors as a new one does, and no others.

use crate::session::{CLEAN, STATES, Session, TIMEOUT, build};
use memrezz_fuzzer_feedback::Run;
use memrezz_target::executor::ExecutorKind::{Fork, Snapshot};
use memrezz_target::executor::{Executor, Failure, Request};
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

const ERRORS: [(&str, &str); 9] = [
    ("heap_overflow", "heap-buffer-overflow"),
    ("startup_object_overflow", "heap-buffer-overflow"),
    ("use_after_free", "heap-use-after-free"),
    ("double_free", "double-free"),
    ("stack_overflow", "stack-buffer-overflow"),
    ("global_overflow", "global-buffer-overflow"),
    ("endless_recursion", "stack-overflow"),
    ("null_store", "SEGV"),
    ("overflow_after_escape", "heap-buffer-overflow"),
];

#[test]
fn later_runs_report_the_same_errors_as_forked_ones() {
    compare_errors(&STATES);
}

pub fn compare_errors(states: &Path) {
    let [mut fork, mut snapshot] = [Fork, Snapshot].map(|it| Session::start(states, &["@@"], it));
    let mut keys = HashSet::new();
    for (function, kind) in ERRORS {
        for earlier in ["heap_addresses", "freed_startup_object", "deep_stack", "huge_object"] {
            snapshot.expect_clean(earlier);
        }
        let (failure, report) = (snapshot.run(function).failure, snapshot.take_output());
        assert!(report.contains(kind), "{function}: {failure:?}\n{report}");
        assert_eq!(failure, fork.run(function).failure, "{function}");
        let Some(Failure::Crash { key, .. }) = failure else { panic!("{function}: {failure:?}") };
        assert!(key != 0 && keys.insert(key), "{function} has the key {key}");
    }
}

#[test]
fn abort_is_a_crash() {
    for executor in [Fork, Snapshot] {
        let mut session = Session::start(&STATES, &["@@"], executor);
        let failure = session.run("abort_call").failure;
        assert!(matches!(failure, Some(Failure::Crash { signal: 6, .. })), "{failure:?}");
        session.expect_clean("initialized_data");
    }
}

#[test]
fn a_hang_is_ended_and_leaves_nothing() {
    for executor in [Fork, Snapshot] {
        let mut session = Session::start(&STATES, &["@@"], executor);
        session.expect_clean("initialized_data");
        let patience = Duration::from_millis(50);
        let outcome = session
            .executor
            .inspect(b"hang", Request::new(0, patience), &mut Run::default())
            .unwrap();
        assert_eq!(outcome.failure, Some(Failure::Timeout));
        session.expect_clean("initialized_data");
    }
}

#[test]
fn a_batch_stops_at_its_crash_and_goes_on_after_it() {
    for kind in [Fork, Snapshot] {
        let Session { executor, run, .. } = &mut Session::start(&STATES, &["@@"], kind);
        for function in ["large_bss", "running_thread", "large_bss", "heap_overflow", "large_bss"] {
            assert!(executor.batch_mut().push(function.as_bytes()));
        }
        let failed = executor.screen(0..5, Request::new(0, TIMEOUT), run).unwrap();
        assert!(matches!(failed, Some((3, Failure::Crash { .. }))), "{failed:?}");
        assert_eq!(executor.screen(4..5, Request::new(0, TIMEOUT), run).unwrap(), None);
        assert_eq!([0, 1, 2, 4].map(|slot| executor.batch().slot(slot).exit_code), [CLEAN; 4]);
    }
}

/// The server is a copy of the program, but must not act on the program's signals.
#[test]
fn what_start_up_does_with_sigchld_hides_no_status() {
    let program = build("reaper.c", &["-O1"]);
    for way in ["ignore", "handle"] {
        for executor in [Fork, Snapshot] {
            let mut session = Session::start(&program, &[way], executor);
            for _ in 0..2 {
                let failure = session.run("!").failure;
                assert!(matches!(failure, Some(Failure::Crash { .. })), "{way}: {failure:?}");
                assert_eq!(session.run("").slot.exit_code, CLEAN, "{way}, {executor:?}");
            }
        }
    }
}
