//! The sockets that the program has made. Each is known by its inode, however its descriptor is
//! copied or closed.

use super::address::Address;
use crate::files;
use crate::sync::Lock;
use crate::sys::{self, call};
use alloc::vec::Vec;
use core::ffi::c_int;
use libc::{AF_UNIX, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_SEQPACKET, SOCK_STREAM};
use memrezz_rt_core::input::set_aside;

pub const FLAGS: c_int = SOCK_CLOEXEC | SOCK_NONBLOCK;

static FAKES: Lock<Vec<Fake>> = Lock::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// New, or connected to what is not there.
    Unused,
    /// It listens, or is bound for datagrams.
    Door,
    Connection,
}

#[derive(Clone)]
pub struct Fake {
    pub inode: u64,
    pub role: Role,
    pub is_stream: bool,
    pub address: Address,
    /// The client's end.
    pub peer: c_int,
    /// A door's own end, which the program may hold under any number.
    pub copy: c_int,
    /// Whether it has asked where each datagram was sent to.
    pub wants_destination: bool,
}

fn inode_of(descriptor: c_int) -> Option<u64> {
    let file = files::status(descriptor)?;
    (file.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(file.st_ino)
}

/// Returns the program's descriptor.
pub fn make(address: Address, is_stream: bool, role: Role, flags: c_int) -> Option<c_int> {
    // Unlike a pair for datagrams, this one can send to no other address.
    let (kind, mut ends) = (if is_stream { SOCK_STREAM } else { SOCK_SEQPACKET }, [0; 2]);
    (call!(SYS_socketpair, AF_UNIX, kind | flags & FLAGS, 0, ends.as_mut_ptr()) == 0)
        .then_some(())?;
    let ([own, first_peer], peer) = (ends, set_aside(ends[1]));
    sys::close(first_peer);
    let (peer, inode) = peer.zip(inode_of(own)).or_else(|| {
        sys::close(own);
        None
    })?;
    let fake = Fake { inode, role, is_stream, address, peer, copy: -1, wants_destination: false };
    let mut fakes = FAKES.lock();
    // A server that keeps trying to connect would run out of descriptors.
    fakes.retain(|it| it.role != Role::Unused || !it.release_if_closed());
    fakes.push(fake);
    Some(own)
}

impl Fake {
    pub fn of(descriptor: usize) -> Option<Self> {
        let inode = (!FAKES.lock().is_empty()).then(|| inode_of(descriptor as c_int))??;
        FAKES.lock().iter().find(|it| it.inode == inode).cloned()
    }

    pub fn update(&self, change: impl FnOnce(&mut Self)) {
        if let Some(fake) = FAKES.lock().iter_mut().find(|it| it.inode == self.inode) {
            change(fake);
        }
    }

    pub fn open_as_door(&self, descriptor: usize) {
        if self.role == Role::Unused {
            let copy = set_aside(descriptor as c_int).unwrap_or(-1);
            self.update(|it| (it.role, it.copy) = (Role::Door, copy));
        }
    }

    fn release_if_closed(&self) -> bool {
        let mut peer = libc::pollfd { fd: self.peer, events: 0, revents: 0 };
        let is_closed = call!(SYS_poll, &raw mut peer, 1, 0) == 1;
        if is_closed {
            // Through the library, so that a snapshot sees it if the socket is from start-up.
            real!(syscall as fn(i64, c_int) -> isize)(libc::SYS_close, self.peer);
        }
        is_closed
    }
}

/// In the order in which they were made.
pub fn door(number: usize) -> Option<Fake> {
    FAKES.lock().iter().filter(|it| it.role == Role::Door).nth(number).cloned()
}

/// Only the process that has accepted it, and its children, have one.
pub fn peer_of_connection() -> Option<c_int> {
    FAKES.lock().iter().find(|it| it.role == Role::Connection).map(|it| it.peer)
}

pub fn is_bound_to(path: &[u8]) -> bool {
    FAKES.lock().iter().any(|it| it.address.has_path(path))
}
