//! System V shared memory, the only kind that AFL++'s runtime attaches.

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;

pub struct Segment {
    pub id: i32,
    memory: *mut [u8],
}

impl Segment {
    pub fn new(len: usize) -> Result<Self> {
        Self::attach(len).context("cannot create System V shared memory; check `ipcs -l`")
    }

    /// Linux lets others attach a removed segment, which then cannot outlive its users.
    fn attach(len: usize) -> nix::Result<Self> {
        // SAFETY: a new segment at an address of the kernel's choice disturbs nothing.
        unsafe {
            let id = Errno::result(libc::shmget(libc::IPC_PRIVATE, len, libc::IPC_CREAT | 0o600))?;
            let address = Errno::result(libc::shmat(id, std::ptr::null(), 0));
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            Ok(Self { id, memory: std::ptr::slice_from_raw_parts_mut(address?.cast(), len) })
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it stays attached as long as `self` lives, and any bytes are valid.
        unsafe { &mut *self.memory }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: no reference into the segment outlives `self`.
        unsafe { libc::shmdt(self.memory.cast()) };
    }
}
