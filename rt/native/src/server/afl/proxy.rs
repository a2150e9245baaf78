//! An idle process for AFL++ to kill.
//!
//! AFL++ ends a slow run by killing the one process that it was told of, but a run that escapes
//! from a snapshot goes on in another. So it is told of a proxy, whose death ends any worker.

use crate::output;
use crate::sys::{self, call};
use core::ffi::c_int;

#[derive(Default)]
pub struct Proxy(pub Option<c_int>);

impl Proxy {
    /// Makes sure that there is a live one.
    pub fn provide(&mut self, may_be_dead: bool) {
        if let Some(id) = self.0.take_if(|_| may_be_dead) {
            sys::kill(id, libc::SIGKILL);
            sys::retry(|| call!(SYS_wait4, id, 0, 0, 0));
        }
        if self.0.is_none() {
            let server = call!(SYS_getpid);
            match call!(SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) {
                0 => await_any_signal(server),
                ..0 => output::fatal(format_args!("the fork server cannot fork")),
                id => self.0 = Some(id as c_int),
            }
        }
    }

    /// Returns the worker's wait status, or `None` at once if there is no proxy.
    pub fn await_worker(&mut self, worker: c_int) -> Option<c_int> {
        let proxy = self.0?;
        loop {
            let mut status = 0;
            let ended = sys::retry(|| call!(SYS_wait4, -1isize, &raw mut status, 0, 0)) as c_int;
            if ended == proxy {
                self.0 = None;
                sys::kill(worker, libc::SIGKILL);
            } else if ended == worker || ended < 0 {
                return Some(if self.0.is_some() { status } else { libc::SIGKILL });
            }
        }
    }
}

/// `AFL_KILL_SIGNAL` may name any signal, and the program's handlers must not run here.
fn await_any_signal(server: isize) -> ! {
    let all = u64::MAX;
    call!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const all, 0, sys::MASK_BYTES);
    call!(SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    let fatal = all & !(1 << (libc::SIGCONT - 1));
    if call!(SYS_getppid) == server {
        sys::retry(|| call!(SYS_rt_sigtimedwait, &raw const fatal, 0, 0, sys::MASK_BYTES));
    }
    sys::exit(0)
}
