//! Builds the plugin for AFL++, and puts its header beside it.

use crate::command::library;
use anyhow::Result;
use std::fs;
use std::path::Path;

pub fn build(work: &Path, out: &Path) -> Result<()> {
    let built = library("memrezz-afl-plugin", "cdylib", work, |cargo| {
        cargo.args(["--", "-Cstrip=debuginfo"])
    })?;
    let mut identity = xxhash_rust::xxh3::Xxh3::new();
    for (from, name) in [
        (built.with_extension("so"), "memrezz-afl.so"),
        ("fuzzer-feedback/afl-plugin/include/memrezz-afl.h".into(), "memrezz-afl.h"),
    ] {
        let bytes = fs::read(from)?;
        identity.update(&bytes);
        fs::write(out.join(name), bytes)?;
    }
    println!("cargo::rustc-env=MEMREZZ_PLUGIN_IDENTITY={:016x}", identity.digest());
    Ok(())
}
