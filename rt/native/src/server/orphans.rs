//! The processes that runs leave behind. Thousands of runs a second would soon fill the machine
//! with them, so the server adopts and kills them, whatever session they have moved to.

use crate::processes::{Processes, Thread};
use crate::sys::{self, call};
use core::ffi::c_int;

/// Each round ends a generation, and a run could have left a fork bomb.
const MOST_ROUNDS: usize = 10_000;

const PATIENCE_NANOSECONDS: u64 = 100_000_000;

pub struct Orphans {
    /// The children of the program's start-up, which every run may need.
    spared: Processes,
}

impl Orphans {
    /// For the server, before its first worker.
    pub fn adopt() -> Self {
        call!(SYS_prctl, libc::PR_SET_CHILD_SUBREAPER, 1);
        Self { spared: children_of(call!(SYS_getpid)) }
    }

    /// For the server, while it has no worker. It costs one system call if there are none.
    #[inline]
    pub fn end_all(&self) {
        if has_child(libc::P_ALL, 0) {
            self.end_listed();
        }
    }

    #[cold]
    fn end_listed(&self) {
        self.let_finish();
        for _ in 0..MOST_ROUNDS {
            let mut orphans = children_of(call!(SYS_getpid));
            // `/proc` may number the processes of another namespace, so the kernel must agree.
            orphans.retain(|&mut child| {
                !self.spared.contains(&child) && has_child(libc::P_PID, child)
            });
            // Waiting for one that has become another user's could take for ever.
            orphans.retain(|&mut orphan| sys::kill(orphan, libc::SIGKILL) || reap_if_ended(orphan));
            if orphans.is_empty() {
                return;
            }
            for orphan in orphans {
                sys::retry(|| call!(SYS_wait4, orphan, 0, libc::__WALL, 0));
            }
        }
    }

    /// A program that turns itself into a daemon does its work, and meets its errors, in an orphan.
    fn let_finish(&self) {
        let deadline = sys::monotonic_nanoseconds() + PATIENCE_NANOSECONDS;
        let is_at_work =
            |child: &c_int| !self.spared.contains(child) && Thread::main_of(*child).is_running();
        while children_of(call!(SYS_getpid)).iter().any(is_at_work)
            && sys::monotonic_nanoseconds() < deadline
        {
            let pause = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };
            call!(SYS_nanosleep, &raw const pause, 0);
        }
    }

    /// For a persistent worker, whose runs' children end only with it.
    #[cold]
    pub fn are_many() -> bool {
        [call!(SYS_getpid), call!(SYS_getppid)].into_iter().any(|id| children_of(id).is_full())
    }
}

/// Living or not; it reaps none.
#[inline]
fn has_child(kind: libc::idtype_t, id: c_int) -> bool {
    let mut child: libc::siginfo_t = sys::zeroed();
    let any = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    call!(SYS_waitid, kind, id, &raw mut child, any, 0) == 0
}

fn reap_if_ended(child: c_int) -> bool {
    call!(SYS_wait4, child, 0, libc::WNOHANG | libc::__WALL, 0) > 0
}

fn children_of(process: isize) -> Processes {
    Thread::main_of(process as c_int).children()
}
