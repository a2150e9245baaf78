//! `<sanitizer/lsan_interface.h>`

use crate::{fuzzer, leaks, report};
use core::ffi::c_int;

export! {
    /// It takes the place of the check at exit. Under a fuzzer, each run is owed one.
    fn __lsan_do_leak_check() {
        if !*leaks::HAS_HAD_LAST_CHECK {
            leaks::HAS_HAD_LAST_CHECK.set(!fuzzer::is_present());
            leaks::check_and_die();
        }
    }

    fn __lsan_do_recoverable_leak_check() -> c_int {
        leaks::check().into()
    }

    fn __lsan_ignore_object(address: usize) {
        leaks::ignore(address);
    }

    fn __lsan_disable() {
        report::depot::PAUSES.pause();
    }

    fn __lsan_enable() {
        report::depot::PAUSES.resume();
    }
}
