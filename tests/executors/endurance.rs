//! A worker holds no more after many runs than after a few.

use crate::session::{HARNESS, STATES, Session, TIMEOUT};
use memrezz_target::executor::ExecutorKind::{Persistent, Snapshot};
use memrezz_target::executor::{Executor, Request};
use std::fs;

const BATCH: usize = 200;
const SLACK_KIB: usize = 1024;

#[derive(Debug)]
struct Holdings {
    process: String,
    descriptors: usize,
    mappings: usize,
    resident_kib: usize,
}

/// The input `print_process` makes each fixture print its process id.
fn holdings_after(session: &mut Session, input: &str, batches: usize) -> Holdings {
    let Session { executor, run, .. } = session;
    executor.batch_mut().clear();
    (0..BATCH).for_each(|_| assert!(executor.batch_mut().push(input.as_bytes())));
    for _ in 0..batches {
        assert_eq!(executor.screen(0..BATCH, Request::new(0, TIMEOUT), run).unwrap(), None);
    }
    session.take_output();
    let process = session.print("print_process").trim().to_owned();
    let read = |name| fs::read_to_string(format!("/proc/{process}/{name}")).unwrap();
    let status = read("status");
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    Holdings {
        descriptors: fs::read_dir(format!("/proc/{process}/fd")).unwrap().count(),
        mappings: read("maps").lines().count(),
        resident_kib: resident.trim_end_matches("kB").trim().parse().unwrap(),
        process,
    }
}

fn assert_flat(mut session: Session, input: &str) {
    let [early, late] = [25, 100].map(|batches| holdings_after(&mut session, input, batches));
    assert_eq!(early.process, late.process);
    assert_eq!((early.descriptors, early.mappings), (late.descriptors, late.mappings));
    assert!(late.resident_kib <= early.resident_kib + SLACK_KIB, "{early:?}, then {late:?}");
}

#[test]
fn a_snapshot_worker_takes_back_what_runs_leak() {
    assert_flat(Session::start(&STATES, &["@@"], Snapshot), "leak_everything");
}

#[test]
fn a_persistent_worker_reuses_what_runs_free() {
    assert_flat(Session::start(&HARNESS, &[], Persistent), "allocate");
}
