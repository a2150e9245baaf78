//! AFL++'s driver for harnesses reads its file with `syscall`, so MSan takes the whole input for
//! uninitialised. Replays of such a companion preload this library for the sake of this stand-in.

use crate::sys;
use core::ffi::c_long;

const MAX_ERRNO: c_long = 4095;

/// On x86-64, variable arguments arrive as fixed ones do.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: the caller vouches for the arguments, and each thread has an `errno`.
    unsafe {
        if number == libc::SYS_read {
            return libc::read(a as _, b as _, c) as c_long;
        }
        let result = sys::call(number, [a, b, c, d, e, f]);
        if (-MAX_ERRNO..0).contains(&result) {
            *libc::__errno_location() = -result as _;
            return -1;
        }
        result
    }
}
