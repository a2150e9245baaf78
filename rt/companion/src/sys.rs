//! What the server needs of the kernel and the loader. `rt/core` has the like, but would bring the
//! need for an allocator into a library that must leave the heap to the sanitizer.

use core::arch::asm;
use core::ffi::{CStr, c_int, c_long, c_void};
use core::mem::transmute_copy;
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

/// Returns the kernel's result, which is a negated `errno` on failure.
///
/// # Safety
///
/// The arguments must suit the call.
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> c_long {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| *arguments.get(index).unwrap_or(&0));
    let result;
    // SAFETY: this is the kernel's convention, and the caller vouches for the rest.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// Exits when the fuzzer has gone.
pub fn receive() -> u32 {
    let mut word = 0u32;
    let arguments = [CONTROL_FD as usize, &raw mut word as usize, size_of::<u32>()];
    // SAFETY: the word has room for what is read.
    if retry(|| unsafe { call(libc::SYS_read, arguments) }) <= 0 {
        exit(0);
    }
    word
}

pub fn send(word: u32) {
    let arguments = [STATUS_FD as usize, &raw const word as usize, size_of::<u32>()];
    // SAFETY: only the word is read.
    if retry(|| unsafe { call(libc::SYS_write, arguments) }) <= 0 {
        exit(0);
    }
}

/// Returns the worker's id, or `None` in the worker. `fork` would run the sanitizers' handlers,
/// which lock all their tables.
pub fn fork() -> Option<c_int> {
    unsafe extern "C" {
        safe fn _Fork() -> c_int;
    }
    match _Fork() {
        ..0 => exit(1),
        0 => {
            let arguments = [libc::PR_SET_PDEATHSIG as usize, libc::SIGKILL as usize];
            // SAFETY: this touches no memory.
            unsafe { call(libc::SYS_prctl, arguments) };
            None
        }
        worker => Some(worker),
    }
}

/// Returns the wait status.
pub fn wait(worker: c_int) -> u32 {
    let mut status = 0u32;
    let arguments = [worker as usize, &raw mut status as usize];
    // SAFETY: the status has the size of an `int`.
    retry(|| unsafe { call(libc::SYS_wait4, arguments) });
    status
}

pub fn close(descriptor: c_int) {
    // SAFETY: the program does not know of the server's descriptors.
    unsafe { call(libc::SYS_close, [descriptor as usize]) };
}

pub fn exit(status: c_int) -> ! {
    loop {
        // SAFETY: this touches no memory.
        unsafe { call(libc::SYS_exit_group, [status as usize]) };
    }
}

fn retry(attempt: impl FnMut() -> c_long) -> c_long {
    core::iter::repeat_with(attempt)
        .find(|&result| result != -c_long::from(libc::EINTR))
        .unwrap_or(0)
}
