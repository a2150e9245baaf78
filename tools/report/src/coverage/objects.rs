//! Which of a target's files were built for coverage.

use anyhow::{Context, Result, ensure};
use memrezz_target::Target;
use memrezz_target::loaded::section;
use std::path::{Path, PathBuf};

const HOW_TO_BUILD: &str = "build it again with CC='memrezz-cc --memrezz-coverage' and \
    CXX='memrezz-c++ --memrezz-coverage'";

/// The program and the libraries that it links, as far as they are coverage builds, and `named`.
pub fn find(target: &Target, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for file in named {
        ensure!(
            is_coverage_build(file),
            "{} is not a coverage build; {HOW_TO_BUILD}",
            file.display()
        );
    }
    let mut files = [vec![target.program.clone()], libraries(target)?, named.to_vec()].concat();
    files.retain(|file| is_coverage_build(file));
    ensure!(
        !files.is_empty(),
        "the target {} is not a coverage build; {HOW_TO_BUILD}",
        target.program.display()
    );
    Ok(files)
}

fn is_coverage_build(file: &Path) -> bool {
    section(file, "__llvm_covmap").is_some()
}

/// Asks the dynamic loader, which then lists them instead of running the program.
fn libraries(target: &Target) -> Result<Vec<PathBuf>> {
    if section(&target.program, ".interp").is_none() {
        return Ok(Vec::new());
    }
    let listing =
        target.command(Path::new("/dev/null")).env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let listing = listing.with_context(|| format!("cannot start {}", target.program.display()))?;
    let path = |line: &str| {
        let (names, _address) = line.trim_start().rsplit_once(" (0x")?;
        Some(PathBuf::from(names.split_once(" => ").map_or(names, |(_, path)| path)))
    };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(path).collect())
}
