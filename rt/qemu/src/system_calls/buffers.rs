//! Checks the buffers that system calls read and fill.

use crate::checks;
use crate::settings::SETTINGS;
use memrezz_abi::emulation::Architecture;
use memrezz_rt_core::heap::space;
use memrezz_rt_core::report::Access;
use memrezz_rt_core::sys::{self, c_string, peek};
use std::ffi::CStr;
use std::mem::offset_of;
use syscalls::x86_64::Sysno;

const ALL: usize = usize::MAX;

/// What the kernel is about to read.
pub fn check_before(call: Sysno, [a, b, c, d]: [usize; 4]) {
    match call {
        Sysno::write => check(c"write", b, c, false),
        Sysno::pwrite64 => check(c"pwrite", b, c, false),
        Sysno::sendto => check(c"sendto", b, c, false),
        Sysno::writev => check_vectors(c"writev", b, c, ALL, false),
        Sysno::pwritev => check_vectors(c"pwritev", b, c, ALL, false),
        Sysno::sendmsg => check_message(c"sendmsg", b, ALL, false),
        Sysno::poll | Sysno::ppoll => {
            check(c"poll", a, b as u32 as usize * size_of::<libc::pollfd>(), false)
        }
        Sysno::open | Sysno::creat => check_path(c"open", a),
        Sysno::openat => check_path(c"openat", b),
        Sysno::stat | Sysno::lstat => check_path(c"stat", a),
        Sysno::newfstatat => check_path(c"fstatat", b),
        Sysno::statx => check_path(c"statx", b),
        Sysno::access => check_path(c"access", a),
        Sysno::faccessat | Sysno::faccessat2 => check_path(c"faccessat", b),
        Sysno::readlink => check_path(c"readlink", a),
        Sysno::readlinkat => check_path(c"readlinkat", b),
        Sysno::unlink => check_path(c"unlink", a),
        Sysno::unlinkat => check_path(c"unlinkat", b),
        Sysno::mkdir => check_path(c"mkdir", a),
        Sysno::mkdirat => check_path(c"mkdirat", b),
        Sysno::chmod => check_path(c"chmod", a),
        Sysno::fchmodat => check_path(c"fchmodat", b),
        Sysno::rmdir => check_path(c"rmdir", a),
        Sysno::chdir => check_path(c"chdir", a),
        Sysno::execve => check_path(c"execve", a),
        Sysno::rename => [a, b].into_iter().for_each(|path| check_path(c"rename", path)),
        Sysno::renameat | Sysno::renameat2 => {
            [b, d].into_iter().for_each(|path| check_path(c"renameat", path))
        }
        _ => {}
    }
}

/// The kernel has by now overwritten whatever it was going to, but never the heap's records.
pub fn check_after(call: Sysno, [a, b, c, _]: [usize; 4], result: usize) {
    match call {
        Sysno::read => check(c"read", b, result, true),
        Sysno::pread64 => check(c"pread", b, result, true),
        Sysno::recvfrom => check(c"recvfrom", b, result.min(c), true),
        Sysno::readv => check_vectors(c"readv", b, c, result, true),
        Sysno::preadv => check_vectors(c"preadv", b, c, result, true),
        Sysno::recvmsg => check_message(c"recvmsg", b, result, true),
        Sysno::getdents64 => check(c"getdents64", b, result, true),
        Sysno::readlink => check(c"readlink", b, result, true),
        Sysno::readlinkat => check(c"readlinkat", c, result, true),
        Sysno::getcwd => check(c"getcwd", a, result, true),
        Sysno::stat | Sysno::lstat | Sysno::fstat => check(c"stat", b, status_size(), true),
        Sysno::newfstatat => check(c"fstatat", c, status_size(), true),
        Sysno::clock_gettime => check(c"clock_gettime", b, size_of::<libc::timespec>(), true),
        Sysno::gettimeofday => check(c"gettimeofday", a, size_of::<libc::timeval>(), true),
        Sysno::pipe | Sysno::pipe2 => check(c"pipe", a, size_of::<[i32; 2]>(), true),
        Sysno::getrandom => check(c"getrandom", a, result, true),
        _ => {}
    }
}

/// Of the guest's `struct stat`.
fn status_size() -> usize {
    match SETTINGS.architecture {
        Architecture::X86_64 => 144,
        Architecture::Aarch64 => 128,
    }
}

fn check(function: &'static CStr, address: usize, size: usize, is_store: bool) {
    checks::range(Access { function: Some(function), address, size, is_store });
}

fn check_path(function: &'static CStr, path: usize) {
    if space::contains(path) {
        check(function, path, c_string(path as _).count_bytes() + 1, false);
    }
}

/// The first `bytes` of the buffers of a `struct msghdr`.
fn check_message(function: &'static CStr, header: usize, bytes: usize, is_store: bool) {
    if let Some([list, count]) = pair_at(header.wrapping_add(offset_of!(libc::msghdr, msg_iov))) {
        check_vectors(function, list, count, bytes, is_store);
    }
}

/// The first `bytes` of the buffers in a list of `struct iovec`.
fn check_vectors(
    function: &'static CStr,
    list: usize,
    count: usize,
    mut bytes: usize,
    is_store: bool,
) {
    let entry = |index| pair_at(list.wrapping_add(index * size_of::<libc::iovec>()));
    for [buffer, size] in (0..count.min(libc::UIO_MAXIOV as usize)).map_while(entry) {
        check(function, buffer, size.min(bytes), is_store);
        bytes = bytes.saturating_sub(size);
    }
}

/// A wild pointer is for the kernel to refuse.
fn pair_at(address: usize) -> Option<[usize; 2]> {
    (sys::is_readable(address) && sys::is_readable(address + 15)).then(|| peek(address))
}
