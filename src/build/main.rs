//! Builds what the commands carry inside them: the pass, the runtime, the plugins for AFL++ and
//! QEMU, and the companions' server.
//!
//! They need `panic=abort` and link steps of their own, which Cargo offers only to a whole build.
//! So this script runs Cargo again.

mod command;
mod emulator;
mod llvm;
mod pass;
mod plugin;
mod runtime;

use anyhow::{Context, Result};
use llvm::Llvm;
use std::env;
use std::path::PathBuf;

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
const FILES: [&str; 7] = [
    "pass.so",
    "runtime.o",
    "main.o",
    "run_driver.o",
    "no_test.a",
    "exports.txt",
    "compiler_cache.h",
];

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
    runtime::build_companion_server(&work, &out)?;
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
