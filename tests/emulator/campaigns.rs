//! `memrezz-fuzz -Q`, and its executors.

use crate::guest::{Guest, X86_64, on_both};
use crate::support::{UNTIL_BUG, Workspace, finish, source};

const GATE: &str = "tests/emulator/fixtures/gate.c";
const STATES: &str = "tests/executors/fixtures/states";

fn only_memory_feedback_solves_write_cursor(guest: Guest) {
    let work = guest.with("targets/puzzles/write_cursor.c", "-O2");
    work.write("seeds/seed", std::fs::read(source("targets/puzzles/default.seed")).unwrap());
    let fuzz = |out: &str, strategy: &str, runs: u64| {
        let options = format!("--until-bug -s 1 -E {runs} --strategy {strategy}");
        work.fuzz(&format!("-Q -i seeds -o {out} {options} -- ./target @@"))
    };
    fuzz("stores", "s", 5_000_000).expect(1, "heap-buffer-overflow").and("0 bytes after 11-byte");
    fuzz("edges", "e", work.count("stores/default", "execs_done")).expect(0, "0 bugs");
    assert_eq!(work.queue("edges/default").len(), 1);
}

fn comparisons_lead_to_a_bug_that_its_script_replays(guest: Guest) {
    let work = guest.with(GATE, "-O1 -DGUARDED");
    work.write("seeds/seed", "some words to start from, and more");
    work.fuzz(&format!("-Q -i seeds -o out {UNTIL_BUG} -- ./target"))
        .expect(1, "heap-buffer-overflow");
    assert_eq!(work.stat("out/default", "stability"), "100.00%");
    let [bug] = &work.names("out/bugs")[..] else { panic!("not one bug") };
    let script = work.path(&format!("out/bugs/{bug}/replay.sh"));
    finish(work.command(script, "").current_dir("/")).expect(1, "WRITE of size 1");
    work.memrezz("report out").expect(0, "");
    assert!(work.text("out/report.html").contains("target+0x"));
}

/// The runtime's own fixture: each function checks some state, and then spoils it.
#[test]
fn snapshots_agree_with_fork() {
    let guest = X86_64;
    let work = Workspace::empty();
    guest.build(&work, "tests/executors/fixtures/library.c", "-shared -fPIC -o library.so");
    let parts = ["memory", "libc", "descriptors", "signals", "process"];
    let parts = parts.map(|name| source(&format!("{STATES}/{name}.c")));
    for source in parts.iter().map(|path| std::fs::read_to_string(path).unwrap()) {
        let functions =
            source.lines().filter_map(|line| line.strip_prefix("void ")?.split_once("(void)"));
        functions.for_each(|(name, _)| work.write(&format!("corpus/{name}"), name));
    }
    let parts = parts.map(|path| path.display().to_string()).join(" ");
    let libraries = "-DPLAIN_LIBRARY=\"./library.so\" -DINSTRUMENTED_LIBRARY=\"./library.so\"";
    let flags = format!("{parts} {libraries} -O1 -D_GNU_SOURCE -rdynamic -lm -o target");
    guest.build(&work, &format!("{STATES}/main.c"), &flags);
    work.memrezz("compare-executors -Q --orders 2 corpus -- ./target @@").expect(0, "");
}

on_both!(only_memory_feedback_solves_write_cursor comparisons_lead_to_a_bug_that_its_script_replays);

/// Translated code cannot be seen from outside, but QEMU can log what it translates.
fn forked_runs_inherit_translated_code(guest: Guest) {
    let work = guest.with(GATE, "-O1");
    work.write("corpus/input", "abc");
    let arguments = "-Q -i corpus -o out --executor fork -s 1 -E 200 -G 3 -- ./target @@";
    let mut replay = work.fuzzer(arguments);
    finish(replay.env("QEMU_LOG", "in_asm").env("QEMU_LOG_FILENAME", "log")).expect(0, "");
    let log = String::from_utf8_lossy(&work.read("log")).into_owned();
    let starts = log.split("\nIN:").filter_map(|block| block.lines().nth(1)?.split(':').next());
    let starts: Vec<_> = starts.collect();
    let distinct = starts.iter().collect::<std::collections::HashSet<_>>().len();
    assert!(distinct > 1000 && starts.len() < 2 * distinct, "{} of {distinct}", starts.len());
}

on_both!(forked_runs_inherit_translated_code);

#[test]
fn an_ordinary_program_is_restored_in_place() {
    let work = Workspace::empty();
    work.write("corpus/input", "<a b='c'>d</a>");
    for checks in ["", "--no-checks"] {
        let options = format!("-Q {checks} --executor snapshot --seconds 0.5");
        let replay = work.memrezz(&format!("throughput {options} corpus -- /usr/bin/xmllint @@"));
        replay.expect(0, "\"escapes\":0,").and("\"failures\":0,");
    }
}

#[test]
fn hangs_and_greedy_runs_are_saved_but_are_no_bugs() {
    let work = X86_64.with(GATE, "-O1 -DUNRULY");
    for (name, text) in [("fine", "fine"), ("hang", "HANG"), ("greedy", "MORE")] {
        work.write(&format!("seeds/{name}"), text);
    }
    work.fuzz("-Q -i seeds -o out -t 2000 -m 20 -s 1 -E 20 -- ./target @@").expect(0, "");
    assert!(work.count("out/default", "saved_hangs") > 0);
    assert!(work.count("out/default", "saved_ooms") > 0);
}

#[test]
fn threads_from_constructors_need_an_early_fork() {
    let work = X86_64.with("tests/executors/fixtures/early_thread.c", "-O1");
    let arguments = "-Q -o out -E 20 --allow-untested -- ./target";
    work.fuzz(arguments).expect(2, "MEMREZZ_OPTIONS=fork_early=1");
    finish(work.fuzzer(arguments).env("MEMREZZ_OPTIONS", "fork_early=1")).expect(0, "0 hangs");
}

/// QEMU's helper thread frees a table that translated code has outgrown, under a lock that `fork`
/// takes. It does so after 60 ms, so the fixture pauses for longer.
#[test]
fn a_run_can_fork_while_qemu_frees_its_tables() {
    let work = X86_64.with("tests/emulator/fixtures/growing.c", "-O1");
    for thousands in (4..=40).step_by(4) {
        for repeat in 0..4 {
            work.write(&format!("corpus/{thousands:02}-{repeat}"), [thousands, repeat]);
        }
    }
    work.memrezz("compare-executors -Q --orders 1 corpus -- ./target").expect(0, "40 agree");
}
