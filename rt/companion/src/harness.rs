//! Calls `LLVMFuzzerTestOneInput` directly, whichever engine it was linked with.

use crate::sys;
use core::ffi::{c_char, c_int};
use memrezz_abi::companion::{INPUT_FD, Plan};

pub type Strings = *mut *mut c_char;

#[derive(Clone, Copy)]
pub struct Harness {
    test: extern "C" fn(*const u8, usize) -> c_int,
    /// MSan passes the state of arguments aside, which only instrumented callers keep up to date.
    unpoison_arguments: Option<extern "C" fn(usize)>,
    leak_check: Option<LeakCheck>,
    runs_per_worker: i32,
}

/// LeakSanitizer looks for leaks when a program exits, which a harness never does.
#[derive(Clone, Copy)]
struct LeakCheck {
    allocated_bytes: extern "C" fn() -> usize,
    /// Reports them, and returns whether there were any.
    search: extern "C" fn() -> c_int,
}

impl LeakCheck {
    /// LeakSanitizer's own.
    const STATUS: c_int = 23;

    fn find() -> Option<Self> {
        // SAFETY: these are the signatures in the sanitizers' headers.
        unsafe {
            Some(Self {
                allocated_bytes: sys::lookup(
                    libc::RTLD_DEFAULT,
                    c"__sanitizer_get_current_allocated_bytes",
                )?,
                search: sys::lookup(libc::RTLD_DEFAULT, c"__lsan_do_recoverable_leak_check")?,
            })
        }
    }
}

impl Harness {
    /// `None` if the program is no harness.
    pub fn initialize(plan: Plan, count: &mut c_int, arguments: &mut Strings) -> Option<Self> {
        type Initialize = extern "C" fn(*mut c_int, *mut Strings) -> c_int;
        // SAFETY: these are the signatures that libFuzzer and MSan give the functions.
        let (test, initialize, unpoison_arguments, unpoison) = unsafe {
            (
                sys::in_program(plan.test)?,
                sys::in_program::<Initialize>(plan.initialize),
                sys::lookup(libc::RTLD_DEFAULT, c"__msan_unpoison_param"),
                sys::lookup::<extern "C" fn(usize, usize)>(libc::RTLD_DEFAULT, c"__msan_unpoison"),
            )
        };
        let (leak_check, runs_per_worker) = (LeakCheck::find(), plan.runs_per_worker);
        let harness = Self { test, unpoison_arguments, leak_check, runs_per_worker };
        if let Some(initialize) = initialize {
            if let Some(unpoison) = unpoison {
                unpoison(&raw mut *count as usize, size_of::<c_int>());
                unpoison(&raw mut *arguments as usize, size_of::<Strings>());
            }
            harness.before_call();
            initialize(count, arguments);
        }
        Some(harness)
    }

    /// A worker answers for each of its runs but the last, for which the server sees it exit.
    pub fn work(self, first_len: u32) -> ! {
        self.run(first_len);
        for _ in 1..self.runs_per_worker {
            sys::send(0);
            self.run(sys::receive());
        }
        sys::exit(0)
    }

    /// The copy has the input's exact size, and the C library's `pread` tells MSan that it is set.
    fn run(self, len: u32) {
        let (len, before) = (len as usize, self.leak_check.map(|check| (check.allocated_bytes)()));
        // SAFETY: the copy is used only if it was allocated, and only within its size.
        unsafe {
            let copy = libc::malloc(len);
            if !copy.is_null() && libc::pread(INPUT_FD, copy, len, 0) == len as isize {
                self.before_call();
                (self.test)(copy.cast(), len);
            }
            libc::free(copy);
        }
        // A search takes milliseconds, so it follows only a run that has left more than it found.
        if let (Some(check), Some(before)) = (self.leak_check, before)
            && (check.allocated_bytes)() > before
            && (check.search)() != 0
        {
            sys::exit(LeakCheck::STATUS);
        }
    }

    fn before_call(self) {
        if let Some(unpoison_arguments) = self.unpoison_arguments {
            unpoison_arguments(2);
        }
    }
}
