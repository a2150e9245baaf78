//! Links the Rust pass with its C++ shim into a plugin. LLVM itself comes from the clang that
//! loads it.

use crate::command::{run, static_library};
use crate::llvm::Llvm;
use anyhow::Result;
use std::path::Path;

const SHIM: &str = "instrument/pass/shim.cpp";

pub fn build(llvm: &Llvm, work: &Path, plugin: &Path) -> Result<()> {
    let prefix = llvm.ask("--prefix")?;
    let archive = static_library("memrezz-instrument", work, |cargo| {
        cargo
            .args(["--no-default-features", "--features", &format!("llvm{}", llvm.major)])
            .env(format!("LLVM_SYS_{}1_PREFIX", llvm.major), prefix)
    })?;
    let shim = work.join("shim.o");
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if modified(&shim) <= modified(Path::new(SHIM)) {
        let flags = llvm.ask("--cxxflags")?;
        run(llvm
            .tool("clang++")
            .args(flags.split_whitespace())
            .args(["-O1", "-fPIC", "-fvisibility=hidden", "-c", SHIM, "-o"])
            .arg(&shim))?;
    }
    run(llvm
        .tool("clang++")
        .args(["-shared", "-Wl,--gc-sections,--exclude-libs,ALL,--strip-debug", "-o"])
        .args([plugin, &shim, &archive]))?;
    Ok(())
}
