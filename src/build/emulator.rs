//! Builds the plugin for QEMU, and the guest library for each architecture.

use crate::command::{library, run};
use crate::llvm::Llvm;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const GUEST: &str = "rt/qemu/guest";
const ALWAYS: [&str; 2] = ["start.c", "serve.c"];
const FOR_CHECKS: [&str; 4] = ["heap.c", "new.c", "strings.c", "jumps.c"];
/// The older `memcpy` may overlap, and stays the C library's.
const VERSIONS: &str = "GLIBC_2.14 { memcpy; };";

pub fn build(llvm: &Llvm, work: &Path, out: &Path) -> Result<()> {
    let built = library("memrezz-qemu-plugin", "cdylib", work, |cargo| {
        cargo.env("MEMREZZ_SYMBOLIZER", llvm.symbolizer()).args([
            "--",
            "-Cstrip=debuginfo",
            "-Cforce-frame-pointers=no",
        ])
    })?;
    fs::copy(built.with_extension("so"), out.join("qemu-plugin.so"))?;

    let (linker, versions) = (linker(llvm)?, out.join("guest-versions.txt"));
    fs::write(&versions, VERSIONS)?;
    for architecture in ["x86_64", "aarch64"] {
        for (kind, extra) in [("plain", &[][..]), ("checks", &FOR_CHECKS)] {
            run(llvm
                .tool("clang")
                .arg(format!("--target={architecture}-linux-gnu"))
                .args([
                    "-O2",
                    "-ffreestanding",
                    "-nostdlibinc",
                    "-fno-stack-protector",
                    "-funwind-tables",
                ])
                .args(["-fno-vectorize", "-fno-slp-vectorize", "-fvisibility=hidden", "-fPIC"])
                .args(ALWAYS.iter().chain(extra).map(|file| Path::new(GUEST).join(file)))
                .args(["-shared", "-nostdlib", "-s", "-fuse-ld=lld"])
                .arg(format!("--ld-path={}", linker.display()))
                .args([
                    "-Wl,-z,initfirst,-z,now,-Bsymbolic-functions,--undefined-version",
                    "-Xlinker",
                ])
                .arg(format!("--version-script={}", versions.display()))
                .arg("-o")
                .arg(out.join(format!("guest-{architecture}-{kind}.so"))))?;
        }
    }
    Ok(())
}

/// Only lld links for both guests. rustup's Rust comes with one.
fn linker(llvm: &Llvm) -> Result<PathBuf> {
    let rustc = std::env::var_os("RUSTC").context("run this through Cargo")?;
    let libraries = run(Command::new(rustc).args(["--print", "target-libdir"]))?;
    let rusts = Path::new(&libraries).with_file_name("bin/gcc-ld/ld.lld");
    let found = [llvm.programs.join("ld.lld"), rusts].into_iter().find(|path| path.is_file());
    found.with_context(|| format!("cannot find lld; on Debian: apt install lld-{}", llvm.major))
}
