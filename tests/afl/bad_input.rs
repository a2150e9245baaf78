//! What stops `afl-fuzz` at start-up, with the cause.

use crate::support::{afl_tool, finish};
use crate::targets::{built_by, target};
use std::process::Command;

const CAMPAIGN: &str = "-i in -E 100 -- ./target";

#[track_caller]
fn stops_with(cause: &str, command: &mut Command) {
    finish(command).expect(1, cause);
}

#[test]
fn malformed_settings() {
    let work = target("word", "", "a");
    stops_with("expected a signal at column 3", &mut work.with_plugin("e||s", CAMPAIGN));
    stops_with("holds when nothing is new", &mut work.with_plugin("!e", CAMPAIGN));
    stops_with(
        "is not a number from 1",
        work.with_plugin("e", CAMPAIGN).env("MEMREZZ_AFL_SLOTS", "0"),
    );
}

#[test]
fn a_target_without_logging_serves_only_edges() {
    let work = target("word", "--memrezz-feedback=none", "a");
    stops_with("built with MEMREZZ_FEEDBACK=none", &mut work.with_plugin("hybrid", CAMPAIGN));
    finish(&mut work.with_plugin("e", CAMPAIGN)).expect(0, "");
}

#[test]
fn a_target_of_another_compiler() {
    let work = built_by(afl_tool("afl-clang-fast"), "word", "", "a");
    stops_with("did not answer the plugin", &mut work.with_plugin("hybrid", CAMPAIGN));
}

#[test]
fn a_runtime_of_another_version() {
    let work = target("word", "", "a");
    // Answers the plugin as a runtime of version 99 would, and then does without it.
    work.write(
        "other-version",
        "printf c | dd of=/dev/fd/$__MEMREZZ_AFL_PLUGIN bs=1 seek=4 conv=notrunc\n\
         unset __MEMREZZ_AFL_PLUGIN\n\
         exec ./target\n",
    );
    let mut command = work.with_plugin("hybrid", "-i in -E 100 -- /bin/sh other-version");
    stops_with("are of different versions", command.env("AFL_SKIP_BIN_CHECK", "1"));
}
