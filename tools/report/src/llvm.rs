//! The programs of the LLVM that MemRezz was built for.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Llvm {
    pub major: &'static str,
    /// Where its programs were when MemRezz was built.
    pub programs: &'static str,
}

impl Llvm {
    pub(crate) fn tool(&self, name: &str) -> Result<PathBuf> {
        let (major, folders) = (self.major, std::env::var_os("PATH").unwrap_or_default());
        let on_path = |name: String| std::env::split_paths(&folders).map(move |f| f.join(&name));
        std::iter::once(Path::new(self.programs).join(name))
            .chain(on_path(format!("{name}-{major}")))
            .chain(on_path(name.to_owned()))
            .find(|path| path.is_file())
            .with_context(|| {
                format!(
                    "cannot find {name}; install LLVM {major} (on Debian: apt install llvm-{major})"
                )
            })
    }
}

/// What a tool prints. If it fails, the error has what it said.
pub fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed ({}): {}", output.status, complaint.trim());
    Ok(output.stdout)
}
