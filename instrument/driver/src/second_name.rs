//! `memrezz-c++`, a link to `memrezz-cc`. `cargo install` cannot make it, so the commands do.

use std::io::{ErrorKind, Result};
use std::path::Path;

/// Makes the link in `folder`, if that has the compiler and lacks the link.
pub fn link_in(folder: &Path) -> Result<()> {
    let link = folder.join("memrezz-c++");
    if link.symlink_metadata().is_ok() || !folder.join("memrezz-cc").exists() {
        return Ok(());
    }
    match std::os::unix::fs::symlink("memrezz-cc", link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}

/// For every start of a command, which has other work to do if this fails.
pub fn try_beside_this_program() {
    let _ = std::env::current_exe().and_then(|own| link_in(&own.with_file_name("")));
}
