//! Puts a run's input where an unmodified program will look for it.

use crate::sys::{self, call};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use memrezz_abi::channel::{STATUS_FD, Setup, delivery};

/// A copy of a descriptor, out of the way of the numbers that the program will get.
pub fn set_aside(descriptor: c_int) -> Option<c_int> {
    let copy = call!(SYS_fcntl, descriptor, libc::F_DUPFD_CLOEXEC, STATUS_FD + 1);
    (copy >= 0).then_some(copy as c_int)
}

pub fn open_aside(path: &CStr, flags: c_int) -> Option<c_int> {
    let descriptor = sys::open(path, flags)?;
    let copy = set_aside(descriptor);
    sys::close(descriptor);
    copy
}

pub struct InputFile {
    pub descriptor: c_int,
    /// `None` for standard input.
    path: Option<&'static CStr>,
}

const FLAGS: c_int = libc::O_RDWR | libc::O_CREAT;

impl InputFile {
    pub fn new(setup: &Setup) -> Option<Self> {
        if setup.delivery == delivery::STDIN {
            return Some(Self { descriptor: set_aside(libc::STDIN_FILENO)?, path: None });
        }
        let path = CStr::from_bytes_until_nul(&setup.input_path).ok()?;
        Some(Self { descriptor: open_aside(path, FLAGS)?, path: Some(Box::leak(path.into())) })
    }

    pub fn path(&self) -> Option<&'static CStr> {
        self.path
    }

    /// For when the program may have removed, replaced or altered the file.
    pub fn reopen(&self) {
        let Some(path) = self.path else {
            // Flags such as `O_APPEND` are shared with the program's descriptor.
            call!(SYS_fcntl, self.descriptor, libc::F_SETFL, 0);
            return;
        };
        let anew = || {
            call!(SYS_unlink, path.as_ptr());
            sys::open(path, FLAGS)
        };
        if let Some(fresh) = sys::open(path, FLAGS | libc::O_NOFOLLOW).or_else(anew) {
            call!(SYS_dup3, fresh, self.descriptor, libc::O_CLOEXEC);
            sys::close(fresh);
        }
    }

    pub fn deliver(&self, input: &[u8]) {
        let written = call!(SYS_pwrite64, self.descriptor, input.as_ptr(), input.len(), 0);
        if written != input.len() as isize {
            crate::output::fatal(format_args!("cannot write the input file"));
        }
        call!(SYS_ftruncate, self.descriptor, input.len());
        if self.path.is_none() {
            call!(SYS_lseek, self.descriptor, 0, libc::SEEK_SET);
        }
    }
}

/// Files that start-up left open share their offsets with every worker.
#[derive(Default)]
pub struct Offsets(Vec<(c_int, isize)>);

impl Offsets {
    pub fn record() -> Self {
        let offset = |descriptor| (descriptor, call!(SYS_lseek, descriptor, 0, libc::SEEK_CUR));
        // Such as a `/dev/null` that the shell has left open.
        let is_device = |descriptor: c_int| {
            let mut file: libc::stat = sys::zeroed();
            call!(SYS_fstat, descriptor, &raw mut file) == 0
                && file.st_mode & libc::S_IFMT == libc::S_IFCHR
        };
        let moves = |&(descriptor, offset): &(c_int, isize)| offset >= 0 && !is_device(descriptor);
        Self((3..STATUS_FD).map(offset).filter(moves).collect())
    }

    pub fn rewind(&self) {
        for &(descriptor, offset) in &self.0 {
            call!(SYS_lseek, descriptor, offset, libc::SEEK_SET);
        }
    }
}
