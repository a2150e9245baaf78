//! Deep checks under AFL++, which knows nothing of them.

use crate::options::OPTIONS;
use crate::sys::{self, call};
use core::ffi::c_int;
use memrezz_abi::channel::flags;
use memrezz_abi::deep::{Checks, Role, SILENCING_HINT};
use memrezz_rt_core::evidence;

const PATIENCE_NANOSECONDS: u64 = 10_000_000_000;
const LEAST_PAUSE_NANOSECONDS: u64 = 50_000;

/// The plugin orders them for some runs, and `deep_checks` then says which. With no plugin, that
/// option asks for them in every run.
pub fn flags_for(order: Option<u32>) -> u32 {
    let checks = match order.map(flags::checks) {
        Some(Checks::NONE) => Checks::NONE,
        ordered => OPTIONS.deep_checks.or(ordered).unwrap_or_default(),
    };
    if checks == Checks::NONE { 0 } else { flags::deep(checks, Role::Whole) | flags::OWN_PROCESS }
}

/// Waits for `worker`, and says whether a deep check has found something. Any other end is for the
/// ordinary run to show.
pub fn fails(worker: c_int) -> bool {
    let started = sys::monotonic_nanoseconds();
    while call!(SYS_wait4, worker, 0, libc::WNOHANG, 0) == 0 {
        let waited = sys::monotonic_nanoseconds() - started;
        if waited > PATIENCE_NANOSECONDS {
            sys::kill(worker, libc::SIGKILL);
        }
        let pause =
            libc::timespec { tv_sec: 0, tv_nsec: (LEAST_PAUSE_NANOSECONDS + waited / 32) as i64 };
        call!(SYS_nanosleep, &raw const pause, 0);
    }
    let report = evidence::get().map_or(&[][..], |evidence| evidence.report.as_slice());
    report.split(|&byte| byte == b'\n').any(|line| line == SILENCING_HINT.as_bytes())
}
