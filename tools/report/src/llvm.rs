//! The programs of the LLVM that MemRezz was built for.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub struct Llvm {
    pub major: &'static str,
    /// Where its programs were when MemRezz was built.
    pub programs: &'static str,
}

impl Llvm {
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        let major = self.major;
        let names =
            [Path::new(self.programs).join(name), format!("{name}-{major}").into(), name.into()];
        names.iter().find_map(|name| which::which(name).ok()).with_context(|| {
            format!(
                "cannot find {name}; install LLVM {major} (on Debian: apt install llvm-{major})"
            )
        })
    }
}
