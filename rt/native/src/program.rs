//! What kind of program the runtime is linked into.

use crate::linkage::is_runtime_code;
use crate::sync::Setting;
use core::ffi::{CStr, c_int, c_uint};
use memrezz_rt_core::environment::Strings;

pub type Main = extern "C" fn(c_int, Strings, Strings) -> c_int;
type Mutator = extern "C" fn(*mut u8, usize, usize, c_uint) -> usize;
type CrossOver = extern "C" fn(*const u8, usize, *const u8, usize, *mut u8, usize, c_uint) -> usize;

pub static NAME: Setting<&CStr> = Setting::new(c"");
pub static MAIN: Setting<Option<Main>> = Setting::new(None);
pub static FIRST_START: Setting<Option<FirstStart>> = Setting::new(None);

/// What a program found out before it started again, to be suspended before any module registers.
#[derive(Clone, Copy)]
pub struct FirstStart {
    pub counters: usize,
    pub is_harness: bool,
}

pub fn is_harness() -> bool {
    FIRST_START.is_some_and(|known| known.is_harness)
        || MAIN.is_some_and(|main| is_runtime_code(main as usize))
}

pub fn uses_afl_buffer() -> bool {
    weak_symbol!("__memrezz_uses_afl_buffer") != 0
}

pub fn can_persist() -> bool {
    is_harness() || weak_symbol!("__memrezz_uses_afl_loop") != 0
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
