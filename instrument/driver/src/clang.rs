//! Finds the clang that can load the pass.

use crate::toolchain::Toolchain;
use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use which::which;

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// As for clang, the name may have a prefix or a version.
    pub fn of_command(command: &Path) -> Self {
        let name = command.file_name().unwrap_or_default().to_string_lossy();
        if name.contains("++") { Self::Cxx } else { Self::C }
    }

    pub fn command_name(self) -> &'static str {
        ["memrezz-cc", "memrezz-c++"][self as usize]
    }

    fn clang_name(self) -> &'static str {
        ["clang", "clang++"][self as usize]
    }

    fn variable(self) -> &'static str {
        ["MEMREZZ_CLANG", "MEMREZZ_CLANGXX"][self as usize]
    }
}

/// Asking clang for its version takes time, so that is done only if its name does not tell.
pub fn find(toolchain: &Toolchain, language: Language) -> Result<PathBuf> {
    let (name, major, variable) =
        (language.clang_name(), toolchain.llvm_major, language.variable());
    let chosen = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let as_built =
        Some(Path::new(toolchain.llvm_programs).join(name)).filter(|path| path.is_file());
    let of_right_version = as_built.or_else(|| which(format!("{name}-{major}")).ok());
    if let (None, Some(clang)) = (&chosen, of_right_version) {
        return Ok(clang);
    }
    let Some(clang) = chosen.or_else(|| which(name).ok()) else {
        bail!(
            "cannot find {name} {major}; install it (on Debian: apt install clang-{major}), or name it in {variable}"
        );
    };
    // Asking it would start it over, without end.
    ensure!(
        !is_this_program(&clang),
        "{} is MemRezz's own compiler; set {variable} to {name} {major} itself",
        clang.display()
    );
    let answer = Command::new(&clang)
        .arg("-dumpversion")
        .output()
        .with_context(|| format!("cannot run {}", clang.display()))?;
    let version = String::from_utf8_lossy(&answer.stdout);
    ensure!(
        version.trim().split('.').next() == Some(major),
        "{} is version {}, but this MemRezz's pass was built for LLVM {major}. Set {variable} to {name} {major}, or build \
             MemRezz again with MEMREZZ_LLVM_CONFIG naming that version's llvm-config",
        clang.display(),
        version.trim(),
    );
    Ok(clang)
}

fn is_this_program(command: &Path) -> bool {
    let path = which(command).ok().and_then(|path| path.canonicalize().ok());
    path.is_some_and(|path| env::current_exe().is_ok_and(|own| own == path))
}
