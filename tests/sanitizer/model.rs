//! The allocator and the checks against a model, over random sizes, alignments, widths and offsets.

use crate::program::{Program, assert_no_mistakes};

#[track_caller]
pub fn check(flags: &[&str], seeds: std::ops::Range<u32>) {
    let program = Program::build("model.c", flags);
    // A small quarantine makes the allocator reuse its memory many times.
    let run =
        |seed: u32| program.mistake(&[&seed.to_string(), "5000"], "quarantine_size_mb=4", &[]);
    assert_no_mistakes(seeds.map(run));
}

#[test]
fn verdicts_match_the_model_unoptimised() {
    check(&["-O0"], 0..2);
}

#[test]
fn verdicts_match_the_model_optimised() {
    check(&["-O2"], 2..6);
}
