//! Nothing about a campaign hides a bug.

use crate::support::{UNTIL_BUG, Workspace};
use crate::{OVERFLOW, harness, program};

#[test]
fn a_seed_that_fails_in_replay_fails_the_campaign() {
    let work = program("");
    work.write("long/seed", vec![b'a'; 2 << 20]);
    work.inputs("slow", "dawdles");
    work.inputs("stale", "churns");
    for (seeds, error) in [("long", OVERFLOW), ("slow", OVERFLOW), ("stale", "use-after-free")] {
        work.inputs(seeds, "plain");
        work.fuzz(&format!("-i {seeds} -o {seeds}.out -E 10 -- ./target @@")).expect(1, error);
    }
}

#[test]
fn the_files_of_one_run_do_not_stop_the_next() {
    let work = program("-DOUTPUT");
    work.dictionary("spills");
    for executor in ["fork", "snapshot"] {
        let args = format!("-o {executor} -x words --executor {executor} {UNTIL_BUG}");
        work.fuzz(&format!("{args} -- ./target @@")).expect(1, OVERFLOW);
    }
    work.inputs("in", "plain spills");
    work.memrezz("replay in -- ./target @@").expect(1, "1 passed, 1 failed");
    assert!(!work.path("results").exists());

    work.fuzz("-o kept -x words -E 500 --keep-files -- ./target @@").expect(0, "0 bugs");
    assert_eq!(work.names("results"), ["one"]);
    work.fuzz("-o foreign -E 100 -- ./target @@").expect(0, "0 bugs");
    assert_eq!(work.names("results"), ["one"]);
}

#[test]
fn a_run_that_escapes_its_snapshot_does_not_meet_its_own_lock() {
    let work = program("-DLOCK");
    work.dictionary("spills");
    work.fuzz(&format!("-o out -x words --executor snapshot {UNTIL_BUG} -- ./target @@"))
        .expect(1, OVERFLOW);
    assert!(!work.path("lock").exists());
}

#[test]
fn a_thread_from_a_librarys_constructor_serves_every_run() {
    let work = Workspace::empty();
    work.dictionary("spills");
    work.shell(
        "memrezz-cc -w -DPOOL -shared -fPIC $TESTS/verdicts/fixtures/library.c -o libpool.so
         memrezz-cc -w -DPOOL -fsanitize=fuzzer $TESTS/verdicts/fixtures/harness.c -L. -lpool -Wl,-rpath,$PWD -o target",
    )
    .expect(0, "");
    work.fuzz(&format!("-o out -x words {UNTIL_BUG} -- ./target")).expect(1, OVERFLOW);
}

#[test]
fn a_plugin_with_an_unbound_function_loads_as_it_does_alone() {
    let work = harness("");
    work.dictionary("loads");
    work.shell("memrezz-cc -w -shared -fPIC $TESTS/verdicts/fixtures/library.c -o plugin.so")
        .expect(0, "");
    work.fuzz(&format!("-o out -x words {UNTIL_BUG} -- ./target")).expect(1, OVERFLOW);
}

#[test]
fn a_harness_with_an_argument_still_gets_its_inputs() {
    let work = harness("");
    work.dictionary("obeys");
    work.write("strict.conf", "on");
    work.fuzz(&format!("-o out -x words {UNTIL_BUG} -- ./target strict.conf")).expect(1, OVERFLOW);
    work.shell(&format!("{}/replay.sh", work.only_bug("out"))).expect(1, "heap-buffer-overflow");
}
