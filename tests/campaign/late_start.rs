//! Snapshots that are taken past the start-up in `main`.

use crate::support::Workspace;

const AT_INPUT: &str = "runs start at the first touch of the input";

#[test]
fn runs_start_as_late_as_is_sound_and_doctor_says_why() {
    let work = Workspace::with("start_up", "");
    for (arguments, start) in [
        ("none", AT_INPUT),
        ("none @@", AT_INPUT),
        ("size @@", AT_INPUT),
        ("id @@", "could not share what `getpid` does"),
        ("lock @@", AT_INPUT),
        ("closes @@", AT_INPUT),
        ("clock @@", "runs start at main: runs from a later snapshot do not behave"),
        ("protects @@", "runs start at main: most runs could not be restored"),
        ("exits @@", "runs start at main: the program has exited"),
    ] {
        work.shell("rm -rf out").expect(0, "");
        work.fuzz(&format!("-o out -s 1 -E 500 --allow-untested -- ./target {arguments}"))
            .expect(0, start);
        assert_eq!(work.stat("out/default", "executor"), "snapshot");
    }
    work.memrezz("doctor -- ./target id @@").expect(0, "note    start").and("`getpid`");
    work.memrezz("doctor -- ./missing").expect(1, "does not exist");
}

#[test]
fn comparisons_in_a_function_that_was_under_way_are_logged_and_unmapped_memory_faults() {
    let work = Workspace::with("start_up", "");
    work.fuzz("-o out -s 1 -E 20000 --until-bug -- ./target magic @@")
        .expect(1, AT_INPUT)
        .and("SEGV");
}

#[test]
fn deep_checks_see_the_objects_of_start_up() {
    let work = Workspace::with("start_up", "");
    work.write("seed", "u");
    work.fuzz("-i seed -o out -s 1 -E 100 -- ./target unset")
        .expect(1, AT_INPUT)
        .and("use-of-uninitialized-value");
}

#[test]
fn a_slow_target_is_compared_with_fork_as_exactly_as_a_fast_one() {
    let work = Workspace::with("slow_departure", "");
    work.write("seed", "s");
    work.fuzz("-i seed -o out -s 1 -E 1 -t 5000 --allow-untested -- ./target")
        .expect(0, "runs start at main: runs from a later snapshot do not behave");
}
