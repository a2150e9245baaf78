//! The pass and the runtime, which the commands carry and clang needs on disk.

use anyhow::{Context, Result, ensure};
use std::env;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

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
    /// The symbols that a program exports for the runtime.
    pub fn exports(&self) -> Vec<&'static str> {
        let list = self.files.iter().find(|(name, _)| *name == "exports.txt");
        let list = list.and_then(|(_, bytes)| str::from_utf8(bytes).ok()).unwrap_or_default();
        list.lines().filter_map(|line| line.strip_suffix(';')).filter(|&name| name != "}").collect()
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
