//! The errors that aiming, tables and strings lead to, and what a campaign says of its signals.

use crate::support::{Workspace, assert_has};
use serde_json::{Value, json};

const RUNS: u64 = 1_000_000;

fn aimed(function: &str, level: &str, seed: &str) -> Workspace {
    let work = Workspace::with("aimed", &format!("-fsanitize=fuzzer {level} -DBUG={function}"));
    work.write("seed", seed);
    work
}

fn ancestry(work: &Workspace) -> Value {
    let status: Value = serde_json::from_str(&work.memrezz("status out --json").stdout).unwrap();
    status["bugs"][0]["memory_ancestry"].clone()
}

/// In as many runs as `signal` needs, edges alone find nothing.
fn only_found_by(signal: &str, function: &str, seed: &str, error: &str) {
    for level in ["-O0", "-O2"] {
        let work = aimed(function, level, seed);
        let fuzz =
            |flags: &str| work.fuzz(&format!("-i seed --until-bug -s 1 {flags} -- ./target"));
        fuzz(&format!("-o out -E {RUNS}")).expect(1, error);
        assert!(ancestry(&work).as_array().unwrap().contains(&json!(signal)), "{level}");
        let runs = work.count("out/default", "execs_done");
        fuzz(&format!("-o edges -E {runs} --strategy e")).expect(0, "0 bugs");
    }
}

#[test]
fn a_library_call_is_aimed_at_and_its_guard_is_passed_with_two_fields() {
    only_found_by("aiming", "two_fields", "user", "stack-buffer-overflow in two_fields");
}

#[test]
fn brackets_are_nested_until_the_stack_runs_out() {
    only_found_by("aiming", "nesting", "(x)", "stack-overflow in nest");
}

#[test]
fn a_comparison_is_moved_over_the_end_of_its_buffer() {
    only_found_by("aiming", "compared", "word", "heap-buffer-overflow in compared");
}

#[test]
fn an_index_is_taken_one_past_the_end_of_its_field() {
    only_found_by("aiming", "field", "\x01\x01", "intra-object-overflow in field");
}

#[test]
fn a_length_or_a_count_is_raised_together_with_its_data() {
    let seed = "\x01\x05xxxxx";
    only_found_by("aiming", "length_field", seed, "stack-buffer-overflow in length_field");
    only_found_by("aiming", "count_field", seed, "global-buffer-overflow in count_field");
}

#[test]
fn a_keyword_is_spelt_from_a_lexers_table() {
    only_found_by("tables", "keyword", "x", "global-buffer-overflow in keyword");
}

#[test]
fn a_keyword_is_taken_from_the_loads_of_a_programs_own_comparison() {
    only_found_by("strings", "own_match", "name=value", "global-buffer-overflow in own_match");
}

#[test]
fn a_signal_can_be_left_out() {
    for (signal, function, seed) in [
        ("aiming", "two_fields", "user"),
        ("tables", "keyword", "x"),
        ("strings", "own_match", "name=value"),
    ] {
        let work = aimed(function, "-O2", seed);
        work.fuzz(&format!("-i seed -o out --until-bug -s 1 -E {RUNS} -- ./target"))
            .expect(1, "1 bug");
        let runs = work.count("out/default", "execs_done");
        work.fuzz(&format!("-i seed -o without --without {signal} -s 1 -E {runs} -- ./target"))
            .expect(0, "0 bugs");
    }
}

#[test]
fn status_and_report_show_what_each_signal_cost_and_found() {
    let work = aimed("keyword", "-O2", "x");
    work.fuzz(&format!("-i seed -o out --until-bug -s 1 -E {RUNS} -- ./target")).expect(1, "1 bug");
    assert!(work.count("out/default", "table_elements") >= 11);
    assert!(work.count("out/default", "by_tables_entries") >= 5);
    work.memrezz("status out")
        .expect(0, "signal  ")
        .and("\ntables  ")
        .and("found with memory feedback: tables");
    work.memrezz("report out");
    assert_has(
        &work.text("out/report.html"),
        &["<h2>Signals", "found with memory feedback: tables"],
    );
}

#[test]
fn every_strategy_pumps_and_such_a_bug_owes_nothing_to_memory() {
    let work = aimed("long_input", "-O2", "text");
    work.fuzz(&format!("-i seed -o out --until-bug -s 1 -E {RUNS} --strategy e -- ./target"))
        .expect(1, "SEGV in long_input");
    assert!(work.names("out/default/crashes")[0].contains("op:blind"));
    assert_eq!(ancestry(&work), json!([]));
}
