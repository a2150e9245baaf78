//! What stops `afl-fuzz` at start-up, with the cause.

use crate::workspace::{Workspace, afl_tool, expect};
use std::process::Command;

const CAMPAIGN: &str = "-i in -E 100 -- ./target";

#[track_caller]
fn stops_with(cause: &str, command: &mut Command) {
    let printed = expect(1, command);
    assert!(printed.contains(cause), "{printed}");
}

#[test]
fn malformed_settings() {
    let workspace = Workspace::with("word", "", "a");
    stops_with("expected a signal at column 3", &mut workspace.with_plugin("e||s", CAMPAIGN));
    stops_with("holds when nothing is new", &mut workspace.with_plugin("!e", CAMPAIGN));
    stops_with(
        "is not a number from 1",
        workspace.with_plugin("e", CAMPAIGN).env("MEMREZZ_AFL_SLOTS", "0"),
    );
}

#[test]
fn a_target_without_logging_serves_only_edges() {
    let workspace = Workspace::with("word", "--memrezz-feedback=none", "a");
    stops_with("built with MEMREZZ_FEEDBACK=none", &mut workspace.with_plugin("hybrid", CAMPAIGN));
    expect(0, &mut workspace.with_plugin("e", CAMPAIGN));
}

#[test]
fn a_target_of_another_compiler() {
    let workspace = Workspace::built_by(afl_tool("afl-clang-fast"), "word", "", "a");
    stops_with("did not answer the plugin", &mut workspace.with_plugin("hybrid", CAMPAIGN));
}

#[test]
fn a_runtime_of_another_version() {
    let workspace = Workspace::with("word", "", "a");
    // Answers the plugin as a runtime of version 99 would, and then does without it.
    workspace.write(
        "other-version",
        "printf c | dd of=/dev/fd/$__MEMREZZ_AFL_PLUGIN bs=1 seek=4 conv=notrunc\n\
         unset __MEMREZZ_AFL_PLUGIN\n\
         exec ./target\n",
    );
    let mut command = workspace.with_plugin("hybrid", "-i in -E 100 -- /bin/sh other-version");
    stops_with("are of different versions", command.env("AFL_SKIP_BIN_CHECK", "1"));
}
