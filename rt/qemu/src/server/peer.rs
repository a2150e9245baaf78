//! The conversation with the fuzzer.
//!
//! The server and its worker take turns to speak. What the next speaker must know lies in memory
//! that they share, so the server can go on wherever a worker dies.

use super::translations;
use crate::feedback::{comparisons, edges};
use crate::heap;
use crate::settings::SETTINGS;
use memrezz_abi::channel::*;
use memrezz_abi::edges::Scanner;
use memrezz_abi::emulation::Depth;
use memrezz_abi::evidence::EVIDENCE_VARIABLE;
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_rt_core::input::{InputFile, Offsets};
use memrezz_rt_core::log::{Logger, Scratch};
use memrezz_rt_core::report::fatal;
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::{self, call};
use memrezz_rt_core::{channel as link, created_files, evidence};
use std::env::var_os;
use std::ffi::{CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// No fuzzer sends this as a request.
const NO_REQUEST: u32 = 0xA5C3_5A3C;
/// For the time of a run, until one has been measured.
const FIRST_GUESS: Duration = Duration::from_millis(1);

static CHANNEL: Setting<*mut Channel> = Setting::new(std::ptr::null_mut());

pub fn attach_evidence() {
    let path = var_os(OsStr::from_bytes(EVIDENCE_VARIABLE.to_bytes()));
    path.and_then(|path| CString::new(path.as_bytes()).ok()).inspect(|path| evidence::attach(path));
    // A program that would get no checks is refused before QEMU starts.
    evidence::get().inspect(|evidence| evidence.has_checks.store(1, Relaxed));
}

pub fn connect() {
    if var_os(OsStr::from_bytes(CHANNEL_VARIABLE.to_bytes())).is_some() {
        CHANNEL.set(link::map());
    }
    if let Some(channel) = channel() {
        edges::count_into(&mut channel.counters);
    } else {
        created_files::start_tracking(false, false);
        evidence::note_ready();
    }
}

/// Whether a fuzzer started this process.
pub fn is_wanted() -> bool {
    !CHANNEL.is_null()
}

pub fn channel() -> Option<&'static mut Channel> {
    // SAFETY: the mapping lasts for ever, and the fuzzer writes it only between requests.
    unsafe { CHANNEL.as_mut() }
}

pub fn is_debugged() -> bool {
    var_os("MEMREZZ_DEBUG").is_some()
}

/// For a run that has a process to itself, though snapshots were asked for.
pub fn count_escape(reason: u32) {
    if let Some(channel) = channel() {
        channel.progress.escapes.fetch_add(1, Relaxed);
        channel.progress.escape_reason.store(reason, Relaxed);
    }
}

/// Moves the run's start on by `time`, which is the emulator's and not the input's. Otherwise the
/// inputs that reach new code would seem to hang.
pub fn excuse(time: Duration) {
    let later = |started: u64| (started != 0).then(|| started.wrapping_add(time.as_nanos() as u64));
    _ = channel().map(|channel| channel.progress.started.fetch_update(Relaxed, Relaxed, later));
}

fn feedback() -> Feedback {
    const VARIABLE: &str = "MEMREZZ_FEEDBACK";
    match var_os(VARIABLE).filter(|name| !name.is_empty()) {
        _ if SETTINGS.depth == Depth::Edges => Feedback::None,
        None => Feedback::default(),
        Some(name) => name.to_str().and_then(Feedback::from_name).unwrap_or_else(|| {
            fatal(format_args!("{VARIABLE} is {name:?}; use tuned, address or none"))
        }),
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Phase {
    /// Waiting for a request.
    Idle,
    /// The request has a run left.
    Pending,
    Running,
}

struct Shared {
    phase: Phase,
    /// The kernel writes the request here, so it is not lost if the reader is killed at once.
    request: u32,
    next_slot: u32,
    /// When the run truly began, and how long the last one took that had no time excused.
    started: u64,
    usual_nanoseconds: u64,
    scratch: Scratch,
}

pub struct Peer {
    shared: &'static mut Shared,
    logger: Logger,
    file: InputFile,
    offsets: Offsets,
    scanner: Scanner,
}

impl Peer {
    pub fn greet() -> Self {
        let Some(channel) = channel() else { unreachable!("only a fuzzer is greeted") };
        let (seen, feedback) = (link::accept(channel), feedback());
        let file = InputFile::new(&channel.setup)
            .unwrap_or_else(|| fatal(format_args!("cannot open the input file")));
        let sanitizer =
            if SETTINGS.depth == Depth::Checks { Sanitizer::default() } else { Sanitizer::None };
        (channel.hello.sanitizer, channel.hello.feedback) = (sanitizer as u32, feedback as u32);
        channel.hello.edges = edges::count_into(&mut channel.counters) as u32;
        // SAFETY: zeroes are a valid value, and the server uses it only while it has no worker.
        let shared = unsafe { &mut *link::shared_memory::<Shared>() };
        (shared.request, shared.usual_nanoseconds) = (NO_REQUEST, FIRST_GUESS.as_nanos() as u64);
        let (scratch, logs_addresses) = (&raw mut shared.scratch, feedback == Feedback::Address);
        translations::share();
        created_files::start_tracking(true, false);
        for descriptor in [CONTROL_FD, STATUS_FD] {
            call!(SYS_fcntl, descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        if !is_debugged() {
            link::silence_program();
        }
        link::send(0);
        let logger = Logger { channel, seen, scratch, logs_addresses, flags: 0 };
        Self { shared, logger, file, offsets: Offsets::record(), scanner: Scanner::fastest() }
    }

    pub fn executor(&self) -> u32 {
        self.logger.channel().setup.executor
    }

    pub fn wants_new_worker(&self) -> bool {
        self.logger.channel().request.flags & (flags::NEW_WORKER | flags::OWN_PROCESS) != 0
    }

    /// Returns whether the request is a new one. Exits when the fuzzer has gone.
    pub fn await_request(&mut self) -> bool {
        let (shared, channel) = (&mut *self.shared, self.logger.channel());
        if shared.phase != Phase::Idle {
            return false;
        }
        if shared.request == NO_REQUEST
            && sys::retry(|| call!(SYS_read, CONTROL_FD, &raw mut shared.request, 4)) != 4
        {
            sys::exit(0);
        }
        shared.next_slot = channel.request.first;
        channel.counters[..MAX_EDGES.min(channel.hello.edges as usize)].fill(0);
        (shared.phase, shared.request) = (Phase::Pending, NO_REQUEST);
        true
    }

    pub fn begin_run(&mut self) {
        let channel = self.logger.channel();
        link::begin_run(channel, self.shared.next_slot, None);
        self.shared.started = channel.progress.started.load(Relaxed);
        heap::begin_run(channel.request.flags & flags::LONG_QUARANTINE != 0);
        Logger { flags: channel.request.flags, ..self.logger }.begin_run();
        edges::begin_run();
        comparisons::begin_run();
        let (slot, bytes) = link::slot(channel, self.shared.next_slot);
        self.file.reopen();
        self.file.deliver(&bytes[..bytes.len().min(slot.len as usize)]);
        self.offsets.rewind();
        self.shared.phase = Phase::Running;
    }

    pub fn finish_run(&mut self, exit_code: u8) {
        let channel = self.logger.channel();
        link::finish_run(&self.logger, self.scanner, self.shared.next_slot, exit_code);
        let is_excused = channel.progress.started.load(Relaxed) != self.shared.started;
        let took = &mut link::slot(channel, self.shared.next_slot).0.nanoseconds;
        // The excuses are generous, and must not make a run look quick.
        if is_excused {
            *took = self.shared.usual_nanoseconds.max(*took);
        } else {
            self.shared.usual_nanoseconds = *took;
        }
        (self.shared.phase, self.shared.next_slot) = (Phase::Pending, self.shared.next_slot + 1);
        if self.shared.next_slot >= channel.request.end {
            channel.progress.peak_resident.fetch_max(sys::usage().ru_maxrss as u32, Relaxed);
            self.answer(0);
        }
    }

    /// Returns when the worker has ended, and so has the run that it was in.
    pub fn await_worker(&mut self, worker: c_int) {
        let progress = &self.logger.channel().progress;
        let (mut status, mut usage) = (0, sys::zeroed::<libc::rusage>());
        progress.worker.store(worker as u32, Relaxed);
        sys::retry(|| call!(SYS_wait4, worker, &raw mut status, 0, &raw mut usage));
        progress.worker.store(0, Relaxed);
        progress.peak_resident.fetch_max(usage.ru_maxrss as u32, Relaxed);
        created_files::remove_all();
        match self.shared.phase {
            Phase::Running if evidence::shows_failure() => self.answer(status | FAILED),
            Phase::Running if libc::WIFEXITED(status) => {
                self.finish_run(libc::WEXITSTATUS(status) as u8)
            }
            Phase::Running => self.answer(status),
            Phase::Idle | Phase::Pending => {}
        }
    }

    fn answer(&mut self, status: c_int) {
        self.shared.phase = Phase::Idle;
        if !link::send(status as u32) {
            sys::exit(0);
        }
    }
}
