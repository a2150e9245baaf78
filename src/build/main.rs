//! Builds what the commands carry inside them: the pass, the runtime, the plugins for AFL++ and
//! QEMU, and the companions' server.
//!
//! They need `panic=abort` and link steps of their own, which Cargo offers only to a whole build.
//! So this script runs Cargo again.

mod companion_server;
mod emulator;
mod llvm;
mod pass;
mod plugin;
mod runtime;

use anyhow::{Context, Result, ensure};
use llvm::Llvm;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: &[&str] = &[
    "abi",
    "fuzzer-feedback",
    "instrument/driver/src/compiler_cache.h",
    "instrument/pass",
    "rt",
    "static-filter",
    "Cargo.lock",
    "Cargo.toml",
];
const FILES: [&str; 5] = ["pass.so", "runtime.o", "harness.o", "exports.txt", "compiler_cache.h"];

fn main() -> Result<()> {
    SOURCES.iter().for_each(|path| println!("cargo::rerun-if-changed={path}"));
    let out = PathBuf::from(env::var_os("OUT_DIR").context("run this through Cargo")?);
    // OUT_DIR is PROFILE/build/PACKAGE/out.
    let profile = out.ancestors().nth(3).context("OUT_DIR is too shallow")?;
    let llvm = Llvm::find()?;
    // Shared by all profiles, and by `cargo clippy`.
    let work = profile.with_file_name(format!("embedded-llvm{}", llvm.major));
    pass::build(&llvm, &work, &out.join("pass.so"))?;
    runtime::build(&llvm, &work, &out)?;
    plugin::build(&work, &out)?;
    emulator::build(&llvm, &work, &out)?;
    companion_server::build(&work, &out)?;
    std::fs::copy("instrument/driver/src/compiler_cache.h", out.join("compiler_cache.h"))?;

    let mut identity = xxhash_rust::xxh3::Xxh3::new();
    for name in FILES {
        identity.update(&std::fs::read(out.join(name))?);
    }
    println!("cargo::rustc-env=MEMREZZ_FILES_IDENTITY={:016x}", identity.digest());
    println!("cargo::rustc-env=MEMREZZ_LLVM_MAJOR={}", llvm.major);
    println!("cargo::rustc-env=MEMREZZ_LLVM_PROGRAMS={}", llvm.programs.display());

    let second_name = profile.join("memrezz-c++");
    if !second_name.is_symlink() {
        std::os::unix::fs::symlink("memrezz-cc", &second_name)
            .with_context(|| format!("cannot make {}", second_name.display()))?;
    }
    Ok(())
}

/// Returns what the command printed.
fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Builds a crate of this workspace as a static library, and returns the archive.
fn static_library(
    package: &str,
    work: &Path,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<PathBuf> {
    Ok(library(package, "staticlib", work, configure)?.with_extension("a"))
}

/// Returns the library's path, without its extension.
fn library(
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
