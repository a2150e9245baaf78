//! The addresses that a server believes its sockets and its client to have.

use crate::sys::{self, peek, poke};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use libc::{AF_INET, AF_INET6, sa_family_t, sockaddr_un, socklen_t};

const PORT: core::ops::Range<usize> = 2..4;
const ANY_PORT_BECOMES: u16 = 49_152;
const CLIENT_PORT: u16 = 49_153;
pub const LOOPBACK: [u8; 4] = core::net::Ipv4Addr::LOCALHOST.octets();
pub const LOOPBACK_6: [u8; 16] = core::net::Ipv6Addr::LOCALHOST.octets();

/// As the kernel lays it out.
#[derive(Clone)]
pub struct Address(ArrayVec<u8, { size_of::<sockaddr_un>() }>);

impl Address {
    pub fn unbound(family: c_int) -> Self {
        let size = match family {
            AF_INET => size_of::<libc::sockaddr_in>(),
            AF_INET6 => size_of::<libc::sockaddr_in6>(),
            _ => size_of::<sa_family_t>(),
        };
        Self(
            (family as sa_family_t)
                .to_ne_bytes()
                .into_iter()
                .chain(core::iter::repeat(0))
                .take(size)
                .collect(),
        )
    }

    pub fn family(&self) -> c_int {
        sa_family_t::from_ne_bytes([self.0[0], self.0[1]]).into()
    }

    /// Takes what the program has given to `bind`.
    pub fn bind(&mut self, address: usize, size: usize) {
        let most = if self.host().is_some() { self.0.len() } else { self.0.capacity() };
        let given = sys::view::<u8>(address, size.min(most));
        for (index, &byte) in given.iter().enumerate().skip(size_of::<sa_family_t>()) {
            if index < self.0.len() { self.0[index] = byte } else { self.0.push(byte) }
        }
        if self.host().is_some() && self.0[PORT] == [0; 2] {
            self.0[PORT].copy_from_slice(&ANY_PORT_BECOMES.to_be_bytes());
        }
    }

    /// Where the host's address lies, and that of loopback.
    fn host(&self) -> Option<(core::ops::Range<usize>, &'static [u8])> {
        match self.family() {
            AF_INET => Some((4..8, &LOOPBACK)),
            AF_INET6 => Some((8..24, &LOOPBACK_6)),
            _ => None,
        }
    }

    /// That of a connection to it.
    pub fn reached(&self) -> Self {
        let mut address = self.clone();
        if let Some((host, loopback)) = self.host()
            && self.0[host.clone()].iter().all(|&byte| byte == 0)
        {
            address.0[host].copy_from_slice(loopback);
        }
        address
    }

    pub fn of_client(&self) -> Self {
        let mut address = Self::unbound(self.family()).reached();
        if address.host().is_some() {
            address.0[PORT].copy_from_slice(&CLIENT_PORT.to_be_bytes());
        }
        address
    }

    pub fn has_path(&self, path: &[u8]) -> bool {
        self.host().is_none()
            && self.0[size_of::<sa_family_t>()..].split(|&byte| byte == 0).next() == Some(path)
    }

    /// As `accept` does. `size_at` holds the room in `buffer`, and then the whole size.
    pub fn give(&self, buffer: usize, size_at: usize) {
        if buffer != 0 && size_at != 0 {
            let size = self.0.len().min(peek::<socklen_t>(size_at) as usize);
            sys::copy(buffer, self.0.as_ptr() as usize, size);
            poke(size_at, self.0.len() as socklen_t);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_gets_a_port_and_is_reached_on_loopback() {
        let (mut address, given) = (Address::unbound(AF_INET), [2u8, 0, 0, 0, 0, 0, 0, 0]);
        address.bind(given.as_ptr() as usize, given.len());
        assert_eq!(address.reached().0[..8], [2, 0, 192, 0, 127, 0, 0, 1]);
        assert_eq!(address.of_client().0[..8], [2, 0, 192, 1, 127, 0, 0, 1]);

        let (mut address, given) = (Address::unbound(libc::AF_UNIX), b"\x01\0/run/a\0");
        address.bind(given.as_ptr() as usize, given.len());
        assert!(address.has_path(b"/run/a") && !address.of_client().has_path(b"/run/a"));
    }
}
