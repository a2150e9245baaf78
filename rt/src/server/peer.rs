//! The conversation with the fuzzer: `memrezz-fuzz` in batches, or AFL++ one run at a time.
//!
//! The server and its worker take turns to speak. What the next speaker must know lies in memory
//! that they share, so the server can go on wherever a worker dies.

use super::input::InputFile;
use super::{edge_map, harness};
use crate::heap::POOL;
use crate::log::{Logger, Scratch};
use crate::startup::variable;
use crate::sync::Setting;
use crate::sys::{self, call, peek, view};
use crate::tokens::SANITIZER;
use crate::{modules, report};
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::*;
use memrezz_abi::edges::Scanner;
use memrezz_abi::knowledge::Knowledge;
use memrezz_abi::module::Feedback;
use memrezz_abi::signal::Signals;

pub const AFL_MAP_VARIABLE: &CStr = c"__AFL_SHM_ID";
const AFL_INPUT_VARIABLE: &CStr = c"__AFL_SHM_FUZZ_ID";
const AFL_HAS_OPTIONS: u32 = 0x8000_0001;
const AFL_HAS_MAP_SIZE: u32 = 0x4000_0000;
const AFL_WANTS_SHARED_INPUT: u32 = 0x0100_0000;

/// No fuzzer sends this as a request.
const NO_REQUEST: u32 = 0xA5C3_5A3C;

static IS_OFFERED: Setting<Option<bool>> = Setting::new(None);
static CHANNEL: Setting<*mut Channel> = Setting::new(core::ptr::null_mut());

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
    scratch: Scratch,
}

/// Zeroed memory that stays shared across `fork`.
pub fn shared_memory<T>() -> *mut T {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    let address = sys::map(size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE, flags, -1);
    address.unwrap_or_else(|| report::fatal(format_args!("the fork server is out of memory")))
        as *mut T
}

pub fn is_offered() -> bool {
    IS_OFFERED.unwrap_or_else(|| {
        // A program that the target starts inherits the variable, but not the descriptor.
        if variable(CHANNEL_VARIABLE).is_some() && call!(SYS_fcntl, STATUS_FD, libc::F_GETFD) >= 0 {
            let address = sys::map(
                size_of::<Channel>(),
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                CHANNEL_FD,
            );
            CHANNEL.set(address.unwrap_or(0) as *mut Channel);
        }
        let is_offered = !CHANNEL.is_null() || variable(AFL_MAP_VARIABLE).is_some();
        IS_OFFERED.set(Some(is_offered));
        is_offered
    })
}

/// `None` unless the fuzzer is `memrezz-fuzz`.
pub fn channel() -> Option<&'static mut Channel> {
    // SAFETY: the mapping lasts for ever, and the fuzzer writes it only between requests.
    unsafe { CHANNEL.as_mut() }
}

fn send(word: u32) -> bool {
    sys::write_all(STATUS_FD, &word.to_ne_bytes())
}

pub struct Peer {
    shared: *mut Shared,
    /// `None` under AFL++.
    logger: Option<Logger>,
    /// `None` if the input stays in memory, or AFL++ writes the file.
    file: Option<InputFile>,
    /// AFL++'s input, after its length.
    afl_input: Option<usize>,
    scanner: Scanner,
    runs_of_worker: u32,
    pub input_file_is_stale: bool,
}

impl Peer {
    /// `None` if nobody listens, as under an AFL++ tool that only wants the edges of one run.
    pub fn greet() -> Option<Self> {
        let shared = shared_memory::<Shared>();
        let mut peer = Self {
            shared,
            logger: None,
            file: None,
            afl_input: None,
            scanner: Scanner::fastest(),
            runs_of_worker: 0,
            input_file_is_stale: true,
        };
        peer.shared().request = NO_REQUEST;
        match channel() {
            Some(channel) => peer.greet_memrezz(channel),
            None => peer.greet_afl()?,
        }
        for descriptor in [CONTROL_FD, STATUS_FD] {
            call!(SYS_fcntl, descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        Some(peer)
    }

    fn greet_memrezz(&mut self, channel: &'static mut Channel) {
        channel.hello.version = memrezz_abi::VERSION;
        if channel.setup.version != memrezz_abi::VERSION {
            report::fatal(format_args!(
                "another version of MemRezz built this program; rebuild it"
            ));
        }
        let Some(knowledge) =
            sys::map(size_of::<Knowledge>(), libc::PROT_READ, libc::MAP_SHARED, KNOWLEDGE_FD)
        else {
            report::fatal(format_args!("cannot map the campaign's filters"));
        };
        [CHANNEL_FD, KNOWLEDGE_FD].into_iter().for_each(sys::close);
        if !harness::takes_input_from_memory() {
            self.file = InputFile::new(&channel.setup)
                .or_else(|| report::fatal(format_args!("cannot open the input file")));
        }
        let (hello, feedback) = (&mut channel.hello, modules::feedback());
        (hello.sanitizer, hello.feedback) = (*SANITIZER as u32, feedback as u32);
        hello.edges = edge_map::counters().len() as u32;
        harness::describe(hello);
        modules::for_each(|module| {
            if module.dictionary_bytes <= hello.dictionary.room() {
                view(module.dictionary as usize, module.dictionary_bytes)
                    .iter()
                    .for_each(|&byte| hello.dictionary.push(byte));
            }
        });
        let (knowledge, scratch) =
            (&view::<Knowledge>(knowledge, 1)[0], &raw mut self.shared().scratch);
        self.logger = Some(Logger {
            channel,
            knowledge,
            scratch,
            logs_addresses: feedback == Feedback::Address,
            flags: 0,
        });
        if !super::is_debugged()
            && let Some(nowhere) = sys::open(c"/dev/null", libc::O_WRONLY)
        {
            call!(SYS_dup2, nowhere, libc::STDOUT_FILENO);
            call!(SYS_dup2, nowhere, libc::STDERR_FILENO);
            sys::close(nowhere);
        }
        send(0);
    }

    /// The older handshake, which every AFL++ still accepts.
    fn greet_afl(&mut self) -> Option<()> {
        edge_map::freeze();
        let input = harness::takes_input_from_memory()
            .then(|| edge_map::attach(AFL_INPUT_VARIABLE))
            .flatten();
        let size = (edge_map::needed() as u32 - 1) << 1;
        send(
            AFL_HAS_OPTIONS | AFL_HAS_MAP_SIZE | size | input.map_or(0, |_| AFL_WANTS_SHARED_INPUT),
        )
        .then_some(())?;
        if let Some((address, _)) = input {
            sys::read(CONTROL_FD, &mut [0; 4]);
            self.afl_input = Some(address);
        }
        Some(())
    }

    fn shared(&self) -> &'static mut Shared {
        // SAFETY: the server uses it only while it has no worker.
        unsafe { &mut *self.shared }
    }

    pub fn executor(&self) -> u32 {
        match channel().map_or(executor::PERSISTENT, |channel| channel.setup.executor) {
            executor::PERSISTENT if harness::can_persist() => executor::PERSISTENT,
            executor::SNAPSHOT => executor::SNAPSHOT,
            _ => executor::FORK,
        }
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
        }
        (shared.phase, shared.request) = (Phase::Pending, NO_REQUEST);
        true
    }

    pub fn worker_started(&self, id: c_int, is_for_one_run: bool) {
        match channel() {
            Some(channel) => channel.progress.worker.store(id as u32, Relaxed),
            None if is_for_one_run => _ = send(id as u32),
            None => {}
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
        if channel().is_none() {
            send(call!(SYS_getpid) as u32);
        }
        self.begin_run();
    }

    pub fn begin_next_run_of_worker(&mut self) {
        self.runs_of_worker += 1;
        if self.await_request() && self.request_flags() & flags::NEW_WORKER != 0 {
            sys::exit(0);
        }
        self.begin_first_run_of_worker();
    }

    pub fn request_flags(&self) -> u32 {
        channel().map_or(0, |channel| channel.request.flags)
    }

    /// The current run's slot, and all the bytes from its input's start on.
    pub fn slot(&self) -> Option<(&'static mut Slot, &'static mut [u8])> {
        let channel = channel()?;
        let slot = &mut channel.slots[self.shared().next_slot as usize % MAX_BATCH];
        let bytes = &mut channel.inputs[(slot.offset as usize).min(MAX_INPUT_BYTES)..];
        Some((slot, bytes))
    }

    /// The current run's input, unless AFL++ has put it in a file.
    pub fn input(&self) -> Option<&'static [u8]> {
        match self.slot() {
            Some((slot, bytes)) => Some(&bytes[..bytes.len().min(slot.len as usize)]),
            None => self
                .afl_input
                .map(|address| view(address + size_of::<u32>(), peek::<u32>(address) as usize)),
        }
    }

    pub fn begin_run(&mut self) {
        if let (Some(channel), Some((slot, _))) = (channel(), self.slot()) {
            let progress = &channel.progress;
            progress.started.store(sys::monotonic_nanoseconds(), Relaxed);
            progress.current.store(self.shared().next_slot, Relaxed);
            progress.crash_key.store(0, Relaxed);
            progress.out_of_memory.store(0, Relaxed);
            slot.rejected = 0;
            if let Some(file) = &self.file {
                if core::mem::take(&mut self.input_file_is_stale) {
                    file.reopen();
                }
                file.deliver(self.input().unwrap_or_default());
            }
            if channel.setup.memory_limit != 0 {
                POOL.lock().limit_growth(channel.setup.memory_limit as usize);
            }
            self.restart_logging();
        }
        self.shared().phase = Phase::Running;
    }

    pub fn restart_logging(&self) {
        if let Some(logger) = self.logger {
            Logger { flags: self.request_flags(), ..logger }.begin_run();
        }
    }

    pub fn finish_run(&mut self, exit_code: u8) {
        let (Some(channel), Some(logger), Some((slot, _))) = (channel(), self.logger, self.slot())
        else {
            return self.answer(c_int::from(exit_code) << 8);
        };
        let mut news = logger.news();
        if channel.request.flags & flags::INSPECT == 0
            && self.scanner.drain(edge_map::counters(), &logger.knowledge.edges)
        {
            news |= Signals::EDGE;
        }
        (slot.news, slot.exit_code) = (news.bits(), exit_code);
        slot.nanoseconds =
            sys::monotonic_nanoseconds().saturating_sub(channel.progress.started.load(Relaxed));
        let shared = self.shared();
        (shared.phase, shared.next_slot) = (Phase::Pending, shared.next_slot + 1);
        if shared.next_slot >= channel.request.end {
            if self.runs_of_worker > 0 {
                channel.progress.peak_resident.fetch_max(sys::usage().ru_maxrss as u32, Relaxed);
            }
            self.answer(0);
        }
    }

    pub fn answer(&mut self, status: c_int) {
        self.shared().phase = Phase::Idle;
        if !send(status as u32) {
            self.shared().phase = Phase::Unanswered;
            sys::exit(0);
        }
    }

    /// Gives up this worker, and leaves its run to the server.
    pub fn escape(&self, reason: u32) -> ! {
        self.shared().phase = Phase::Escaped { reason, runs: self.runs_of_worker };
        sys::exit(0)
    }

    /// Forgets the abandoned half of a run.
    pub fn retry(&mut self, reason: u32) {
        self.shared().phase = Phase::Pending;
        edge_map::counters().fill(0);
        if let Some(channel) = channel() {
            channel.progress.escape_reason.store(reason, Relaxed);
        }
    }

    pub fn count_escape(&self, reason: Option<u32>) {
        if let Some(channel) = channel() {
            channel.progress.escapes.fetch_add(1, Relaxed);
            reason.inspect(|&reason| channel.progress.escape_reason.store(reason, Relaxed));
        }
    }
}
