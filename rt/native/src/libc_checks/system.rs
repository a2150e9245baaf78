//! What the calls touch that only pass their addresses on to the kernel. It refuses a null or a
//! wild one with `EFAULT`, so those are no errors.

use super::{Call, count};
use crate::check;
use crate::readable::is_readable;
use crate::sys::{self, peek};
use libc::{msghdr, socklen_t};

impl Call {
    pub(super) fn kernel_reads(self, address: usize, size: usize) -> Self {
        if check::find_fault_in_buffer(address, size).is_some() {
            self.reads(address, size)
        } else {
            self
        }
    }

    pub(super) fn kernel_writes(self, address: usize, size: usize) -> Self {
        if check::find_fault_in_buffer(address, size).is_some() {
            self.writes(address, size)
        } else {
            self
        }
    }

    pub(super) fn kernel_loads<T>(self, address: usize) -> Self {
        self.kernel_reads(address, size_of::<T>())
    }

    pub(super) fn kernel_stores<T>(self, address: usize) -> Self {
        self.kernel_writes(address, size_of::<T>())
    }

    /// As [`Self::fills`], for a function whose result does not tell how much it wrote.
    pub(super) fn may_fill(self, buffer: usize, size: usize) -> usize {
        self.fills(buffer, size, |_| self.run(), |_| 0)
    }

    /// For `accept` and its kin. `size_at` holds the room in `buffer`, and then what is needed.
    pub(super) fn gives_sized(
        self,
        buffer: usize,
        size_at: usize,
        call: impl FnOnce() -> usize,
    ) -> usize {
        if buffer == 0 || !is_readable(size_at) {
            return call();
        }
        self.stores::<socklen_t>(size_at);
        let size = || peek::<socklen_t>(size_at) as usize;
        let room = size();
        self.fills(
            buffer,
            room,
            |_| call(),
            |result| if (result as i32) < 0 { 0 } else { size().min(room) },
        )
    }

    fn message(self, address: usize) -> msghdr {
        self.kernel_loads::<msghdr>(address);
        if is_readable(address) { peek(address) } else { sys::zeroed() }
    }

    pub(super) fn sends_message(self, address: usize) -> usize {
        let message = self.message(address);
        self.kernel_reads(message.msg_name as usize, message.msg_namelen as usize)
            .kernel_reads(message.msg_control as usize, message.msg_controllen)
            .gathers(message.msg_iov as usize, message.msg_iovlen)
    }

    pub(super) fn receives_message(self, address: usize) -> usize {
        let message = self.message(address);
        let data = |_| self.scatters(message.msg_iov as usize, message.msg_iovlen);
        let control =
            |_| self.fills(message.msg_control as usize, message.msg_controllen, data, |_| 0);
        self.fills(message.msg_name as usize, message.msg_namelen as usize, control, |_| 0)
    }

    /// For `sendmmsg` and `recvmmsg`. Of each message that has passed, only the heap's bounds can
    /// still be told once it is received.
    pub(super) fn passes_messages(self, list: usize, length: usize, is_store: bool) -> usize {
        const SIZE: usize = size_of::<libc::mmsghdr>();
        let result = self.kernel_writes(list, count(length).saturating_mul(SIZE)).run();
        for message in sys::view::<libc::mmsghdr>(list, count(result)) {
            let mut left = message.msg_len as usize;
            for vector in self.vectors(message.msg_hdr.msg_iov as usize, message.msg_hdr.msg_iovlen)
            {
                let (address, size) = (vector.iov_base as usize, vector.iov_len.min(left));
                if let Some(fault) = check::examine(address, size) {
                    let access =
                        super::Access { function: Some(self.name()), address, size, is_store };
                    check::report_unless_allowed(access, fault);
                }
                left -= size;
            }
        }
        result
    }
}
