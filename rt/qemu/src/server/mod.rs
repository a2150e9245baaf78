//! The fork server. It speaks [`memrezz_abi::channel`], as the runtime does.
//!
//! The guest is suspended within a system call, and the plugin forks QEMU itself. A worker serves one
//! run, or many if it can be restored; then it talks to the fuzzer directly. Between workers the
//! server has the guest translate what they needed, so that no later worker must.

mod clock;
mod files;
mod runs;
mod snapshot;
mod translations;

use crate::settings::SETTINGS;
use crate::{heap, thread};
use memrezz_abi::channel::{NO_SNAPSHOTS, executor, flags};
use memrezz_abi::emulation::{Depth, Order, Start};
use memrezz_rt_core::options::OPTIONS;
use memrezz_rt_core::output::fatal;
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::{self, call};
use memrezz_rt_core::{created_files, fuzzer, report};
use runs::{Runs, request_flags};
use snapshot::Snapshot;
use std::ffi::c_int;
use std::time::Duration;
use syscalls::x86_64::Sysno;
use translations::Task;

pub use translations::note as note_translation;

/// The reason for an escape by a call that has no number on x86-64.
const UNKNOWN_CALL: u32 = NO_SNAPSHOTS - 1;
/// A worker's first run also faults its pages in, and links QEMU's blocks again.
const WARMING_UP: Duration = Duration::from_millis(50);

static SERVER: Setting<*mut Server> = Setting::new(std::ptr::null_mut());
static IS_AT_MAIN: Setting<bool> = Setting::new(false);

struct Server {
    runs: Runs,
    /// Whether the guest library waits for orders.
    has_guest: bool,
    heap: Option<heap::Checkpoint>,
    /// The guest's list of its mappings, until the snapshot has been taken.
    maps: Option<c_int>,
    program_break: usize,
    snapshot: Option<Snapshot>,
    is_worker: bool,
    /// What the guest must do before the next run.
    tasks: Vec<Task>,
    /// The exit status of a run after which this worker is to be restored.
    ended: Option<u8>,
}

fn server() -> Option<&'static mut Server> {
    // SAFETY: a worker that starts a thread has given up its snapshot, and only reads from then on.
    unsafe { SERVER.as_mut() }
}

/// The snapshot, in a worker whose run can still be undone.
fn armed_snapshot() -> Option<&'static mut Snapshot> {
    server().filter(|server| server.is_worker && server.ended.is_none())?.snapshot.as_mut()
}

pub fn suspends(is_at_main: bool) -> bool {
    let waits_for_main = SETTINGS.start == Start::Main && !OPTIONS.fork_early;
    if !fuzzer::is_present() || is_at_main != waits_for_main {
        return false;
    }
    if thread::have_been_started() {
        fatal(format_args!(
            "a library starts threads before main, which runs would lack; set MEMREZZ_OPTIONS=fork_early=1"
        ));
    }
    IS_AT_MAIN.set(is_at_main);
    true
}

/// `maps` is `None` for a program without the guest library.
pub fn greet(maps: Option<c_int>, program_break: usize) {
    let aside = maps.and_then(memrezz_rt_core::input::set_aside);
    maps.into_iter().for_each(sys::close);
    translations::share();
    created_files::start_tracking(false);
    SERVER.set(Box::leak(Box::new(Server {
        runs: Runs::greet(),
        has_guest: maps.is_some(),
        heap: (SETTINGS.depth == Depth::Checks).then(heap::Checkpoint::take),
        maps: aside,
        program_break,
        snapshot: None,
        is_worker: false,
        tasks: Vec::new(),
        ended: None,
    })));
}

pub fn next_order() -> Task {
    let Some(server) = server() else { unreachable!("the guest greets first") };
    if let Some(maps) = server.maps.take() {
        if server.runs.connection.executor == executor::SNAPSHOT && *IS_AT_MAIN {
            server.snapshot = Snapshot::take(maps, server.program_break, server.heap.as_ref());
        }
        sys::close(maps);
    }
    if server.is_worker { server.go_on_working() } else { server.serve() }
}

/// Returns whether the guest is to go back to where it was suspended.
pub fn end_run(exit_code: u8) -> bool {
    let Some(snapshot) = armed_snapshot() else { return false };
    let tasks = snapshot.tasks();
    server().map(|server| (server.tasks, server.ended) = (tasks, Some(exit_code))).is_some()
}

pub fn before_system_call(call: Option<Sysno>, arguments: [usize; 4]) {
    call.inspect(|&call| files::before(call, arguments));
    let Some(server) = server() else {
        if SETTINGS.start == Start::SystemCall && fuzzer::is_present() && !is_start_up(call) {
            greet(None, 0);
            next_order();
        }
        return;
    };
    if armed_snapshot().is_some_and(|snapshot| !snapshot.can_undo(call, arguments)) {
        server.snapshot = None;
        fuzzer::count_escape(Some(call.map_or(UNKNOWN_CALL, |call| call.id() as u32)));
    }
}

pub fn after_system_call(call: Sysno, arguments: [usize; 4], result: usize) {
    files::after();
    if let Some(snapshot) = armed_snapshot() {
        snapshot.note_result(call, arguments, result);
    }
}

/// What a static C library does before `main`, and which cannot depend on the input.
fn is_start_up(call: Option<Sysno>) -> bool {
    use Sysno::*;
    matches!(call, Some(brk | mprotect | arch_prctl | set_tid_address | set_robust_list | rseq))
        || matches!(call, Some(prlimit64 | uname | readlink | readlinkat | getrandom))
}

impl Server {
    /// Returns in a new worker, or with an order for the guest to carry out first.
    fn serve(&mut self) -> Task {
        loop {
            if self.has_guest
                && let Some(task) = translations::next_task()
            {
                return task;
            }
            if self.runs.connection.await_request().is_some() {
                translations::renew_budget();
            }
            if self.snapshot.is_none() && self.runs.connection.executor == executor::SNAPSHOT {
                fuzzer::count_escape(Some(NO_SNAPSHOTS));
            }
            self.runs.begin();
            // The C library's `fork` would have QEMU start its helper thread again in each worker.
            match call!(SYS_fork) {
                0 => return self.become_worker(),
                ..0 => fatal(format_args!("the fork server cannot fork")),
                worker => self.runs.await_worker(worker as c_int),
            }
        }
    }

    fn become_worker(&mut self) -> Task {
        call!(SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        self.is_worker = true;
        translations::start_listing();
        if self.snapshot.is_some() {
            clock::excuse(WARMING_UP);
        }
        if self.snapshot.as_mut().is_some_and(|snapshot| !snapshot.arm()) {
            self.snapshot = None;
            fuzzer::count_escape(Some(NO_SNAPSHOTS));
        }
        (Order::Run, [0; 2])
    }

    fn go_on_working(&mut self) -> Task {
        if let Some(task) = self.tasks.pop() {
            return task;
        }
        report::die_if_failed();
        created_files::remove_all();
        let can_go_on = self.snapshot.as_mut().is_some_and(Snapshot::restore);
        self.heap.iter().for_each(heap::Checkpoint::restore);
        self.runs.finish(self.ended.take().unwrap_or(0));
        let wants_new_worker = || request_flags() & (flags::NEW_WORKER | flags::OWN_PROCESS) != 0;
        if !can_go_on || self.runs.connection.await_request().is_some() && wants_new_worker() {
            sys::exit(0);
        }
        self.runs.begin();
        (Order::Run, [0; 2])
    }
}
