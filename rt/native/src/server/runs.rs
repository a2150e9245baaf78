//! What the runtime adds to the [`Connection`]: its greeting, AFL++'s side, and each run's heap.

use super::afl::Afl;
use super::orphans::Orphans;
use crate::frames::entered;
use crate::fuzzer::channel;
use crate::heap::POOL;
use crate::metadata::{self, SANITIZER, baselines::marks};
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{deep, edge_map, files, fuzzer, leaks, modules, program, report};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::*;
use memrezz_rt_core::connection::{Connection, Phase};
use memrezz_rt_core::evidence;

/// How often a persistent worker counts the processes that its runs have left.
const RUNS_BETWEEN_COUNTS: u32 = 1024;
/// The reason for an escape whose run is to be compared with a forked one.
pub const AUDIT: u32 = NO_SNAPSHOTS - 1;

pub struct Runs {
    pub connection: Connection,
    /// Null under `memrezz-fuzz`.
    afl: *mut Afl,
    pipes: [(u64, u64); 2],
    /// Whether this worker has made deep checks.
    is_deep: bool,
    /// Such a worker leaves the answer to the server, which must be done with it before another
    /// server has a request.
    pub is_leaving: bool,
}

/// Fills in the greeting, from the modules that have been loaded.
pub fn describe(hello: &mut Hello) {
    (hello.sanitizer, hello.feedback) = (*SANITIZER as u32, modules::feedback() as u32);
    hello.edges = edge_map::counters().len() as u32;
    hello.identity = modules::identity();
    hello.checks_leaks = leaks::is_wanted().into();
    hello.checks_deeply = metadata::is_sanitized().into();
    hello.can_persist = program::can_persist().into();
    hello.can_mutate = (program::is_harness() && program::mutator().is_some()).into();
    hello.can_cross_over = (program::is_harness() && program::cross_over().is_some()).into();
    modules::for_each_dictionary(|words| hello.dictionary.extend(words));
}

impl Runs {
    /// `None` if nobody listens, as under an AFL++ tool that only wants the edges of one run.
    pub fn greet(is_ready: bool) -> Option<Self> {
        if channel().is_none() {
            return Afl::greet().map(|(afl, connection)| Self {
                connection,
                afl,
                pipes: pipes(),
                is_deep: false,
                is_leaving: false,
            });
        }
        let connection =
            Connection::greet(!program::takes_input_from_memory() && !OPTIONS.socket, |channel| {
                if program::FIRST_START.is_none() && !fuzzer::starts_late() {
                    describe(&mut channel.hello);
                    channel.hello.can_start_late = (is_ready && !program::marks_its_runs()).into();
                }
            });
        marks::count_accesses_at(&connection.shared().metadata_accesses);
        Some(Self {
            connection,
            afl: core::ptr::null_mut(),
            pipes: pipes(),
            is_deep: false,
            is_leaving: false,
        })
    }

    pub fn afl(&self) -> Option<&'static mut Afl> {
        // SAFETY: the server uses it only while it has no worker, but for the proxy, which only the
        // server changes.
        unsafe { self.afl.as_mut() }
    }

    /// Under `memrezz-fuzz`, whether nothing undoes what a run does to its process.
    fn persists(&self) -> bool {
        self.afl.is_null() && self.connection.executor == executor::PERSISTENT
    }

    /// Returns whether the request is a new one.
    pub fn await_request(&mut self) -> bool {
        let Some(request) = self.connection.await_request() else { return false };
        if let Some(afl) = self.afl() {
            afl.take_request(request);
        }
        true
    }

    /// Returns the worker's wait status.
    pub fn await_worker(&mut self, id: c_int, is_for_one_run: bool) -> c_int {
        self.connection.input_file_is_stale = true;
        if is_for_one_run && let Some(afl) = self.afl() {
            afl.announce(|| id);
        }
        let seen_with_proxy = self.afl().and_then(|afl| afl.proxy.await_worker(id));
        seen_with_proxy.unwrap_or_else(|| self.connection.await_worker(id))
    }

    /// In a worker that serves many runs.
    pub fn begin_in_worker(&mut self) {
        if let Some(afl) = self.afl() {
            afl.announce(|| call!(SYS_getpid) as c_int);
        }
        self.begin();
        self.prepare_heap();
    }

    /// In the worker, for the request at hand.
    pub fn prepare_heap(&self) {
        let Some(Channel { request, .. }) = channel() else { return };
        static IS_LONG: Setting<bool> = Setting::new(false);
        if *IS_LONG != (request.flags & flags::LONG_QUARANTINE != 0) {
            IS_LONG.set(!*IS_LONG);
            POOL.lock().set_quarantine_megabytes(OPTIONS.quarantine_megabytes(!*IS_LONG));
        }
        // An object from a run that no search follows must not be blamed on a later one.
        if leaks::is_wanted() {
            report::depot::switch(request.leak_checks > 0);
        }
    }

    pub fn begin_next_in_worker(&mut self) {
        self.connection.runs_of_worker += 1;
        let is_count_due = self.connection.runs_of_worker.is_multiple_of(RUNS_BETWEEN_COUNTS);
        if self.await_request() && self.needs_new_worker()
            || is_count_due && self.persists() && Orphans::are_many()
        {
            sys::exit(0);
        }
        self.begin_in_worker();
        if self.connection.executor == executor::PERSISTENT {
            self.begin_deep_checks();
        }
    }

    /// Deep checks leave their traces in a process, and compared runs must start from one state.
    fn needs_new_worker(&self) -> bool {
        self.flags() & (flags::NEW_WORKER | flags::OWN_PROCESS | flags::DEEP) != 0 || self.is_deep
    }

    /// In a worker, on the program's stack.
    #[inline]
    pub fn begin_deep_checks(&mut self) {
        let flags = self.flags();
        if flags & flags::DEEP != 0 {
            self.is_deep = true;
            let nth = channel()
                .map_or(0, |it| it.progress.current.load(Relaxed).wrapping_sub(it.request.first));
            deep::begin_run(flags::checks(flags), flags::role(flags), nth as usize, &|| {
                self.deliver_again()
            });
        }
    }

    fn deliver_again(&self) {
        self.connection.deliver_again();
        if self.afl().is_some() {
            call!(SYS_lseek, libc::STDIN_FILENO, 0, libc::SEEK_SET);
        }
    }

    /// Under AFL++, in the server. `worker` has ended.
    pub fn after_deep_checks(&mut self, worker: c_int, has_failed: bool) {
        let Some(afl) = self.afl() else { return };
        afl.is_checked_deeply = true;
        if has_failed {
            afl.announce(|| worker);
            return self.answer_with_failure(0);
        }
        evidence::get().into_iter().for_each(|evidence| evidence.clear_finding());
        self.retry(0);
    }

    /// Those of the request at hand.
    pub fn flags(&self) -> u32 {
        match channel() {
            Some(channel) => channel.request.flags,
            None => self.afl().map_or(0, |afl| afl.flags()),
        }
    }

    /// The current run's input, unless AFL++ has put it in a file.
    pub fn input(&self) -> Option<&'static [u8]> {
        self.connection.input().or_else(|| self.afl()?.input())
    }

    /// Keeps the current run's input out of the corpus.
    pub fn reject_input(&mut self) {
        if let Some((slot, _)) = self.connection.slot() {
            slot.rejected = 1;
        } else if let Some(afl) = self.afl() {
            afl.is_rejected = true;
        }
    }

    pub fn begin(&mut self) {
        self.connection.begin_run(self.flags());
        entered::begin_run();
        super::late::begin_run();
    }

    pub fn finish(&mut self, exit_code: u8) {
        if let Some(afl) = self.afl() {
            afl.finish_run(self.connection.finish_log());
            self.answer(c_int::from(exit_code) << 8);
        } else if self.connection.finish_run(exit_code) {
            self.answer(0);
        }
    }

    pub fn answer(&self, status: c_int) {
        // The program may have put files of its own under the pipes' numbers.
        if self.persists() && pipes() != self.pipes || self.is_leaving && self.afl.is_null() {
            self.connection.leave(Phase::Unanswered);
        }
        self.connection.answer(status);
    }

    /// `status` is the worker's, which may have exited as if all were well.
    pub fn answer_with_failure(&mut self, status: c_int) {
        // AFL++ goes by the status alone.
        let Some(evidence) = self.afl().and(evidence::get()) else {
            return self.answer(status | FAILED);
        };
        evidence.clear_finding();
        self.answer(if libc::WIFSIGNALED(status) { status } else { libc::SIGABRT });
    }

    /// After a snapshot run. A worker's first run shows nothing about restoring.
    pub fn escape_if_audited(&self, exit_code: u8) {
        if let Some(afl) = self.afl()
            && self.connection.runs_of_worker > 0
            && !self.connection.input_file_is_stale
            && afl.audit.begins(exit_code)
        {
            self.escape(AUDIT);
        }
    }

    /// Gives up this worker, and leaves its run to the server.
    pub fn escape(&self, reason: u32) -> ! {
        // Only AFL++ could write its input file again, so such a program is safer forked.
        let may_lack_input = self.afl().is_some() && self.connection.input_file_is_stale;
        let reason = if may_lack_input { NO_SNAPSHOTS } else { reason };
        self.connection.leave(Phase::Escaped { reason, runs: self.connection.runs_of_worker })
    }

    /// Forgets the abandoned half of a run.
    pub fn retry(&mut self, reason: u32) {
        self.connection.shared().phase = Phase::Pending;
        edge_map::counters().fill(0);
        evidence::get().inspect(|evidence| evidence.is_in_harness.store(0, Relaxed));
        if let Some(channel) = channel() {
            channel.progress.escape_reason.store(reason, Relaxed);
        } else {
            call!(SYS_lseek, libc::STDIN_FILENO, 0, libc::SEEK_SET);
        }
    }
}

/// The files that have the numbers of the two pipes.
fn pipes() -> [(u64, u64); 2] {
    [CONTROL_FD, STATUS_FD].map(|descriptor| {
        let file = files::status(descriptor).unwrap_or(sys::zeroed());
        (file.st_dev, file.st_ino)
    })
}
