//! Runs the tools of the build, Cargo among them.

use anyhow::{Context, Result, ensure};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Returns what the command printed.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Builds a crate of this workspace as a static library, and returns the archive.
pub fn static_library(
    package: &str,
    work: &Path,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<PathBuf> {
    Ok(library(package, "staticlib", work, configure)?.with_extension("a"))
}

/// Returns the library's path, without its extension.
pub fn library(
    package: &str,
    crate_type: &str,
    work: &Path,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").context("run this through Cargo")?);
    cargo
        .args([
            "rustc",
            "--package",
            package,
            "--profile",
            "embedded",
            "--crate-type",
            crate_type,
            "--target-dir",
        ])
        .arg(work);
    // The outer build's linter, target and flags are not for code that runs in other programs.
    for name in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_TARGET", "RUSTFLAGS"] {
        cargo.env_remove(name);
    }
    run(configure(cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-frame-pointers=yes")))?;
    Ok(work.join("embedded").join(format!("lib{}", package.replace('-', "_"))))
}
