//! Files for clang and the linker. Nothing has to remove them, however the driver ends.

use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::{Result, Write};
use std::os::fd::IntoRawFd;

/// Returns a path that holds `contents` for this process and for those that it starts.
pub fn with(contents: &[u8]) -> Result<String> {
    let mut file = File::from(memfd_create("memrezz", MFdFlags::empty())?);
    file.write_all(contents)?;
    // A linker's wrapper may close the descriptors that it inherits.
    let process = std::fs::canonicalize("/proc/self")?;
    Ok(format!("{}/fd/{}", process.display(), file.into_raw_fd()))
}
