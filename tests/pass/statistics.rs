//! `MEMREZZ_STATS`, and the settings that change what it counts.

use crate::fixture;
use crate::support::{cc, stderr, succeed};
use std::process::Command;

fn compile(variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(cc());
    command.env_remove("MEMREZZ_STATS").envs(variables.iter().copied());
    stderr(&succeed(command.args(["-O2", "-c", "-o", "/dev/null"]).arg(fixture("accesses.c"))))
}

#[track_caller]
fn assert_counts(settings: &[(&str, &str)], parts: &[&str]) {
    let text = compile(&[&[("MEMREZZ_STATS", "1")], settings].concat());
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

const CHECKS: &str = "checked 2 with 2 inline tests; skipped 2 in bounds";

#[test]
fn nothing_is_printed_unless_asked_for() {
    assert_eq!(compile(&[]), "");
}

#[test]
fn each_verdict_is_counted() {
    let logs = "logged 3; skipped 1 at a constant offset";
    assert_counts(&[], &["accesses.c: 4 accesses, 4 edges", CHECKS, logs]);
}

#[test]
fn without_the_static_filter_every_access_is_logged() {
    let logs = "logged 4; skipped 0 at a constant offset";
    assert_counts(&[("MEMREZZ_STATIC_FILTER", "0")], &[CHECKS, logs]);
}

#[test]
fn checks_and_feedback_are_turned_off_separately() {
    assert_counts(&[("MEMREZZ_SANITIZER", "none")], &["4 not sanitized", "logged 3;"]);
    assert_counts(&[("MEMREZZ_FEEDBACK", "none")], &[CHECKS, "4 with feedback off"]);
}
