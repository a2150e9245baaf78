//! The fork server and its executors.
//!
//! The program is suspended once, as late as possible. The server lives on a stack of its own, and
//! forks workers that resume the program. A worker serves one run, or many if it can restore itself
//! (snapshot) or the program loops (persistent); then it talks to the fuzzer directly.

mod afl;
mod binding;
mod connection;
mod context;
mod custom_mutator;
mod early;
mod edge_map;
mod exits;
mod harness;
mod orphans;
mod peer;
mod replay;
mod snapshot;

use crate::heap::{POOL, recycled, space};
use crate::startup::{Strings, variable};
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{modules, report};
use afl::Verdict;
use core::ffi::c_int;
use core::ops::ControlFlow;
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::{NO_SNAPSHOTS, executor, flags};
use memrezz_abi::module::Module;
use memrezz_rt_core::{created_files, evidence, input};
use orphans::Orphans;
use peer::{AUDIT, Peer, Phase};
use snapshot::Snapshot;

const STACK_BYTES: usize = (256 << 10) + sys::PAGE * 3 / 4;
/// The kernel's `struct sigaction` for `SIG_DFL`.
const DEFAULT_ACTION: [usize; 4] = [0; 4];
/// After this many escapes in a row, snapshots are tried only once in `1 << MOST_BACKOFF` runs.
const MOST_BACKOFF: u32 = 10;
/// For work that is not the input's: a search for leaks, or a looping worker's constructors.
const EXCUSED_NANOSECONDS: u64 = 1_000_000_000;

static SERVER: Setting<*mut Server> = Setting::new(core::ptr::null_mut());
/// Whether the program is through its start-up. A server that is suspended early comes before that.
static IS_READY: Setting<bool> = Setting::new(false);

/// Lies above the server's stack, in memory that no snapshot restores. After each `fork`, every
/// page that is written faults; so the small fields come first, on the page of the stack's top.
#[repr(C)]
struct Server {
    executor: u32,
    /// Where the program is suspended.
    program: context::Suspended,
    /// How this process gets to its next run, once it is a worker.
    worker: u32,
    escapes_in_a_row: u32,
    forks_before_next_snapshot: u32,
    /// What the program does about `SIGCHLD`, which in the server would hide a worker's status.
    child_action: [usize; 4],
    peer: Peer,
    snapshot: Option<Snapshot>,
}

fn server() -> Option<&'static mut Server> {
    // SAFETY: only the main thread uses the server, and only between runs or to end one.
    unsafe { SERVER.as_mut() }
}

/// Whether a fuzzer started this process.
pub fn is_wanted() -> bool {
    connection::is_offered()
}

pub fn is_serving() -> bool {
    !SERVER.is_null()
}

pub fn is_debugged() -> bool {
    variable(c"MEMREZZ_DEBUG").is_some()
}

pub fn is_under_afl() -> bool {
    is_wanted() && connection::channel().is_none()
}

/// For each instrumented module, as it loads.
pub fn adopt(module: &mut Module) {
    if let Some(evidence) = evidence::get().filter(|_| module.lacks_checks == 0) {
        evidence.has_checks.store(1, Relaxed);
    }
    edge_map::adopt(module);
}

/// Returns whether the run may search for leaks.
pub fn spend_leak_check() -> bool {
    connection::channel().filter(|_| is_serving()).is_none_or(|channel| {
        let Some(left) = channel.request.leak_checks.checked_sub(1) else { return false };
        channel.request.leak_checks = left;
        connection::restart_clock(EXCUSED_NANOSECONDS);
        true
    })
}

/// The heap size that `memrezz-fuzz` asks for, if it has started this process.
pub fn heap_gib() -> Option<u32> {
    is_wanted().then(connection::channel).flatten().map(|channel| channel.setup.heap_gib)
}

#[cold]
pub fn ask_for_larger_heap() -> ! {
    if let Some(channel) = connection::channel() {
        channel.progress.needs_larger_heap.store(1, Relaxed);
    }
    sys::kill(call!(SYS_getpid) as c_int, libc::SIGKILL);
    sys::exit(1)
}

/// The last step of the runtime's own start-up.
pub fn before_libraries(arguments: Strings, environment: Strings) {
    exits::watch();
    if !is_wanted() {
        return replay::take_standard_input();
    }
    evidence::provide();
    if !is_under_afl() {
        binding::bind_all();
        // What start-up allocates is no leak of a run's.
        report::depot::switch(false);
    }
    early::remember(arguments, environment);
    if early::FORESEEN.is_some() {
        suspend();
    }
}

pub extern "C" fn before_constructors() {
    if early::is_wanted_before_program() {
        suspend();
    }
}

pub fn before_main() {
    if !harness::starts_server_itself() {
        start();
    }
}

/// The end of start-up. Under a fuzzer, it returns once for each run.
fn start() {
    if *IS_READY {
        return;
    }
    IS_READY.set(true);
    created_files::start_tracking(is_wanted(), harness::can_persist());
    harness::limit_memory();
    if server().is_some_and(|server| server.worker == executor::PERSISTENT) {
        modules::index_globals();
        connection::restart_clock(0);
    } else if !is_wanted() && evidence::is_judged() {
        list_libraries();
        evidence::note_ready();
    }
    suspend();
}

fn list_libraries() {
    let Some(evidence) = evidence::get() else { return };
    report::unwind::for_each_module(|module| {
        evidence.libraries.extend(module.name.to_bytes_with_nul());
        ControlFlow::Continue(())
    });
}

fn suspend() {
    if is_serving() || !is_wanted() {
        return;
    }
    early::restart_if_threaded();
    let Some(peer) = Peer::greet() else { return };
    modules::index_globals();
    POOL.lock().seal();
    let Some(stack) = sys::reserve(STACK_BYTES + size_of::<Server>()) else {
        report::fatal(format_args!("the fork server is out of memory"));
    };
    let (executor, program) = (peer.executor(), context::Suspended::default());
    let server = Server {
        peer,
        executor,
        program,
        worker: executor::FORK,
        snapshot: None,
        escapes_in_a_row: 0,
        forks_before_next_snapshot: 0,
        child_action: DEFAULT_ACTION,
    };
    let address = (stack + STACK_BYTES) as *mut Server;
    SERVER.set(address);
    // SAFETY: the memory is fresh, and large enough for the server and for a stack below it.
    unsafe {
        address.write(server);
        context::suspend(&raw mut (*address).program, address as usize, serve);
    }
}

extern "C" fn serve(_: usize) -> ! {
    let Some(server) = server() else { unreachable!("set before the program is suspended") };
    if server.executor == executor::SNAPSHOT {
        server.take_snapshot();
    } else if server.executor == executor::FORK {
        recycled::start(space::unused(0));
    }
    let default = DEFAULT_ACTION;
    call!(
        SYS_rt_sigaction,
        libc::SIGCHLD,
        &raw const default,
        &raw mut server.child_action,
        size_of::<u64>()
    );
    // AFL++ needs a child of the server that is no worker.
    let orphans = server.peer.afl().is_none().then(Orphans::adopt);
    loop {
        server.peer.await_request();
        if let Some(afl) = server.peer.afl() {
            afl.prepare_for_worker();
        }
        let worker = server.choose_worker();
        if worker == executor::FORK {
            server.peer.begin_run();
        }
        let status = server.run_worker(worker);
        orphans.iter().for_each(Orphans::end_all);
        created_files::remove_all();
        server.after_worker(worker, status);
        recycled::stop_if_taken();
    }
}

impl Server {
    #[inline(never)]
    fn take_snapshot(&mut self) {
        let address = core::ptr::from_ref(self) as usize;
        let own_memory =
            address - STACK_BYTES..sys::round_up(address + size_of::<Self>(), sys::PAGE);
        self.snapshot = Snapshot::take(own_memory, self.peer.descriptors());
    }

    fn choose_worker(&mut self) -> u32 {
        if self.peer.request_flags() & flags::OWN_PROCESS != 0 {
            return executor::FORK;
        }
        if self.executor != executor::SNAPSHOT
            || self.snapshot.is_some() && self.forks_before_next_snapshot == 0
        {
            return self.executor;
        }
        self.forks_before_next_snapshot = self.forks_before_next_snapshot.saturating_sub(1);
        self.peer.count_escape(self.snapshot.is_none().then_some(NO_SNAPSHOTS));
        executor::FORK
    }

    /// Returns the worker's wait status.
    fn run_worker(&mut self, worker: u32) -> c_int {
        // `_Fork` runs no `atfork` handlers: to the program, a worker is still the first process.
        let id = real!(_Fork as fn() -> c_int)();
        let (mut status, mut usage) = (0, sys::zeroed::<libc::rusage>());
        match id {
            0 => self.become_worker(worker),
            ..0 => report::fatal(format_args!("the fork server cannot fork")),
            _ => self.peer.worker_started(id, worker == executor::FORK),
        }
        match self.peer.afl().and_then(|afl| afl.await_worker(id)) {
            Some(seen) => status = seen,
            None => _ = sys::retry(|| call!(SYS_wait4, id, &raw mut status, 0, &raw mut usage)),
        }
        self.peer.worker_ended(usage.ru_maxrss);
        status
    }

    fn become_worker(&mut self, worker: u32) -> ! {
        call!(SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        if self.child_action != DEFAULT_ACTION {
            call!(
                SYS_rt_sigaction,
                libc::SIGCHLD,
                &raw const self.child_action,
                0,
                size_of::<u64>()
            );
        }
        if worker == executor::FORK {
            POOL.lock().expect_cold_pages();
            edge_map::fault_in();
            self.peer.prepare_heap();
        } else {
            self.worker = worker;
            if let Some(snapshot) = &mut self.snapshot
                && !snapshot.arm()
            {
                self.peer.escape(NO_SNAPSHOTS);
            }
            self.peer.begin_first_run_of_worker();
            if worker == executor::PERSISTENT && !*IS_READY {
                connection::restart_clock(EXCUSED_NANOSECONDS);
            }
        }
        self.program.resume()
    }

    fn after_worker(&mut self, worker: u32, status: c_int) {
        let was_trapped = worker == executor::SNAPSHOT
            && libc::WIFSIGNALED(status)
            && libc::WTERMSIG(status) == libc::SIGSYS;
        let was_timed_out =
            status == libc::SIGKILL && self.peer.afl().is_some_and(|afl| afl.is_announced);
        match self.peer.phase() {
            Phase::Pending | Phase::Escaped { .. } if was_timed_out => {
                self.peer.answer_with_failure(status)
            }
            Phase::Running | Phase::Escaped { .. } if evidence::has_finding() => {
                self.peer.answer_with_failure(status)
            }
            Phase::Escaped { reason: AUDIT, .. } => self.audit_in_fork(),
            Phase::Escaped { reason, runs } => self.redo_in_fork(reason, runs),
            Phase::Running if was_trapped => self.redo_in_fork(libc::SYS_rt_sigprocmask as u32, 0),
            Phase::Running if libc::WIFEXITED(status) && !evidence::shows_failure() => {
                self.after_exit(libc::WEXITSTATUS(status) as u8)
            }
            Phase::Running => self.peer.answer_with_failure(status),
            Phase::Unanswered => self.peer.answer(0),
            Phase::Idle | Phase::Pending => {}
        }
    }

    fn after_exit(&mut self, exit_code: u8) {
        match self.peer.afl().map(|afl| afl.audit.after_forked_run(exit_code)) {
            Some(Verdict::ForkAgain) => return self.audit_in_fork(),
            Some(Verdict::GiveUpSnapshots) => {
                report::warn(format_args!("snapshot runs differ from forked ones; forking"));
                self.snapshot = None;
            }
            Some(Verdict::Finish) | None => {}
        }
        self.peer.finish_run(exit_code);
    }

    fn audit_in_fork(&mut self) {
        self.forks_before_next_snapshot = 1;
        self.peer.retry(AUDIT);
    }

    /// A target that keeps escaping would pay for two processes each run, so snapshots back off.
    fn redo_in_fork(&mut self, reason: u32, runs_before: u32) {
        const RUNS_THAT_REPAY_A_WORKER: u32 = 4;
        self.escapes_in_a_row = if runs_before < RUNS_THAT_REPAY_A_WORKER {
            (self.escapes_in_a_row + 1).min(MOST_BACKOFF)
        } else {
            1
        };
        self.forks_before_next_snapshot = 1 << (self.escapes_in_a_row - 1);
        if reason == NO_SNAPSHOTS {
            self.snapshot = None;
        }
        self.peer.retry(reason);
    }

    /// In a snapshot worker, on the server's stack.
    fn restore_and_run_again(&mut self, exit_code: u8) -> ! {
        die_if_failed();
        self.peer.escape_if_audited(exit_code);
        created_files::remove_all();
        let can_go_on = self.snapshot.as_mut().is_some_and(Snapshot::restore);
        self.peer.finish_run(exit_code);
        if !can_go_on {
            sys::exit(0);
        }
        self.peer.begin_next_run_of_worker();
        self.program.resume()
    }
}

/// For a worker that has come to the end of a run, though a child of it may have met an error.
#[inline]
fn die_if_failed() {
    if evidence::shows_failure() {
        memrezz_rt_core::report::raise(libc::SIGABRT);
    }
}

/// The first exit handler runs last, when only the streams are left to flush. Ending a snapshot
/// run there spares the trap of the `exit` call itself.
pub fn end_snapshot_runs_at_exit() {
    extern "C" fn at_exit(status: c_int, _: usize) {
        unsafe extern "C" {
            safe fn fcloseall() -> c_int;
        }
        if server().is_some_and(|server| server.worker == executor::SNAPSHOT) {
            fcloseall();
            end_snapshot_run(status as u8);
        }
    }
    sys::on_exit(at_exit, 0);
}

/// Ends a snapshot worker's run, from anywhere in the program.
fn end_snapshot_run(exit_code: u8) -> ! {
    extern "C" fn on_server_stack(exit_code: usize) -> ! {
        server()
            .map_or_else(|| sys::exit(1), |server| server.restore_and_run_again(exit_code as u8))
    }
    // SAFETY: a worker has no other use for the server's stack.
    unsafe { context::switch(exit_code.into(), *SERVER as usize, on_server_stack) }
}
