//! Where MemRezz keeps what it can fetch or make again.

use anyhow::{Context, Result};
use std::env;
use std::path::PathBuf;

/// Absolute. It may not exist yet.
pub fn root() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = variable("MEMREZZ_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("memrezz")))
        .or_else(|| Some(variable("HOME")?.join(".cache/memrezz")))
        .context("there is no home folder for the cache; set MEMREZZ_CACHE")?;
    Ok(std::path::absolute(root)?)
}
