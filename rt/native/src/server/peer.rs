//! The conversation with the fuzzer: `memrezz-fuzz` in batches, or AFL++ one run at a time.
//!
//! The server and its worker take turns to speak. What the next speaker must know lies in memory
//! that they share, so the server can go on wherever a worker dies.

use super::afl::Afl;
use super::connection::{self, channel, send};
use super::input::{InputFile, Offsets};
use super::orphans::Orphans;
use super::{edge_map, harness};
use crate::heap::POOL;
use crate::log::{self, Logger, Scratch};
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{leaks, metadata, report};
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memrezz_abi::channel::*;
use memrezz_abi::edges::Scanner;
use memrezz_abi::signal::Signals;
use memrezz_rt_core::{channel as link, evidence};

/// No fuzzer sends this as a request.
const NO_REQUEST: u32 = 0xA5C3_5A3C;
/// How often a persistent worker counts the processes that its runs have left.
const RUNS_BETWEEN_COUNTS: u32 = 1024;
/// The reason for an escape whose run is to be compared with a forked one.
pub const AUDIT: u32 = NO_SNAPSHOTS - 1;

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Phase {
    /// Waiting for a request.
    Idle,
    /// The request has a run left.
    Pending,
    Running,
    /// The run did what a snapshot cannot undo, after the worker had finished `runs` others.
    Escaped {
        reason: u32,
        runs: u32,
    },
    /// The request is done, but the program has closed the worker's end of the pipe.
    Unanswered,
}

struct Shared {
    phase: Phase,
    /// The kernel writes the request here, so it is not lost if the reader is killed at once.
    request: u32,
    next_slot: u32,
    metadata_accesses: AtomicU32,
    scratch: Scratch,
}

pub struct Peer {
    shared: *mut Shared,
    /// `None` if the fuzzer never asks for a log.
    logger: Option<Logger>,
    /// `None` if the input stays in memory, or AFL++ writes the file.
    file: Option<InputFile>,
    /// Null under `memrezz-fuzz`.
    afl: *mut Afl,
    offsets: Offsets,
    pipes: [(u64, u64); 2],
    scanner: Scanner,
    pub runs_of_worker: u32,
    /// When the last run ended, if the next follows it at once.
    next_start: Option<u64>,
    pub input_file_is_stale: bool,
}

impl Peer {
    /// `None` if nobody listens, as under an AFL++ tool that only wants the edges of one run.
    pub fn greet() -> Option<Self> {
        let shared = connection::shared_memory::<Shared>();
        let mut peer = Self {
            shared,
            logger: None,
            file: None,
            afl: core::ptr::null_mut(),
            offsets: Offsets::default(),
            pipes: pipes(),
            scanner: Scanner::fastest(),
            runs_of_worker: 0,
            next_start: None,
            input_file_is_stale: true,
        };
        peer.shared().request = NO_REQUEST;
        match channel() {
            Some(channel) => {
                let (logger, file) =
                    connection::greet_memrezz(channel, &raw mut peer.shared().scratch);
                (peer.logger, peer.file) = (Some(logger), file);
                metadata::count_accesses_at(&peer.shared().metadata_accesses);
            }
            None => (peer.afl, peer.logger) = Afl::greet(&raw mut peer.shared().scratch)?,
        }
        for descriptor in [CONTROL_FD, STATUS_FD] {
            call!(SYS_fcntl, descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        peer.offsets = Offsets::record();
        Some(peer)
    }

    fn shared(&self) -> &'static mut Shared {
        // SAFETY: the server uses it only while it has no worker.
        unsafe { &mut *self.shared }
    }

    pub fn afl(&self) -> Option<&'static mut Afl> {
        // SAFETY: as for `shared`, but for the stand-in, which only the server changes.
        unsafe { self.afl.as_mut() }
    }

    pub fn executor(&self) -> u32 {
        if let Some(afl) = self.afl() {
            return afl.executor;
        }
        match channel().map_or(executor::FORK, |channel| channel.setup.executor) {
            executor::PERSISTENT if harness::can_persist() => executor::PERSISTENT,
            executor::SNAPSHOT => executor::SNAPSHOT,
            _ => executor::FORK,
        }
    }

    /// Under `memrezz-fuzz`, whether nothing undoes what a run does to its process.
    fn persists(&self) -> bool {
        self.afl.is_null() && self.executor() == executor::PERSISTENT
    }

    /// The descriptors that the program must not disturb.
    pub fn descriptors(&self) -> [c_int; 3] {
        [CONTROL_FD, STATUS_FD, self.file.as_ref().map_or(STATUS_FD, |file| file.descriptor)]
    }

    pub fn phase(&self) -> Phase {
        self.shared().phase
    }

    /// Returns whether the request is a new one. Exits when the fuzzer has gone.
    pub fn await_request(&mut self) -> bool {
        let shared = self.shared();
        if shared.phase != Phase::Idle {
            return false;
        }
        if shared.request == NO_REQUEST
            && sys::retry(|| call!(SYS_read, CONTROL_FD, &raw mut shared.request, 4)) != 4
        {
            sys::exit(0);
        }
        if let Some(channel) = channel() {
            shared.next_slot = channel.request.first;
            edge_map::counters().fill(0);
        } else if let Some(afl) = self.afl() {
            afl.take_request(shared.request);
        }
        (shared.phase, shared.request) = (Phase::Pending, NO_REQUEST);
        true
    }

    pub fn worker_started(&self, id: c_int, is_for_one_run: bool) {
        if let Some(channel) = channel() {
            channel.progress.worker.store(id as u32, Relaxed);
        } else if is_for_one_run && let Some(afl) = self.afl() {
            afl.announce(|| id);
        }
    }

    pub fn worker_ended(&mut self, peak_resident: i64) {
        self.input_file_is_stale = true;
        if let Some(channel) = channel() {
            channel.progress.worker.store(0, Relaxed);
            channel.progress.peak_resident.fetch_max(peak_resident as u32, Relaxed);
        }
    }

    pub fn begin_first_run_of_worker(&mut self) {
        if let Some(afl) = self.afl() {
            afl.announce(|| call!(SYS_getpid) as c_int);
        }
        self.begin_run();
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

    pub fn begin_next_run_of_worker(&mut self) {
        self.runs_of_worker += 1;
        if self.await_request()
            && self.request_flags() & (flags::NEW_WORKER | flags::OWN_PROCESS) != 0
            || self.runs_of_worker.is_multiple_of(RUNS_BETWEEN_COUNTS)
                && self.persists()
                && Orphans::are_many()
        {
            sys::exit(0);
        }
        self.begin_first_run_of_worker();
    }

    pub fn request_flags(&self) -> u32 {
        match channel() {
            Some(channel) => channel.request.flags,
            None => self.afl().map_or(0, |afl| afl.flags()),
        }
    }

    /// The current run's slot, and all the bytes from its input's start on.
    pub fn slot(&self) -> Option<(&'static mut Slot, &'static mut [u8])> {
        Some(link::slot(channel()?, self.shared().next_slot))
    }

    /// The current run's input, unless AFL++ has put it in a file.
    pub fn input(&self) -> Option<&'static [u8]> {
        match self.slot() {
            Some((slot, bytes)) => Some(&bytes[..bytes.len().min(slot.len as usize)]),
            None => self.afl()?.input(),
        }
    }

    pub fn begin_run(&mut self) {
        if let Some(channel) = channel() {
            self.shared().metadata_accesses.store(0, Relaxed);
            link::begin_run(channel, self.shared().next_slot, self.next_start.take());
            if let Some(file) = &self.file {
                if core::mem::take(&mut self.input_file_is_stale) {
                    file.reopen();
                }
                file.deliver(self.input().unwrap_or_default());
            }
            channel.progress.earlier_runs.store(self.runs_of_worker, Relaxed);
        } else {
            self.input_file_is_stale = false;
        }
        self.restart_logging();
        if self.runs_of_worker == 0 || self.executor() != executor::PERSISTENT {
            self.offsets.rewind();
        }
        self.shared().phase = Phase::Running;
    }

    pub fn restart_logging(&self) {
        if let Some(logger) = self.logger {
            log::begin_run(Logger { flags: self.request_flags(), ..logger });
        }
    }

    pub fn finish_run(&mut self, exit_code: u8) {
        let (Some(channel), Some(logger)) = (channel(), self.logger) else {
            if let Some(afl) = self.afl() {
                afl.finish_run(self.logger.map_or(Signals::NONE, |logger| logger.novelty()));
            }
            return self.answer(c_int::from(exit_code) << 8);
        };
        let shared = self.shared();
        link::slot(channel, shared.next_slot).0.metadata_accesses =
            shared.metadata_accesses.load(Relaxed);
        let now = link::finish_run(&logger, self.scanner, shared.next_slot, exit_code);
        (shared.phase, shared.next_slot) = (Phase::Pending, shared.next_slot + 1);
        if shared.next_slot >= channel.request.end {
            if self.runs_of_worker > 0 {
                let resident = sys::usage().ru_maxrss as u32;
                channel.progress.worker_resident.store(resident, Relaxed);
                channel.progress.peak_resident.fetch_max(resident, Relaxed);
            }
            self.answer(0);
        } else if self.persists() {
            self.next_start = Some(now);
        }
    }

    pub fn answer(&mut self, status: c_int) {
        self.shared().phase = Phase::Idle;
        // The program may have put files of its own under the pipes' numbers.
        let has_lost_pipes = self.persists() && pipes() != self.pipes;
        if has_lost_pipes || !send(status as u32) {
            self.shared().phase = Phase::Unanswered;
            sys::exit(0);
        }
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
            && self.runs_of_worker > 0
            && !self.input_file_is_stale
            && afl.audit.begins(exit_code)
        {
            self.escape(AUDIT);
        }
    }

    /// Gives up this worker, and leaves its run to the server.
    pub fn escape(&self, reason: u32) -> ! {
        // Only AFL++ could write its input file again, so such a program is safer forked.
        let may_lack_input = self.afl().is_some() && self.input_file_is_stale;
        let reason = if may_lack_input { NO_SNAPSHOTS } else { reason };
        self.shared().phase = Phase::Escaped { reason, runs: self.runs_of_worker };
        sys::exit(0)
    }

    /// Forgets the abandoned half of a run.
    pub fn retry(&mut self, reason: u32) {
        self.shared().phase = Phase::Pending;
        edge_map::counters().fill(0);
        evidence::get().inspect(|evidence| evidence.is_in_harness.store(0, Relaxed));
        if let Some(channel) = channel() {
            channel.progress.escape_reason.store(reason, Relaxed);
        } else {
            call!(SYS_lseek, libc::STDIN_FILENO, 0, libc::SEEK_SET);
        }
    }

    pub fn count_escape(&self, reason: Option<u32>) {
        if let Some(channel) = channel() {
            channel.progress.escapes.fetch_add(1, Relaxed);
            reason.inspect(|&reason| channel.progress.escape_reason.store(reason, Relaxed));
        }
    }
}

/// The files that have the numbers of the two pipes.
fn pipes() -> [(u64, u64); 2] {
    [CONTROL_FD, STATUS_FD].map(|descriptor| {
        let mut file: libc::stat = sys::zeroed();
        call!(SYS_fstat, descriptor, &raw mut file);
        (file.st_dev, file.st_ino)
    })
}
