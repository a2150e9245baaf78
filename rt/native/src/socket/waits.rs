//! Turns each wait of the server into a step of the client, and the last into the end of the run.

use super::client::{Step, client};
use crate::processes::has_thread;
use crate::report::caught_signals;
use crate::sync::is_single_threaded;
use crate::sys::{self, call};
use crate::{fuzzer, leaks, server};
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use memrezz_abi::channel::executor;
use memrezz_rt_core::report::die_if_failed;

/// A server that asks this often without waiting, and finds nothing, is waiting all the same.
const MOST_FUTILE_CALLS: u32 = 64;
const NAP_NANOSECONDS: u64 = 20_000;
/// For a wait that is not the watcher's, or not for the client.
const LONG_NAP_NANOSECONDS: u64 = 500_000;
const MOST_LOOKS: usize = 100;
/// A thread that has not read the input yet may only be asleep.
const PATIENCE_NANOSECONDS: u64 = 20_000_000;

/// In nanoseconds.
pub const FOR_EVER: u64 = u64::MAX;

/// Calls `attempt`, which does not block, until it has a result. `None` means that the time is up.
pub fn wait<T>(timeout: u64, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let (client, mut began) = (client(), None);
    client.begin();
    let mut attempt = || {
        attempt().inspect(|_| {
            client.futile_calls.store(0, Relaxed);
            client.fruitful_calls.fetch_add(1, Relaxed);
        })
    };
    loop {
        if let Some(result) = attempt() {
            return Some(result);
        }
        let is_futile = || client.futile_calls.fetch_add(1, Relaxed) >= MOST_FUTILE_CALLS;
        if timeout == 0 && !is_futile() {
            return None;
        }
        let mut waited = || {
            let now = sys::monotonic_nanoseconds();
            now - *began.get_or_insert(now)
        };
        let mut nap = LONG_NAP_NANOSECONDS;
        if client.begin() && !client.has_watcher.swap(true, Acquire) {
            let is_idle = is_alone() || have_others_no_work();
            // The last of them may have left work for this thread.
            let result = (!is_alone()).then(&mut attempt).flatten();
            let step = (is_idle && result.is_none()).then(|| client.step());
            client.has_watcher.store(false, Release);
            match step {
                None if result.is_some() => return result,
                None => nap = NAP_NANOSECONDS,
                Some(Step::Taken) => continue,
                Some(Step::Ignored) => {}
                Some(Step::Done) if !client.has_unread() => end_run(),
                // It may read on when its timer is due.
                Some(Step::Done) if timeout != FOR_EVER && !is_futile() => return None,
                Some(Step::Done) if is_alone() || waited() > PATIENCE_NANOSECONDS => end_run(),
                Some(Step::Done) => {}
            }
        }
        if waited() >= timeout {
            return None;
        }
        let (alarm, pause) = (&client.fruitful_calls, [0, nap]);
        call!(SYS_futex, alarm.as_ptr(), libc::FUTEX_WAIT, alarm.load(Relaxed), pause.as_ptr());
    }
}

fn is_alone() -> bool {
    is_single_threaded() && client().root().is_none()
}

/// Those that nap between attempts look idle, so they are woken to make one more.
fn have_others_no_work() -> bool {
    let calls = &client().fruitful_calls;
    let before = calls.load(Relaxed);
    are_others_idle()
        && (call!(SYS_futex, calls.as_ptr(), libc::FUTEX_WAKE, c_int::MAX) == 0
            || (0..MOST_LOOKS).any(|_| are_others_idle()))
        && calls.load(Relaxed) == before
}

/// Twice, since one may wake another that has been looked at already.
fn are_others_idle() -> bool {
    call!(SYS_sched_yield);
    let (root, own) = (client().root().unwrap_or(call!(SYS_getpid) as c_int), call!(SYS_gettid));
    (0..2).all(|_| !has_thread(root, &|it| it.id != own as c_int && it.is_running()))
}

/// The server never meant to exit here, so its handlers for that do not run. In a child, the first
/// process goes on to its own end.
fn end_run() -> ! {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    caught_signals::report_hidden();
    if client().root().is_none_or(|root| root as isize == call!(SYS_getpid)) {
        leaks::check_if_affordable();
    }
    if !fuzzer::is_present() || fuzzer::shows_output() {
        // SAFETY: the C library's own stream.
        unsafe { libc::fflush(stdout) };
    }
    if server::worker() == Some(executor::SNAPSHOT) {
        server::end_snapshot_run(0);
    }
    die_if_failed();
    sys::exit(0)
}
