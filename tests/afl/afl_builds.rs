//! `memrezz-fuzz` on what `afl-clang-fast` builds.

use crate::workspace::{HARNESS, Workspace, afl_tool, expect};

fn word(flags: &str) -> Workspace {
    Workspace::built_by(afl_tool("afl-clang-fast"), "word", flags, "aaa")
}

fn finds_the_bug(flags: &str, arguments: &str, executor: &str) {
    let workspace = word(flags);
    workspace.write("in/hang", "hang");
    let arguments = format!("-i in -t 200 --until-bug -V 120 -- ./target {arguments}");
    let printed = expect(1, &mut workspace.memrezz_fuzz(&arguments));
    assert!(printed.contains("built by AFL++'s compiler, so only edges"), "{printed}");
    assert_eq!(workspace.stat("default", "executor"), executor);
    assert!(workspace.inputs("default/crashes")[0].1.starts_with(b"bug"));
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
    let workspace = word("");
    for (option, cause) in [("--strategy s", "can never hold"), ("--executor snapshot", "rebuild")]
    {
        let printed = expect(2, &mut workspace.memrezz_fuzz(&format!("{option} -- ./target")));
        assert!(printed.contains(cause), "{printed}");
    }
}
