//! The fork server and its executors.
//!
//! The program is suspended once, as late as possible. The server lives on a stack of its own, and
//! forks workers that resume the program. A worker serves one run, or many if it can restore itself
//! (snapshot) or the program loops (persistent); then it talks to the fuzzer directly.

mod afl;
mod connection;
mod context;
mod custom_mutator;
mod edge_map;
mod harness;
mod orphans;
mod peer;
mod replay;
mod snapshot;

pub use edge_map::adopt;

use crate::heap::{POOL, recycled, space};
use crate::options::OPTIONS;
use crate::startup::{self, variable};
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{modules, report};
use afl::Verdict;
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::{NO_SNAPSHOTS, executor};
use memrezz_rt_core::input;
use orphans::Orphans;
use peer::{AUDIT, Peer, Phase};
use snapshot::Snapshot;

const STACK_BYTES: usize = (256 << 10) + sys::PAGE * 3 / 4;
/// The kernel's `struct sigaction` for `SIG_DFL`.
const DEFAULT_ACTION: [usize; 4] = [0; 4];
const EARLY_VARIABLE: &CStr = c"__MEMREZZ_FORK_EARLY";
/// After this many escapes in a row, snapshots are tried only once in `1 << MOST_BACKOFF` runs.
const MOST_BACKOFF: u32 = 10;

static SERVER: Setting<*mut Server> = Setting::new(core::ptr::null_mut());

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
    /// A library has started threads, and needs its `atfork` handlers to survive without them.
    is_threaded: bool,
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

pub fn note_crash(key: u64) {
    if let Some(channel) = connection::channel() {
        channel.progress.crash_key.store(key, Relaxed);
    }
}

/// The heap size that `memrezz-fuzz` asks for, if it has started this process.
pub fn heap_gib() -> Option<u32> {
    is_wanted().then(connection::channel).flatten().map(|channel| channel.setup.heap_gib)
}

#[cold]
pub fn out_of_memory(shortage: u32) -> ! {
    if let Some(channel) = connection::channel() {
        channel.progress.out_of_memory.store(shortage, Relaxed);
    }
    sys::kill(call!(SYS_getpid) as c_int, libc::SIGKILL);
    sys::exit(1)
}

pub extern "C" fn before_constructors() {
    if OPTIONS.fork_early || variable(EARLY_VARIABLE).is_some() {
        start();
    }
}

pub fn before_main() {
    if !harness::starts_server_itself() {
        start();
    }
}

/// Under a fuzzer, returns once for each run. Otherwise it does nothing.
fn start() {
    if is_serving() || !is_wanted() {
        return;
    }
    let is_threaded = restart_early_if_threaded();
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
        is_threaded,
    };
    let address = (stack + STACK_BYTES) as *mut Server;
    SERVER.set(address);
    // SAFETY: the memory is fresh, and large enough for the server and for a stack below it.
    unsafe {
        address.write(server);
        context::suspend(&raw mut (*address).program, address as usize, serve);
    }
}

/// `fork` keeps one thread only. If start-up has made more, the program begins again, and is
/// suspended before its constructors. Returns whether there are more even then.
fn restart_early_if_threaded() -> bool {
    const LINKS_OF_ONE_THREAD: u64 = 3;
    let mut tasks: libc::stat = sys::zeroed();
    call!(SYS_stat, c"/proc/self/task".as_ptr(), &raw mut tasks);
    if tasks.st_nlink <= LINKS_OF_ONE_THREAD {
        return false;
    }
    if variable(EARLY_VARIABLE).is_none() {
        // SAFETY: the strings and the list are terminated.
        unsafe {
            libc::setenv(EARLY_VARIABLE.as_ptr(), c"1".as_ptr(), 1);
            libc::execv(c"/proc/self/exe".as_ptr(), *startup::ARGUMENTS);
        }
    }
    report::warn(format_args!("a library has started threads, which runs will lack"));
    true
}

extern "C" fn serve(_: usize) -> ! {
    let Some(server) = server() else { unreachable!("set before the program is suspended") };
    if server.executor == executor::SNAPSHOT && !server.is_threaded {
        server.take_snapshot();
    } else if server.executor == executor::FORK && !server.is_threaded {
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
        unsafe extern "C" {
            safe fn fork() -> c_int;
        }
        // `_Fork` runs no `atfork` handlers: to the program, a worker is still the first process.
        let id = if self.is_threaded { fork() } else { real!(_Fork as fn() -> c_int)() };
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
        } else {
            self.worker = worker;
            if let Some(snapshot) = &mut self.snapshot
                && !snapshot.arm()
            {
                self.peer.escape(NO_SNAPSHOTS);
            }
            self.peer.begin_first_run_of_worker();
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
            Phase::Pending | Phase::Escaped { .. } if was_timed_out => self.peer.answer(status),
            Phase::Escaped { reason: AUDIT, .. } => self.audit_in_fork(),
            Phase::Escaped { reason, runs } => self.redo_in_fork(reason, runs),
            Phase::Running if was_trapped => self.redo_in_fork(libc::SYS_rt_sigprocmask as u32, 0),
            Phase::Running if libc::WIFEXITED(status) => {
                self.after_exit(libc::WEXITSTATUS(status) as u8)
            }
            Phase::Running => self.peer.answer(status),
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
        self.peer.escape_if_audited(exit_code);
        let can_go_on = self.snapshot.as_mut().is_some_and(Snapshot::restore);
        self.peer.finish_run(exit_code);
        if !can_go_on {
            sys::exit(0);
        }
        self.peer.begin_next_run_of_worker();
        self.program.resume()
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
