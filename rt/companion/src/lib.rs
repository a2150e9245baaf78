//! A fork server for programs that have none: see [`memrezz_abi::companion`].
//!
//! It is preloaded, and takes over just before `main`, when the sanitizer and the constructors have
//! done their work. This code is not instrumented, so MSan would take its variables for
//! uninitialised; it calls the kernel directly, where no sanitizer watches.

#![cfg_attr(not(test), no_std)]

mod harness;
mod sys;
mod syscall;

use core::ffi::c_int;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use harness::{Harness, Strings};
use memrezz_abi::companion::{CONTROL_FD, INPUT_FD, LIBRARY_FD, LIBRARY_PATH, Plan, STATUS_FD};

type Main = extern "C" fn(c_int, Strings, Strings) -> c_int;

static MAIN: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn __libc_start_main(
    main: Main,
    count: c_int,
    arguments: Strings,
    init: usize,
    fini: usize,
    loader_fini: usize,
    stack: usize,
) -> c_int {
    type Start = extern "C" fn(Main, c_int, Strings, usize, usize, usize, usize) -> c_int;
    MAIN.store(main as usize, Relaxed);
    // SAFETY: this is the function's signature.
    let start: Option<Start> = unsafe { sys::lookup(libc::RTLD_NEXT, c"__libc_start_main") };
    let main = if own_path().is_some() { serve } else { main };
    start.map_or(1, |start| start(main, count, arguments, init, fini, loader_fini, stack))
}

/// Returns in a worker, with the status of the program's `main`.
extern "C" fn serve(mut count: c_int, mut arguments: Strings, environment: Strings) -> c_int {
    hide_from_children();
    let plan = Plan::from_words([(); 3].map(|()| sys::receive()));
    let harness = Harness::initialize(plan, &mut count, &mut arguments);
    sys::send(0);
    loop {
        let len = sys::receive();
        match sys::fork() {
            Some(worker) => sys::send(sys::wait(worker)),
            None if let Some(harness) = harness => harness.work(len),
            None => break,
        }
    }
    [CONTROL_FD, STATUS_FD, INPUT_FD].into_iter().for_each(sys::close);
    // SAFETY: `__libc_start_main` stored a function of this type.
    let main = unsafe { core::mem::transmute::<usize, Main>(MAIN.load(Relaxed)) };
    main(count, arguments, environment)
}

/// The start of `LD_PRELOAD`, if that is how the fuzzer names this library.
fn own_path() -> Option<&'static mut [u8]> {
    // SAFETY: the environment is writable, and the comparison ends within the string.
    unsafe {
        let list = NonNull::new(libc::getenv(c"LD_PRELOAD".as_ptr()))?.cast::<u8>();
        let is_own = LIBRARY_PATH.bytes().zip(0..).all(|(byte, at)| list.add(at).read() == byte);
        is_own.then(|| core::slice::from_raw_parts_mut(list.as_ptr(), LIBRARY_PATH.len()))
    }
}

/// Spaces separate the libraries in `LD_PRELOAD`, so the user's own stay.
fn hide_from_children() {
    sys::close(LIBRARY_FD);
    own_path().unwrap_or_default().fill(b' ');
}

#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::exit(1)
}
