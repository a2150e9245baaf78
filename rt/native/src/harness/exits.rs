//! Ways out of the process that would hide a failure: an exit from within a harness, or from the
//! program's handler for a deadly signal.

use crate::report::{self, caught_signals};
use crate::sys;
use core::ffi::c_int;
use memrezz_abi::evidence::kind;

/// The C library's own calls of `exit`, as from `err`, pass by a stand-in but not by a handler.
pub fn watch() {
    extern "C" fn at_exit(status: c_int, _: usize) {
        check(status);
    }
    sys::on_exit(at_exit, 0);
}

fn check(status: c_int) {
    super::selective_coverage::end_run();
    caught_signals::report_hidden();
    if super::is_testing() {
        let sentence = format_args!("the harness exited with status {status}, and did not return");
        report::plain(kind::EXIT, sentence);
    }
}

macro_rules! exits {
    ($($name:ident),*) => { export! {$(
        fn $name(status: c_int) -> ! {
            check(status);
            real!($name as fn(c_int) -> !)(status)
        }
    )*} };
}

exits!(_exit, _Exit, quick_exit);
