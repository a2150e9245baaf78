//! The file through which the runtime hands each input to the program.

use crate::cleanup::private_folder;
use crate::target::Target;
use anyhow::{Context, Result, ensure};
use memrezz_abi::channel::{MAX_PATH_BYTES, Setup, delivery};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub enum InputFile {
    Stdin,
    Private { path: PathBuf, _folder: TempDir },
    Chosen(PathBuf),
}

impl InputFile {
    pub fn for_target(target: &Target) -> Result<Self> {
        if let Some(path) = &target.input_file {
            return Ok(Self::Chosen(path.clone()));
        }
        if target.reads_stdin() {
            return Ok(Self::Stdin);
        }
        let folder = private_folder()?;
        Ok(Self::Private { path: folder.path().join(target.input_name()), _folder: folder })
    }

    /// Empty for stdin.
    pub fn path(&self) -> &Path {
        match self {
            Self::Stdin => Path::new(""),
            Self::Private { path, .. } | Self::Chosen(path) => path,
        }
    }

    /// Creates the file, describes it in `setup`, and returns the target's stdin.
    pub fn prepare(&self, setup: &mut Setup) -> Result<File> {
        if let Self::Stdin = self {
            setup.delivery = delivery::STDIN;
            return Ok(memfd_create(c"memrezz-input", MFdFlags::MFD_CLOEXEC)?.into());
        }
        let shown = self.path().display();
        let path = self.path().as_os_str().as_bytes();
        ensure!(path.len() < MAX_PATH_BYTES, "the path {shown} is too long; give -f a shorter one");
        File::create(self.path())
            .with_context(|| format!("cannot create the input file {shown}; choose one with -f"))?;
        setup.delivery = delivery::FILE;
        setup.input_path.fill(0);
        setup.input_path[..path.len()].copy_from_slice(path);
        Ok(File::open("/dev/null")?)
    }
}

/// For a file whose offset the target shares, such as its stdin.
pub fn refill(mut file: &File, input: &[u8]) -> io::Result<()> {
    file.write_all_at(input, 0)?;
    file.set_len(input.len() as u64)?;
    file.rewind()
}
