//! What the kernel says of a file.

use crate::sys::{self, call};
use core::ffi::c_int;
use libc::{S_IFCHR, S_IFDIR, S_IFMT, S_IFREG, stat};

pub fn status(descriptor: c_int) -> Option<stat> {
    let mut file = sys::zeroed();
    (call!(SYS_fstat, descriptor, &raw mut file) == 0).then_some(file)
}

pub fn with_size(mut file: stat, size: usize) -> stat {
    const BLOCK: usize = 512;
    (file.st_size, file.st_blocks) = (size as i64, (sys::round_up(size, sys::PAGE) / BLOCK) as i64);
    file
}

/// `/dev/null`, `/dev/urandom` and their kin.
pub fn is_memory_device(file: &stat) -> bool {
    const MEMORY_DEVICES: u32 = 1;
    file.st_mode & S_IFMT == S_IFCHR && libc::major(file.st_rdev) == MEMORY_DEVICES
}

pub fn can_be_read_twice(file: &stat) -> bool {
    matches!(file.st_mode & S_IFMT, S_IFREG | S_IFDIR) || is_memory_device(file)
}
