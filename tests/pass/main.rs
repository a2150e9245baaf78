//! What the LLVM pass makes of programs.

#[path = "../support/mod.rs"]
mod support;

mod edges;
mod fast_path;
mod semantics;
mod statistics;

use memrezz_target::Target;
use memrezz_target::executor::{ChannelExecutor, ExecutorKind, Shared};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);

fn fixture(name: &str) -> PathBuf {
    support::source("tests/pass/fixtures").join(name)
}

fn start(program: &Path, output: Option<File>) -> ChannelExecutor {
    let target = Target::new(&[program.to_str().unwrap()]).unwrap();
    ChannelExecutor::start(&target, ExecutorKind::Fork, &Shared::zeroed().unwrap(), output).unwrap()
}
