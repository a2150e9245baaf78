//! The first forbidden byte of a buffer that a call is about to fill.

use crate::report::Access;
use crate::sys::{self, peek};
use crate::{check, fault::Fault};
use core::ffi::CStr;

pub struct BufferEnd {
    buffer: usize,
    fault: Fault,
    /// `None` in a large freed object, which is unreadable.
    byte: Option<u8>,
}

impl BufferEnd {
    #[inline(always)]
    pub fn find(buffer: usize, size: usize) -> Option<Self> {
        let fault = check::find_fault_in_buffer(buffer, size)?;
        Some(Self { buffer, byte: byte_at(fault.address), fault })
    }

    /// How many bytes the call may write.
    pub fn room(&self) -> usize {
        self.fault.address - self.buffer
    }

    /// After the call. What it seems to have `written` can be too little: a line may hold a NUL,
    /// and a call may fail halfway. So the byte itself is asked too.
    pub fn check(self, function: &'static CStr, written: usize, size: usize) {
        if written > self.room() || byte_at(self.fault.address) != self.byte {
            let access =
                Access { function: Some(function), address: self.buffer, size, is_store: true };
            check::report_unless_allowed(access, self.fault);
        }
    }
}

fn byte_at(address: usize) -> Option<u8> {
    sys::is_readable(address).then(|| peek(address))
}
