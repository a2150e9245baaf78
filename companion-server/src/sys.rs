//! What the server needs of the kernel and the loader.

use core::ffi::{CStr, c_int, c_long, c_void};
use core::mem::transmute_copy;
use libc::syscall;
use memrezz_abi::companion::{CONTROL_FD, STATUS_FD};

/// # Safety
///
/// `F` must be a pointer to a function with the signature of `name`.
pub unsafe fn lookup<F>(scope: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        (!address.is_null()).then(|| transmute_copy(&address))
    }
}

/// # Safety
///
/// `F` must be a pointer to a function like the one at `distance` from the entry point.
pub unsafe fn in_program<F>(distance: i32) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    (distance != 0).then(|| unsafe {
        transmute_copy(&libc::getauxval(libc::AT_ENTRY).wrapping_add_signed(distance.into()))
    })
}

/// Exits when the fuzzer has gone.
pub fn receive() -> u32 {
    let mut word = 0u32;
    // SAFETY: the word has room for four bytes.
    if retry(|| unsafe { syscall(libc::SYS_read, CONTROL_FD, &raw mut word, 4usize) }) != 4 {
        exit(0);
    }
    word
}

pub fn send(word: u32) {
    // SAFETY: the word has four bytes.
    if retry(|| unsafe { syscall(libc::SYS_write, STATUS_FD, &raw const word, 4usize) }) != 4 {
        exit(0);
    }
}

/// Returns the worker's id, or `None` in the worker. `fork` would run the sanitizers' handlers,
/// which lock their tables and so cost more than the rest of a run.
pub fn fork() -> Option<c_int> {
    unsafe extern "C" {
        safe fn _Fork() -> c_int;
    }
    match _Fork() {
        ..0 => exit(1),
        0 => {
            // SAFETY: this touches no memory.
            unsafe { syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize) };
            None
        }
        worker => Some(worker),
    }
}

/// Returns the wait status.
pub fn wait(worker: c_int) -> u32 {
    let mut status = 0u32;
    // SAFETY: the status has the size of an `int`.
    retry(|| unsafe { syscall(libc::SYS_wait4, worker, &raw mut status, 0, 0usize) });
    status
}

pub fn close(descriptor: c_int) {
    // SAFETY: the program does not know of the server's descriptors.
    unsafe { syscall(libc::SYS_close, descriptor) };
}

pub fn exit(status: c_int) -> ! {
    loop {
        // SAFETY: this touches no memory.
        unsafe { syscall(libc::SYS_exit_group, status) };
    }
}

fn retry(mut call: impl FnMut() -> c_long) -> c_long {
    loop {
        let result = call();
        // SAFETY: each thread has an `errno`.
        if result >= 0 || unsafe { *libc::__errno_location() } != libc::EINTR {
            return result;
        }
    }
}
