//! The processes that runs leave behind. Thousands of runs a second would soon fill the machine
//! with them, so the server adopts and kills them, whatever session they have moved to.

use crate::output;
use crate::sys::{self, call};
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int};

const MOST_LISTED: usize = 64;
/// Each round ends a generation, and a run could have left a fork bomb.
const MOST_ROUNDS: usize = 10_000;

const PATIENCE_NANOSECONDS: u64 = 100_000_000;

type Processes = ArrayVec<c_int, MOST_LISTED>;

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
        let is_at_work = |child: &c_int| !self.spared.contains(child) && is_running(*child);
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

/// The start of one of the files that `/proc` has for a process's main thread.
fn read_proc<'a>(process: isize, name: &str, text: &'a mut [u8]) -> &'a [u8] {
    let path = output::text(format_args!("/proc/{process}/task/{process}/{name}\0"));
    let path = CStr::from_bytes_until_nul(path.as_bytes()).unwrap_or_default();
    let Some(file) = sys::open(path, libc::O_RDONLY) else { return &[] };
    let count = sys::read(file, text);
    sys::close(file);
    &text[..count]
}

/// As opposed to waiting for something, or having ended.
fn is_running(process: c_int) -> bool {
    let mut text = [0; 64];
    // The state follows the name, which is in brackets.
    let after_name = read_proc(process as isize, "stat", &mut text).rsplit(|&c| c == b')').next();
    matches!(after_name, Some([b' ', b'R' | b'D', ..]))
}

/// The first few of those that its main thread has.
fn children_of(process: isize) -> Processes {
    // Room for more numbers than are taken, so the last one taken is whole.
    let mut text = [0; 8 * (MOST_LISTED + 1)];
    let text = str::from_utf8(read_proc(process, "children", &mut text)).unwrap_or_default();
    let numbers = text.split_ascii_whitespace();
    numbers.flat_map(str::parse).take(MOST_LISTED).collect()
}
