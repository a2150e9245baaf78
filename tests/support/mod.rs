//! What the end-to-end tests share.

// Each test program uses a part of this.
#![allow(dead_code, unused_imports)]

mod afl;
mod process;
mod workspace;

pub use afl::{afl_tool, carried};
pub use process::*;
pub use workspace::Workspace;

use std::path::{Path, PathBuf};
use std::process::Command;

/// Makes a campaign the same each time. The count is over ten times what any goal has needed with
/// several seeds, so that a change to the engine's random choices breaks no test.
pub const SEEDED: &str = "-s 1 -E 2000000";
pub const UNTIL_BUG: &str = "--until-bug -s 1 -E 2000000";

pub fn cc() -> PathBuf {
    env!("CARGO_BIN_EXE_memrezz-cc").into()
}

pub fn cxx() -> PathBuf {
    cc().with_file_name("memrezz-c++")
}

/// A program of the LLVM that the pass was built for.
pub fn llvm_tool(name: &str) -> PathBuf {
    Path::new(env!("MEMREZZ_LLVM_PROGRAMS")).join(name)
}

/// A path from the root of the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Builds one C or C++ file into a program in `folder`, named after the file and the flags.
#[track_caller]
pub fn build(folder: &Path, file: &Path, flags: &[&str]) -> PathBuf {
    let compiler =
        if file.extension().is_some_and(|extension| extension == "c") { cc() } else { cxx() };
    let name = format!(
        "{}{}",
        file.file_stem().expect("a file").display(),
        flags.concat().replace('/', "_")
    );
    let program = folder.join(name);
    succeed(Command::new(compiler).arg(file).args(flags).arg("-o").arg(&program));
    program
}
