//! Calls by which a program would trip over the heap's reservation.

use super::{POOL, space};
use crate::report::depot;
use crate::sys::{self, peek};
use core::ffi::c_int;

/// Before the program sets a limit. The reservation alone would exceed it.
fn make_way(process: c_int, resource: u32, limit: usize) {
    if [libc::RLIMIT_AS, libc::RLIMIT_DATA].contains(&resource)
        && (process == 0 || process as isize == sys::call!(SYS_getpid))
        && sys::is_readable(limit)
        && let bytes @ ..usize::MAX = peek(limit)
    {
        depot::fit_in(bytes);
        let mut pool = POOL.lock();
        space::give_up_reservation();
        pool.fit_in(bytes);
    }
}

export! {
    /// Locks nothing, as under ASan. The kernel would refuse the reservation, or fill memory with it.
    fn mlockall(flags: c_int) -> c_int {
        if !matches!(flags & !libc::MCL_ONFAULT, 1..=3) {
            sys::set_errno(libc::EINVAL);
            return -1;
        }
        0
    }

    fn setrlimit(resource: u32, limit: usize) -> c_int {
        make_way(0, resource, limit);
        real!(setrlimit as fn(u32, usize) -> c_int)(resource, limit)
    }

    fn setrlimit64(resource: u32, limit: usize) -> c_int {
        make_way(0, resource, limit);
        real!(setrlimit64 as fn(u32, usize) -> c_int)(resource, limit)
    }

    fn prlimit(process: c_int, resource: u32, limit: usize, old: usize) -> c_int {
        make_way(process, resource, limit);
        real!(prlimit as fn(c_int, u32, usize, usize) -> c_int)(process, resource, limit, old)
    }

    fn prlimit64(process: c_int, resource: u32, limit: usize, old: usize) -> c_int {
        make_way(process, resource, limit);
        real!(prlimit64 as fn(c_int, u32, usize, usize) -> c_int)(process, resource, limit, old)
    }
}
