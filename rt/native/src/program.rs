//! What kind of program the runtime is linked into.

use crate::linkage::is_runtime_code;
use crate::sync::Setting;
use crate::sys::call;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_uint};
use memrezz_rt_core::environment::{Strings, strings};

pub type Main = extern "C" fn(c_int, Strings, Strings) -> c_int;
type Mutator = extern "C" fn(*mut u8, usize, usize, c_uint) -> usize;
type CrossOver = extern "C" fn(*const u8, usize, *const u8, usize, *mut u8, usize, c_uint) -> usize;

pub static NAME: Setting<&CStr> = Setting::new(c"");
pub static MAIN: Setting<Option<Main>> = Setting::new(None);
pub static FIRST_START: Setting<Option<FirstStart>> = Setting::new(None);

/// Kept only where the process may execute a program in its own place.
pub static INVOCATION: Setting<Option<Invocation>> = Setting::new(None);

/// How the process was started. Start-up may change all of it, as `LLVMFuzzerInitialize` often does.
pub struct Invocation {
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    folder: Vec<u8>,
}

impl Invocation {
    pub fn remember(arguments: Strings, environment: Strings) {
        let copy = |list| strings(list).map(CString::from).collect();
        let mut folder = alloc::vec![0; libc::PATH_MAX as usize];
        call!(SYS_getcwd, folder.as_mut_ptr(), folder.len());
        let (arguments, environment) = (copy(arguments), copy(environment));
        INVOCATION.set(Some(Self { arguments, environment, folder }));
    }

    pub fn return_to_folder(&self) {
        call!(SYS_chdir, self.folder.as_ptr());
    }
}

/// As `execve` takes a list.
pub fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([core::ptr::null()]).collect()
}

/// What a program found out before it started again, to be suspended before any module registers.
#[derive(Clone, Copy)]
pub struct FirstStart {
    pub counters: usize,
    pub is_harness: bool,
}

pub fn is_harness() -> bool {
    FIRST_START.is_some_and(|known| known.is_harness)
        || weak_symbol!("__memrezz_uses_run_driver") != 0
        || MAIN.is_some_and(|main| is_runtime_code(main as usize))
}

/// The address of a [`memrezz_abi::libfuzzer::Engine`], or 0.
pub fn engine() -> usize {
    weak_symbol!("__memrezz_engine")
}

/// Whether it was linked with `-fsanitize=address` or `leak`.
pub fn expects_asan() -> bool {
    weak_symbol!("__memrezz_checks_leaks") != 0
}

pub fn uses_afl_buffer() -> bool {
    weak_symbol!("__memrezz_uses_afl_buffer") != 0
}

pub fn can_persist() -> bool {
    is_harness() || weak_symbol!("__memrezz_uses_afl_loop") != 0
}

/// Whether it says itself where a run, or what counts of one, begins.
pub fn marks_its_runs() -> bool {
    can_persist()
        || uses_afl_buffer()
        || uses_afl_init()
        || weak_symbol!("__memrezz_afl_starts_off") != 0
}

pub fn uses_afl_init() -> bool {
    weak_symbol!("__memrezz_uses_afl_init") != 0
}

pub fn takes_input_from_memory() -> bool {
    is_harness() || uses_afl_buffer()
}

pub fn mutator() -> Option<Mutator> {
    weak_function!("LLVMFuzzerCustomMutator" as fn(*mut u8, usize, usize, c_uint) -> usize)
}

pub fn cross_over() -> Option<CrossOver> {
    weak_function!(
        "LLVMFuzzerCustomCrossOver"
            as fn(*const u8, usize, *const u8, usize, *mut u8, usize, c_uint) -> usize
    )
}
