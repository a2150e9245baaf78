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

/// A server that asks this often, and takes and sends nothing, is waiting all the same.
const MOST_FUTILE_CALLS: u32 = 64;
const SLEEPS_PER_WAIT: u32 = 4;
const NAP_NANOSECONDS: u64 = 20_000;
/// For a wait that is not the watcher's, or not for the client.
const LONG_NAP_NANOSECONDS: u64 = 500_000;
const MOST_LOOKS: usize = 100;
/// A thread that still holds the connection may only be asleep.
const PATIENCE_NANOSECONDS: u64 = 20_000_000;

/// In nanoseconds.
pub const FOR_EVER: u64 = u64::MAX;

/// Calls `attempt`, which does not block, until it has a result. `None` means that the time is up.
pub fn wait<T>(timeout: u64, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let (client, mut began) = (client(), None);
    client.begin();
    let is_futile = || client.futile_calls.fetch_add(1, Relaxed) >= MOST_FUTILE_CALLS;
    let mut attempt = || attempt().inspect(|_| _ = client.fruitful_calls.fetch_add(1, Relaxed));
    loop {
        if let Some(result) = attempt() {
            // It may have a descriptor that is always ready, and so never wait.
            if is_futile() && matches!(step_if_idle(|| false), Some(Step::Done)) {
                end_run();
            }
            return Some(result);
        }
        if timeout == 0 && !is_futile() {
            return None;
        }
        let mut waited = || {
            let now = sys::monotonic_nanoseconds();
            now - *began.get_or_insert(now)
        };
        // The last of the others may have left work for this thread.
        let mut result = None;
        let step = step_if_idle(|| {
            result = (!is_alone()).then(&mut attempt).flatten();
            result.is_some()
        });
        match step {
            None if result.is_some() => return result,
            Some(Step::Taken) => continue,
            Some(Step::Done) if !client.is_connected() => end_run(),
            // It may read on when its timer is due.
            Some(Step::Done) if timeout != FOR_EVER && client.has_unread() && !is_futile() => {
                return None;
            }
            Some(Step::Done) if is_alone() || waited() > PATIENCE_NANOSECONDS => end_run(),
            _ if waited() >= timeout => return None,
            _ => {}
        }
        let nap = if step.is_none() && !client.has_watcher.load(Relaxed) {
            NAP_NANOSECONDS
        } else {
            LONG_NAP_NANOSECONDS
        };
        let (alarm, pause) = (&client.fruitful_calls, [0, nap]);
        call!(SYS_futex, alarm.as_ptr(), libc::FUTEX_WAIT, alarm.load(Relaxed), pause.as_ptr());
    }
}

/// A server that has found nothing and then sleeps is waiting. Returns whether to skip the sleep.
pub fn is_sleep_a_wait() -> bool {
    let calls = &client().futile_calls;
    let is_wait = is_alone() && calls.load(Relaxed) > 0 && client().begin();
    calls.fetch_add(if is_wait { MOST_FUTILE_CALLS / SLEEPS_PER_WAIT } else { 0 }, Relaxed);
    is_wait
}

/// `None` if the server has no door yet, another thread is deciding, or there is work.
fn step_if_idle(has_work: impl FnOnce() -> bool) -> Option<Step> {
    let client = client();
    (client.begin() && !client.has_watcher.swap(true, Acquire)).then_some(())?;
    let step = ((is_alone() || have_others_no_work()) && !has_work()).then(|| client.step());
    client.has_watcher.store(false, Release);
    if matches!(step, Some(Step::Taken)) {
        client.note_progress();
    }
    step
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
