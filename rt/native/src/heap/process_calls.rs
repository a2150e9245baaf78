//! The program's calls that the heap must prepare for: setting limits, and making processes.

use super::POOL;
use super::recycled::make_private;
use crate::report::depot;
use crate::sys::{self, peek};
use core::ffi::c_int;
use memrezz_rt_core::heap::space;

/// Before the program sets a limit. The reservation alone would exceed it.
fn make_way(process: c_int, resource: usize, limit: usize) {
    if [libc::RLIMIT_AS, libc::RLIMIT_DATA].contains(&(resource as u32))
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

fn make_private_unless_shared(clone_flags: usize) {
    if clone_flags & libc::CLONE_VM as usize == 0 {
        make_private();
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

    // `fork` calls its handlers. These are the ways around them.
    fn _Fork() -> c_int {
        make_private();
        real!(_Fork as fn() -> c_int)()
    }

    fn clone(routine: usize, stack: usize, flags: usize, argument: usize, parent_id: usize, locals: usize, child_id: usize) -> c_int {
        make_private_unless_shared(flags);
        real!(clone as fn(usize, usize, usize, usize, usize, usize, usize) -> c_int)(routine, stack, flags, argument, parent_id, locals, child_id)
    }

    fn syscall(number: i64, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
        match number {
            libc::SYS_mlockall => return mlockall(a as c_int) as isize,
            libc::SYS_clone => make_private_unless_shared(a),
            libc::SYS_fork | libc::SYS_clone3 => make_private(),
            _ => {}
        }
        real!(syscall as fn(i64, usize, usize, usize, usize, usize, usize) -> isize)(number, a, b, c, d, e, f)
    }
}

prefaced! {
    fn setrlimit(arguments) { make_way(0, arguments[0], arguments[1]) }
    fn setrlimit64(arguments) { make_way(0, arguments[0], arguments[1]) }
    fn prlimit(arguments) { make_way(arguments[0] as c_int, arguments[1], arguments[2]) }
    fn prlimit64(arguments) { make_way(arguments[0] as c_int, arguments[1], arguments[2]) }
}
