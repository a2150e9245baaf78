//! The example fuzzer of stock LibAFL parts. Its random numbers are seeded.

#[allow(dead_code, reason = "the example's `main`")]
#[path = "../../fuzzer-feedback/core/examples/forkserver.rs"]
mod example;
#[path = "../support/mod.rs"]
mod support;

use std::{error::Error, fs};
use support::source;

const RUNS: u64 = 200_000;

fn fuzz_puzzle(flag: &str, strategy: &str) -> Result<Option<Vec<u8>>, Box<dyn Error>> {
    let folder = support::Workspace::empty();
    let target = support::build(folder.root(), &source("targets/puzzles/state_table.c"), &[flag]);
    example::fuzz(&target, &fs::read(source("targets/puzzles/default.seed"))?, strategy, RUNS)
}

/// One test, since the example sets a variable of the process's environment.
#[test]
fn memory_feedback_solves_a_puzzle_that_edges_do_not_and_needs_a_target_that_logs() {
    let crash = fuzz_puzzle("-O2", "hybrid").unwrap().expect("a crash");
    let path: Vec<u8> = crash.iter().take(10).map(|byte| byte % 16).collect();
    assert_eq!(path, [7, 2, 12, 5, 9, 14, 3, 11, 6, 13]);

    assert_eq!(fuzz_puzzle("-O2", "e").unwrap(), None);

    let refusal = fuzz_puzzle("--memrezz-feedback=none", "hybrid").unwrap_err().to_string();
    assert!(refusal.contains("MEMREZZ_FEEDBACK=none"), "{refusal}");
}
