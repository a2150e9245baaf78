//! The fork server and its executors.
//!
//! The program is suspended once, as late as possible. The server lives on a stack of its own, and
//! forks workers that resume the program. A worker serves one run, or many if it can restore itself
//! (snapshot) or the program loops (persistent); then it talks to the fuzzer directly.

mod afl;
mod binding;
mod context;
mod early;
pub mod late;
mod orphans;
mod runs;
mod snapshot;

use crate::heap::{POOL, recycled};
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, MASK_BYTES, call};
use crate::{deep, edge_map, fuzzer, loader, log, modules, output, program, report};
use afl::Verdict;
use core::ffi::c_int;
use memrezz_abi::channel::{NO_SNAPSHOTS, executor, flags};
use memrezz_rt_core::connection::Phase;
use memrezz_rt_core::heap::space;
use memrezz_rt_core::report::die_if_failed;
use memrezz_rt_core::{created_files, evidence};
use orphans::Orphans;
use runs::{AUDIT, Runs};
use snapshot::{Outcome, Snapshot};

const STACK_BYTES: usize = (256 << 10) + sys::PAGE * 3 / 4;
/// The kernel's `struct sigaction` for `SIG_DFL`.
const DEFAULT_ACTION: [usize; 4] = [0; 4];
/// After this many escapes in a row, snapshots are tried only once in `1 << MOST_BACKOFF` runs.
const MOST_BACKOFF: u32 = 10;

static SERVER: Setting<*mut Server> = Setting::new(core::ptr::null_mut());
/// Whether the program is through its start-up. A server that is suspended early comes before that.
static IS_READY: Setting<bool> = Setting::new(false);
/// What start-up has left allocated.
pub static START_UP_BYTES: Setting<usize> = Setting::new(0);

/// Lies above the server's stack, in memory that no snapshot restores. After each `fork`, every
/// page that is written faults; so the small fields come first, on the page of the stack's top.
#[repr(C)]
struct Server {
    /// Where the program is suspended.
    program: context::Suspended,
    /// How this process gets to its next run, once it is a worker.
    worker: u32,
    escapes_in_a_row: u32,
    forks_before_next_snapshot: u32,
    /// What the program does about `SIGCHLD`, which in the server would hide a worker's status.
    child_action: [usize; 4],
    runs: Runs,
    snapshot: Option<Snapshot>,
}

fn server() -> Option<&'static mut Server> {
    // SAFETY: only the main thread uses the server, and only between runs or to end one.
    unsafe { SERVER.as_mut() }
}

#[inline]
pub fn runs() -> Option<&'static mut Runs> {
    server().map(|server| &mut server.runs)
}

/// The executor by which this process gets to its next run, if it serves a fuzzer.
#[inline]
pub fn worker() -> Option<u32> {
    server().map(|server| server.worker)
}

/// Whether this is a snapshot run, in which `descriptor` leads to `/dev/null`.
#[inline]
pub fn discards_output_to(descriptor: c_int) -> bool {
    server().and_then(|it| it.snapshot.as_ref()).is_some_and(|it| it.discards_output_to(descriptor))
}

/// For the runtime's own look at a file that a snapshot run may have in memory.
pub fn make_files_real() {
    if let Some(Server { snapshot: Some(snapshot), runs, .. }) = server()
        && !snapshot.make_files_real(&mut runs.connection)
    {
        runs.escape(libc::SYS_open as u32);
    }
}

/// Under a fuzzer, the last step of the runtime's own start-up.
pub fn before_libraries() {
    fuzzer::provide_evidence();
    if !fuzzer::is_afl() {
        binding::bind_all();
        // What start-up allocates is no leak of a run's.
        report::depot::switch(false);
    }
    early::recall_first_start();
    if program::FIRST_START.is_some() {
        suspend();
    }
}

pub extern "C" fn before_constructors() {
    deep::index_globals();
    if early::is_wanted_before_program() {
        suspend();
    }
}

/// The end of start-up. Under a fuzzer, it returns once for each run. Later calls return false.
pub fn start() -> bool {
    if *IS_READY {
        return false;
    }
    IS_READY.set(true);
    created_files::start_tracking(program::can_persist());
    POOL.lock().limit_growth(OPTIONS.memory_limit());
    START_UP_BYTES.set(POOL.lock().live_bytes());
    if worker() == Some(executor::PERSISTENT) {
        modules::index_globals();
        fuzzer::restart_clock(0);
    } else if !fuzzer::is_present()
        && let Some(evidence) = evidence::get().filter(|_| evidence::is_judged())
    {
        loader::for_each(|file| evidence.libraries.extend(file.path.to_bytes_with_nul()));
        evidence::note_ready();
    }
    deep::start_alone();
    if fuzzer::starts_late() {
        late::watch(suspend)
    } else {
        suspend()
    }
    true
}

fn suspend() {
    if fuzzer::is_served() || !fuzzer::is_present() {
        return;
    }
    early::restart_if_threaded();
    if fuzzer::keeps_output() && !fuzzer::starts_late() {
        // Or each worker would print it again.
        flush_output();
    }
    let Some(runs) = Runs::greet(*IS_READY) else { return };
    modules::index_globals();
    log::index_constants();
    deep::prepare_for_runs();
    if fuzzer::starts_late() {
        POOL.lock().end_late_start_up()
    } else {
        POOL.lock().end_start_up()
    }
    let Some(stack) = sys::reserve(STACK_BYTES + size_of::<Server>()) else {
        output::fatal(format_args!("the fork server is out of memory"));
    };
    let server = Server {
        runs,
        program: context::Suspended::default(),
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
    // Probes go on into the program, so this is done on its stack.
    self::runs().into_iter().for_each(Runs::begin_deep_checks);
}

pub fn flush_output() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(core::ptr::null_mut()) };
}

extern "C" fn serve(_: usize) -> ! {
    let Some(server) = server() else { unreachable!("set before the program is suspended") };
    match server.runs.connection.executor {
        executor::SNAPSHOT => server.take_snapshot(),
        executor::FORK => recycled::start(space::unused(0)),
        _ => {}
    }
    let (default, programs) = (DEFAULT_ACTION, &raw mut server.child_action);
    call!(SYS_rt_sigaction, libc::SIGCHLD, &raw const default, programs, MASK_BYTES);
    // AFL++ needs a child of the server that is no worker.
    let orphans = server.runs.afl().is_none().then(Orphans::adopt);
    loop {
        server.runs.await_request();
        if let Some(afl) = server.runs.afl() {
            afl.prepare_for_worker();
        }
        if server.runs.afl().is_some() && server.fails_deep_checks() {
            continue;
        }
        let worker = server.choose_worker();
        if worker == executor::FORK {
            server.runs.begin();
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
        self.snapshot = Snapshot::take(own_memory, self.runs.connection.file.as_ref(), on_call);
    }

    fn choose_worker(&mut self) -> u32 {
        if self.runs.flags() & flags::OWN_PROCESS != 0 {
            return executor::FORK;
        }
        if self.runs.connection.executor != executor::SNAPSHOT
            || self.snapshot.is_some() && self.forks_before_next_snapshot == 0
        {
            return self.runs.connection.executor;
        }
        self.forks_before_next_snapshot = self.forks_before_next_snapshot.saturating_sub(1);
        fuzzer::count_escape(self.snapshot.is_none().then_some(NO_SNAPSHOTS));
        executor::FORK
    }

    /// Returns the worker's wait status.
    fn run_worker(&mut self, worker: u32) -> c_int {
        let id = self.start_worker(worker);
        self.runs.await_worker(id, worker == executor::FORK)
    }

    fn start_worker(&mut self, worker: u32) -> c_int {
        // `_Fork` runs no `atfork` handlers: to the program, a worker is still the first process.
        // A bare call leaves it the server's thread id too, in whose name a late start may hold locks.
        let keeps_id = worker == executor::SNAPSHOT && fuzzer::starts_late();
        match if keeps_id { call!(SYS_fork) as c_int } else { real!(_Fork as fn() -> c_int)() } {
            0 => self.become_worker(worker),
            ..0 => output::fatal(format_args!("the fork server cannot fork")),
            id => id,
        }
    }

    /// Under AFL++, deep checks are made before it hears that the run has begun, so that they do
    /// not count as a hang. Unless they fail, an ordinary run follows.
    fn fails_deep_checks(&mut self) -> bool {
        if self.runs.flags() & flags::DEEP == 0 {
            return false;
        }
        self.runs.begin();
        let id = self.start_worker(executor::FORK);
        let has_failed = afl::deep::fails(id);
        created_files::remove_all();
        recycled::stop_if_taken();
        self.runs.after_deep_checks(id, has_failed);
        has_failed
    }

    fn become_worker(&mut self, worker: u32) -> ! {
        call!(SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        if self.child_action != DEFAULT_ACTION {
            call!(SYS_rt_sigaction, libc::SIGCHLD, &raw const self.child_action, 0, MASK_BYTES);
        }
        if worker == executor::FORK {
            POOL.lock().expect_cold_pages();
            edge_map::fault_in();
            self.runs.prepare_heap();
        } else {
            self.worker = worker;
            if let Some(snapshot) = &mut self.snapshot
                && !snapshot.arm(&mut self.runs.connection, on_trap)
            {
                self.runs.escape(NO_SNAPSHOTS);
            }
            self.runs.begin_in_worker();
            if worker == executor::PERSISTENT && !*IS_READY {
                fuzzer::restart_clock(fuzzer::EXCUSED_NANOSECONDS);
            }
        }
        self.program.resume()
    }

    fn after_worker(&mut self, worker: u32, status: c_int) {
        let was_trapped = worker == executor::SNAPSHOT
            && libc::WIFSIGNALED(status)
            && libc::WTERMSIG(status) == libc::SIGSYS;
        let was_timed_out =
            status == libc::SIGKILL && self.runs.afl().is_some_and(|afl| afl.is_announced);
        match self.runs.connection.shared().phase {
            Phase::Pending | Phase::Escaped { .. } if was_timed_out => {
                self.runs.answer_with_failure(status)
            }
            Phase::Running | Phase::Escaped { .. } if evidence::has_finding() => {
                self.runs.answer_with_failure(status)
            }
            Phase::Escaped { reason: AUDIT, .. } => self.audit_in_fork(),
            Phase::Escaped { reason, runs } => self.redo_in_fork(reason, runs),
            Phase::Running if was_trapped => self.redo_in_fork(libc::SYS_rt_sigprocmask as u32, 0),
            Phase::Running if libc::WIFEXITED(status) && !evidence::shows_failure() => {
                self.after_exit(libc::WEXITSTATUS(status) as u8)
            }
            Phase::Running => self.runs.answer_with_failure(status),
            Phase::Unanswered => self.runs.answer(0),
            Phase::Idle | Phase::Pending => {}
        }
    }

    fn after_exit(&mut self, exit_code: u8) {
        match self.runs.afl().map(|afl| afl.audit.after_forked_run(exit_code)) {
            Some(Verdict::ForkAgain) => return self.audit_in_fork(),
            Some(Verdict::GiveUpSnapshots) => {
                output::warn(format_args!("snapshot runs differ from forked ones; forking"));
                self.snapshot = None;
            }
            Some(Verdict::Finish) | None => {}
        }
        self.runs.finish(exit_code);
    }

    fn audit_in_fork(&mut self) {
        self.forks_before_next_snapshot = 1;
        self.runs.retry(AUDIT);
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
        self.runs.retry(reason);
    }

    /// In a snapshot worker, on the server's stack.
    fn restore_and_run_again(&mut self, exit_code: u8) -> ! {
        die_if_failed();
        self.runs.escape_if_audited(exit_code);
        created_files::remove_all();
        let can_go_on = self.snapshot.as_mut().is_some_and(Snapshot::restore);
        self.runs.is_leaving = !can_go_on;
        self.runs.finish(exit_code);
        if !can_go_on {
            sys::exit(0);
        }
        self.runs.begin_next_in_worker();
        self.program.resume()
    }
}

/// The seccomp filter has stopped a snapshot worker's system call.
extern "C" fn on_trap(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    if let Some(Server { snapshot: Some(snapshot), .. }) = server() {
        snapshot.detours.take(context);
    }
}

fn on_call(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let Some(Server { snapshot: Some(snapshot), runs, .. }) = server() else {
        unreachable!("only a snapshot worker has detours")
    };
    match snapshot.perform(number, arguments, &mut runs.connection) {
        Outcome::Done(result) => result,
        Outcome::ChangedFiles(result) => {
            runs.connection.input_file_is_stale = true;
            result
        }
        Outcome::Exit(code) => end_snapshot_run(code),
        Outcome::CannotUndo => runs.escape(number as u32),
    }
}

/// The first exit handler runs last, when only the streams are left to flush. Ending a snapshot
/// run there spares the trap of the `exit` call itself.
pub fn end_snapshot_runs_at_exit() {
    extern "C" fn at_exit(status: c_int, _: usize) {
        unsafe extern "C" {
            safe fn fcloseall() -> c_int;
        }
        if worker() == Some(executor::SNAPSHOT) {
            fcloseall();
            end_snapshot_run(status as u8);
        }
    }
    sys::on_exit(at_exit, 0);
}

/// Ends a snapshot worker's run, from anywhere in the program.
pub fn end_snapshot_run(exit_code: u8) -> ! {
    extern "C" fn on_server_stack(exit_code: usize) -> ! {
        server()
            .map_or_else(|| sys::exit(1), |server| server.restore_and_run_again(exit_code as u8))
    }
    // SAFETY: a worker has no other use for the server's stack.
    unsafe { context::switch(exit_code.into(), *SERVER as usize, on_server_stack) }
}
