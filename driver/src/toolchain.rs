//! The clang that matches the pass, and the files that it needs on disk.

use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// As for clang, the name may have a prefix or a version.
    pub(crate) fn of_command(command: &Path) -> Self {
        let name = command.file_name().unwrap_or_default().to_string_lossy();
        if name.contains("++") { Self::Cxx } else { Self::C }
    }

    pub(crate) fn command_name(self) -> &'static str {
        ["memrezz-cc", "memrezz-c++"][self as usize]
    }

    fn clang_name(self) -> &'static str {
        ["clang", "clang++"][self as usize]
    }

    fn variable(self) -> &'static str {
        ["MEMREZZ_CLANG", "MEMREZZ_CLANGXX"][self as usize]
    }
}

/// What the commands carry inside them.
pub struct Toolchain {
    /// The one major version of LLVM that can load the pass.
    pub llvm_major: &'static str,
    /// Where that LLVM's programs were when MemRezz was built.
    pub llvm_programs: &'static str,
    /// A hash of the files, which names their folder.
    pub identity: &'static str,
    pub files: &'static [(&'static str, &'static [u8])],
}

impl Toolchain {
    /// Asking clang for its version takes time, so that is done only if its name does not tell.
    pub(crate) fn clang(&self, language: Language) -> Result<PathBuf> {
        let (name, major, variable) = (language.clang_name(), self.llvm_major, language.variable());
        let chosen = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let as_built = Some(Path::new(self.llvm_programs).join(name)).filter(|path| path.is_file());
        if let (None, Some(clang)) =
            (&chosen, as_built.or_else(|| on_path(format!("{name}-{major}"))))
        {
            return Ok(clang);
        }
        let Some(clang) = chosen.or_else(|| on_path(name)) else {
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

    /// Returns a folder that holds the files: in the user's cache, or else in the temporary folder.
    pub fn unpack(&self) -> Result<PathBuf> {
        let absolute =
            |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache =
            absolute("XDG_CACHE_HOME").or_else(|| absolute("HOME").map(|home| home.join(".cache")));
        let fallback = || {
            let folder = env::temp_dir().join(format!("memrezz-{}", nix::unistd::geteuid()));
            self.unpack_into(&folder).with_context(|| format!("cannot unpack the pass and the runtime into {}; set XDG_CACHE_HOME to a folder of yours", folder.display()))
        };
        cache
            .and_then(|cache| self.unpack_into(&cache.join("memrezz")).ok())
            .map_or_else(fallback, Ok)
    }

    /// Each file appears whole or not at all, however many compilers start at once.
    fn unpack_into(&self, parent: &Path) -> Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        // Clang will run what is in there.
        ensure!(
            fs::metadata(parent)?.uid() == nix::unistd::geteuid().as_raw(),
            "it belongs to another user"
        );
        let folder = parent.join(format!("toolchain-{}", self.identity));
        let is_whole = || {
            self.files.iter().all(|(name, bytes)| {
                fs::metadata(folder.join(name)).is_ok_and(|file| file.len() == bytes.len() as u64)
            })
        };
        if !is_whole() {
            fs::create_dir_all(&folder)?;
            for (name, bytes) in self.files {
                let file = tempfile::NamedTempFile::new_in(&folder)?;
                fs::write(&file, bytes)?;
                file.persist(folder.join(name))?;
            }
        }
        Ok(folder)
    }
}

fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(&name))
        .find(|path| path.is_file())
}

fn is_this_program(command: &Path) -> bool {
    let is_bare_name = command.components().count() == 1;
    let path = if is_bare_name { on_path(command) } else { Some(command.to_owned()) };
    path.and_then(|path| path.canonicalize().ok())
        .is_some_and(|path| env::current_exe().is_ok_and(|own| own == path))
}
