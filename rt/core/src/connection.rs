//! The target's side of [`memrezz_abi::channel`]: requests, runs and answers. Under AFL++ there is
//! no channel, and a request is a batch of one.
//!
//! The server and its worker take turns to speak. What the next speaker must know lies in memory
//! that they share, so the server can go on wherever a worker dies.

use crate::fuzzer::{self, channel, send, shared_memory};
use crate::input::{InputFile, Offsets};
use crate::log::{Logger, Scratch};
use crate::output::fatal;
use crate::sys::{self, call, view};
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memrezz_abi::channel::*;
use memrezz_abi::edges::Scanner;
use memrezz_abi::module::Feedback;
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;

/// No fuzzer sends this as a request.
const NO_REQUEST: u32 = 0xA5C3_5A3C;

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

pub struct Shared {
    pub phase: Phase,
    /// The kernel writes the request here, so it is not lost if the reader is killed at once.
    request: u32,
    next_slot: u32,
    /// For the current run's [`Slot::metadata_accesses`].
    pub metadata_accesses: AtomicU32,
    /// A mapping of its own would cost each forked run that logs one more fault.
    scratch: Scratch,
}

pub struct Connection {
    shared: *mut Shared,
    pub executor: u32,
    /// `None` if the fuzzer never asks for a log.
    pub logger: Option<Logger>,
    /// `None` if the input stays in memory, or AFL++ writes the file.
    pub file: Option<InputFile>,
    /// The program may have removed, replaced or altered the file.
    pub input_file_is_stale: bool,
    /// Whether the file is written only for the runs that turn out to need it.
    pub defers_input: bool,
    offsets: Offsets,
    scanner: Scanner,
    pub runs_of_worker: u32,
    /// When the last run ended, if the next follows it at once. Reading the clock again would take
    /// a twentieth of a short run.
    next_start: Option<u64>,
    /// For [`flags::CPU_TIME`].
    cpu_at_start: u64,
}

/// Where runs list what they log, and the features that they need not list.
pub type Log = (&'static mut Channel, &'static SeenFeatures);

impl Connection {
    /// Greets `memrezz-fuzz`, once `describe` has filled in [`Channel::hello`].
    pub fn greet(needs_file: bool, describe: impl FnOnce(&mut Channel)) -> Self {
        let Some(channel) = channel() else { unreachable!("the caller has found the fuzzer") };
        channel.hello.version = memrezz_abi::VERSION;
        if channel.setup.version != memrezz_abi::VERSION {
            fatal(format_args!("another version of MemRezz built this program; rebuild it"));
        }
        let seen = sys::map(size_of::<SeenFeatures>(), libc::PROT_READ, libc::MAP_SHARED, SEEN_FD);
        let Some(seen) = seen else { fatal(format_args!("cannot map the campaign's filters")) };
        [CHANNEL_FD, SEEN_FD].into_iter().for_each(sys::close);
        let file = needs_file.then(|| {
            InputFile::new(&channel.setup)
                .unwrap_or_else(|| fatal(format_args!("cannot open the input file")))
        });
        describe(channel);
        // That has been done at `main`, and the program may have other files under those numbers by now.
        if !fuzzer::starts_late() {
            silence_unless_shown();
        }
        let executor = match channel.setup.executor {
            executor::PERSISTENT if channel.hello.can_persist != 0 => executor::PERSISTENT,
            executor::SNAPSHOT => executor::SNAPSHOT,
            _ => executor::FORK,
        };
        let connection = Self::new(executor, Some((channel, &view(seen, 1)[0])), file);
        send(0);
        connection
    }

    /// For a fuzzer that has been greeted in another way.
    pub fn new(executor: u32, log: Option<Log>, file: Option<InputFile>) -> Self {
        for descriptor in [CONTROL_FD, STATUS_FD] {
            call!(SYS_fcntl, descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        // SAFETY: zeroes are a valid value, and the mapping lasts for ever.
        let shared = unsafe { &mut *shared_memory::<Shared>() };
        shared.request = NO_REQUEST;
        let logger = log.map(|(channel, seen)| {
            let logs_addresses = channel.hello.feedback == Feedback::Address as u32;
            Logger { channel, seen, scratch: &raw mut shared.scratch, logs_addresses, flags: 0 }
        });
        fuzzer::IS_SERVED.set(true);
        Self {
            shared,
            executor,
            logger,
            file,
            input_file_is_stale: true,
            defers_input: false,
            offsets: Offsets::record(),
            scanner: Scanner::fastest(),
            runs_of_worker: 0,
            next_start: None,
            cpu_at_start: 0,
        }
    }

    #[inline]
    pub fn shared(&self) -> &'static mut Shared {
        // SAFETY: the server uses it only while it has no worker.
        unsafe { &mut *self.shared }
    }

    /// Returns the word of a new request, or `None` while the last has runs left. Exits when the
    /// fuzzer has gone.
    #[inline]
    pub fn await_request(&mut self) -> Option<u32> {
        let shared = self.shared();
        if shared.phase != Phase::Idle {
            return None;
        }
        if shared.request == NO_REQUEST
            && sys::retry(|| call!(SYS_read, CONTROL_FD, &raw mut shared.request, 4)) != 4
        {
            sys::exit(0);
        }
        if let Some(channel) = channel() {
            shared.next_slot = channel.request.first;
            channel.counters[..MAX_EDGES.min(channel.hello.edges as usize)].fill(0);
            if channel.request.flags & flags::AFTER_ANOTHER != 0 {
                self.input_file_is_stale = true;
                shared.scratch.has_marks = true;
            }
        }
        shared.phase = Phase::Pending;
        Some(core::mem::replace(&mut shared.request, NO_REQUEST))
    }

    /// The current run's slot, and all the bytes from its input's start on.
    #[inline]
    pub fn slot(&self) -> Option<(&'static mut Slot, &'static mut [u8])> {
        let Channel { slots, inputs, .. } = channel()?;
        let slot = &mut slots[self.shared().next_slot as usize % MAX_BATCH];
        let bytes = &mut inputs[(slot.offset as usize).min(MAX_INPUT_BYTES)..];
        Some((slot, bytes))
    }

    #[inline]
    pub fn input(&self) -> Option<&'static [u8]> {
        self.slot().map(|(slot, bytes)| &bytes[..bytes.len().min(slot.len as usize)])
    }

    pub fn is_last_of_batch(&self) -> bool {
        channel().is_none_or(|channel| self.shared().next_slot + 1 >= channel.request.end)
    }

    /// `flags` say what the run is to log.
    #[inline]
    pub fn begin_run(&mut self, flags: u32) {
        let shared = self.shared();
        if let (Some(Channel { progress, .. }), Some((slot, _))) = (channel(), self.slot()) {
            let now = self.next_start.take().unwrap_or_else(sys::monotonic_nanoseconds);
            progress.started.store(now, Relaxed);
            progress.current.store(shared.next_slot, Relaxed);
            progress.earlier_runs.store(self.runs_of_worker, Relaxed);
            shared.metadata_accesses.store(0, Relaxed);
            slot.rejected = 0;
        }
        if flags & flags::CPU_TIME != 0 {
            self.cpu_at_start = sys::cpu_nanoseconds();
        }
        if !self.defers_input {
            self.deliver();
        }
        self.restart_logging(flags);
        if self.runs_of_worker == 0 || self.executor != executor::PERSISTENT {
            self.offsets.rewind();
        }
        shared.phase = Phase::Running;
    }

    #[inline]
    pub fn deliver(&mut self) {
        let is_stale = core::mem::take(&mut self.input_file_is_stale);
        if let Some(file) = &self.file {
            if is_stale {
                file.reopen();
            }
            file.deliver(self.input().unwrap_or_default());
        }
    }

    /// For when another process has made the current run already.
    pub fn deliver_again(&self) {
        if let Some(file) = &self.file {
            file.reopen();
            file.deliver(self.input().unwrap_or_default());
        }
        self.offsets.rewind();
    }

    #[inline]
    pub fn restart_logging(&self, flags: u32) {
        if let Some(logger) = self.logger {
            Logger { flags, ..logger }.begin_run();
        }
    }

    /// Returns which kinds of access were new in the run.
    #[inline]
    pub fn finish_log(&self) -> Signals {
        self.logger.as_ref().map_or(Signals::NONE, |logger| logger.finish_run(self.scanner))
    }

    /// Screens the run and fills in its slot. Returns whether the batch is due for its answer.
    #[inline]
    pub fn finish_run(&mut self, exit_code: u8) -> bool {
        let (Some(channel), Some(logger)) = (channel(), &self.logger) else { return true };
        let (shared, progress, mut novelty) = (self.shared(), &channel.progress, self.finish_log());
        let counters = &mut channel.counters[..MAX_EDGES.min(channel.hello.edges as usize)];
        let slot = &mut channel.slots[shared.next_slot as usize % MAX_BATCH];
        if self.scanner.screen(channel.request.flags, counters, &logger.seen.edges, slot) {
            novelty |= Signals::EDGE;
        }
        (slot.novelty, slot.exit_code) = (novelty.bits(), exit_code);
        slot.metadata_accesses = shared.metadata_accesses.load(Relaxed);
        let now = sys::monotonic_nanoseconds();
        slot.nanoseconds = match channel.request.flags & flags::CPU_TIME {
            0 => now.saturating_sub(progress.started.load(Relaxed)),
            _ => sys::cpu_nanoseconds().saturating_sub(self.cpu_at_start),
        };
        (shared.phase, shared.next_slot) = (Phase::Pending, shared.next_slot + 1);
        let is_done = shared.next_slot >= channel.request.end;
        if is_done && self.runs_of_worker > 0 {
            let resident = sys::usage().ru_maxrss as u32;
            progress.worker_resident.store(resident, Relaxed);
            progress.peak_resident.fetch_max(resident, Relaxed);
        } else if !is_done && self.executor == executor::PERSISTENT {
            self.next_start = Some(now);
        }
        is_done
    }

    pub fn answer(&self, status: c_int) {
        self.shared().phase = Phase::Idle;
        if !send(status as u32) {
            self.leave(Phase::Unanswered);
        }
    }

    /// Ends this worker, and has the server go on from `phase`.
    pub fn leave(&self, phase: Phase) -> ! {
        self.shared().phase = phase;
        sys::exit(0)
    }

    /// In the server. Returns the worker's wait status.
    #[inline]
    pub fn await_worker(&self, worker: c_int) -> c_int {
        let progress = channel().map(|channel| &channel.progress);
        let (mut status, mut usage) = (0, sys::zeroed::<libc::rusage>());
        let own = fuzzer::start() as usize % start::COUNT;
        progress.inspect(|progress| progress.workers[own].store(worker as u32, Relaxed));
        sys::retry(|| call!(SYS_wait4, worker, &raw mut status, 0, &raw mut usage));
        if let Some(progress) = progress {
            progress.workers[own].store(0, Relaxed);
            progress.peak_resident.fetch_max(usage.ru_maxrss as u32, Relaxed);
        }
        status
    }
}

pub fn silence_unless_shown() {
    if !fuzzer::shows_output() && !fuzzer::keeps_output() {
        silence_program();
    }
}

/// Sends stdout and stderr nowhere.
pub fn silence_program() {
    if let Some(nowhere) = sys::open(c"/dev/null", libc::O_WRONLY) {
        call!(SYS_dup2, nowhere, libc::STDOUT_FILENO);
        call!(SYS_dup2, nowhere, libc::STDERR_FILENO);
        sys::close(nowhere);
    }
}
