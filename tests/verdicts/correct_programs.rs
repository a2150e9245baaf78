//! A correct program runs clean.

use crate::{harness, program};

#[test]
fn a_fault_that_the_program_expects_or_a_report_that_it_prints_is_no_crash() {
    let work = program("");
    work.inputs("in", "collects probes pretends");
    work.memrezz("replay in -- ./target @@").expect(0, "3 passed");
    for executor in ["fork", "snapshot"] {
        work.fuzz(&format!("-i in -o {executor} -E 500 --executor {executor} -- ./target @@"))
            .expect(0, "0 bugs");
        assert_eq!(work.count(&format!("{executor}/default"), "total_crashes"), 0);
    }
}

#[test]
fn a_harness_may_take_arguments_for_itself() {
    let work = harness("-DTAKES_ARGUMENT");
    work.inputs("in", "plain obeys");
    work.shell("./target strict.conf in/plain").expect(0, "");
    work.shell("./target strict.conf in/obeys").expect(1, "heap-buffer-overflow");
}

#[test]
fn a_custom_mutator_never_gets_an_empty_input() {
    let work = harness("-DMUTATOR");
    work.write("in/empty", "");
    work.inputs("in", "plain");
    work.fuzz("-i in -o out -E 5000 -- ./target").expect(0, "0 bugs");
    assert_eq!(work.count("out/default", "total_crashes"), 0);
}

#[test]
fn a_low_limit_on_open_files_is_raised_or_named() {
    let work = program("");
    work.shell("ulimit -Sn 32; memrezz-fuzz -o soft -E 100 -- ./target @@").expect(0, "0 bugs");
    work.shell("ulimit -n 32; memrezz-fuzz -o hard -E 100 -- ./target @@").expect(2, "ulimit -n");
}

#[test]
fn a_harness_may_count_on_a_file_that_its_first_run_made() {
    let work = harness("-DCACHE");
    for jobs in [1, 2] {
        work.fuzz(&format!("-o out{jobs} -j {jobs} -E 250000 -- ./target")).expect(0, "0 bugs");
        assert_eq!(work.path("cache").exists(), jobs > 1);
    }
}
