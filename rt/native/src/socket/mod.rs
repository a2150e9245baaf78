//! `socket=1`: a server gets its input from a client that lives in its own process.
//!
//! Each socket that the program makes is one end of a Unix pair, so the kernel's own `poll`, `select`
//! and `epoll` work on it, and no port is opened. [`calls`] stands in for the C library's functions,
//! [`waits`] finds out when the server would wait, and the [`client`] then takes its next step.

mod address;
mod calls;
mod client;
mod fake;
mod waits;

pub use client::share_with_children;

use crate::seccomp::{self, ALLOW, FIRST_ARGUMENT, answer, jump, load};
use crate::{output, program};
use libc::*;

/// Before any constructor.
pub fn enable() {
    if program::engine() != 0 || program::uses_afl_buffer() {
        output::fatal(format_args!("a harness takes its input from memory; leave out --socket"));
    }
    if !forbid_real_sockets() {
        output::fatal(format_args!("--socket needs seccomp, to keep the server off the network"));
    }
    client::take_standard_input();
    calls::redirect();
}

/// The C library's resolver makes its own sockets, and so may a program that the server starts.
/// Netlink only asks the kernel, as for the list of interfaces.
fn forbid_real_sockets() -> bool {
    let refuse = answer(SECCOMP_RET_ERRNO | EACCES as u32);
    seccomp::add_filter(&[
        load(seccomp::ARCHITECTURE),
        jump(BPF_JEQ, seccomp::AUDIT_ARCH_X86_64, 0, 5),
        load(seccomp::NUMBER),
        jump(BPF_JEQ, SYS_io_uring_setup as u32, 3, 0),
        jump(BPF_JEQ, SYS_socket as u32, 0, 3),
        load(FIRST_ARGUMENT),
        jump(BPF_JEQ, AF_NETLINK as u32, 1, 0),
        refuse,
        ALLOW,
    ])
}
