//! How a harness that is given libFuzzer's flags becomes the fuzzer.
//!
//! The driver links a copy of `memrezz-fuzz` into each harness, and the runtime executes that in
//! place of itself. Its arguments are the harness's name and then, in this order:
//!
//! 1. [`HANDOVER`];
//! 2. the harness's path, and its option `log_path`;
//! 3. in decimal: its options `exitcode` and `abort_on_error`; a bit for each signal that its options
//!    ask a report for; 1 if it may read flags of its own; and the length of the next list;
//! 4. the arguments that it was started with, which each of its later processes gets too;
//! 5. the same, as `LLVMFuzzerInitialize` has left them.

use core::ffi::CStr;

pub const HANDOVER: &str = "--started-by-harness";

/// The symbol of an [`Engine`], which the deflated program follows. AFL++ would take the strings
/// of a plain copy for the harness's own.
pub const ENGINE: &str = "__memrezz_engine";

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Engine {
    /// 0 if the driver could not find the program.
    pub size: usize,
    pub deflated_size: usize,
}

/// Options that the target's own and the user's all override.
pub const DEFAULTS_VARIABLE: &CStr = c"__MEMREZZ_DEFAULTS";
/// With it, runs keep the stdout and the stderr that the target was started with.
pub const OUTPUT_VARIABLE: &CStr = c"__MEMREZZ_KEEPS_OUTPUT";

/// For `-only_ascii`: leaves only printable characters and white space.
pub fn make_ascii(bytes: &mut [u8]) {
    for byte in bytes {
        let low = *byte & 0x7F;
        *byte = if matches!(low, b'\t'..=b'\r' | b' '..=b'~') { low } else { b' ' };
    }
}
