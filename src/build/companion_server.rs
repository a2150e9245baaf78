//! Builds the library that the fuzzer preloads into companions.

use crate::library;
use anyhow::Result;
use std::path::Path;

pub fn build(work: &Path, out: &Path) -> Result<()> {
    let built = library("memrezz-companion-server", "cdylib", work, |cargo| {
        cargo.args(["--", "-Cstrip=debuginfo", "-lc"])
    })?;
    std::fs::copy(built.with_extension("so"), out.join("companion-server.so"))?;
    Ok(())
}
