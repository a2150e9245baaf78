//! The fixtures, each built as `./target` with a seed in `in`.

use crate::support::{Workspace, cc, source, succeed};
use std::path::PathBuf;

pub const HARNESS: &str = "-fsanitize=fuzzer -DHARNESS";

pub fn target(fixture: &str, flags: &str, seed: &str) -> Workspace {
    built_by(cc(), fixture, flags, seed)
}

pub fn built_by(compiler: PathBuf, fixture: &str, flags: &str, seed: &str) -> Workspace {
    let work = Workspace::empty();
    let mut command = work.command(compiler, &format!("-O2 -w -o target {flags}"));
    succeed(command.arg(source(&format!("tests/afl/fixtures/{fixture}.c"))));
    work.write("in/seed", seed);
    work
}
