//! Files for clang and the linker. The driver becomes clang, so it could not remove them from disk.

use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::{Result, Write};
use std::os::fd::IntoRawFd;

/// Returns a path that holds `contents` for this process and for those that it starts.
pub fn with(contents: &[u8]) -> Result<String> {
    let mut file = File::from(memfd_create("memrezz", MFdFlags::empty())?);
    file.write_all(contents)?;
    Ok(format!("/proc/self/fd/{}", file.into_raw_fd()))
}
