//! `memrezz-fuzz` on what `afl-clang-fast` builds.

use crate::support::{UNTIL_BUG, Workspace, afl_tool};
use crate::targets::{HARNESS, built_by};

fn word(flags: &str) -> Workspace {
    built_by(afl_tool("afl-clang-fast"), "word", flags, "aaa")
}

fn finds_the_bug(flags: &str, arguments: &str, executor: &str) {
    let work = word(flags);
    work.write("in/hang", "hang");
    work.fuzz(&format!("-i in -o out -t 200 {UNTIL_BUG} -- ./target {arguments}"))
        .expect(1, "built by AFL++'s compiler, so only edges");
    assert_eq!(work.stat("out/default", "executor"), executor);
    assert!(work.saved("out/default/crashes")[0].1.starts_with(b"bug"));
}

#[test]
fn a_program_is_forked() {
    finds_the_bug("", "@@", "fork");
    finds_the_bug("", "", "fork");
}

#[test]
fn a_harness_is_persistent() {
    finds_the_bug(HARNESS, "", "persistent");
}

#[test]
fn what_needs_the_runtime_is_refused() {
    let work = word("");
    for (option, cause) in [("--strategy s", "can never hold"), ("--executor snapshot", "rebuild")]
    {
        work.fuzz(&format!("-o out {option} -- ./target")).expect(2, cause);
    }
}
