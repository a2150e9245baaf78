//! Reports, in ASan's layout.
//!
//! A run under a fuzzer writes none: it leaves a key that tells crashes apart, and the fuzzer gets
//! the report by replaying the input.

pub mod depot;
mod describe;
mod errors;
pub mod output;
mod symbolizer;
mod trace;

pub use describe::{allocator, deallocator, located};
pub use errors::{Access, FreeError, Registers, Signal};
pub use symbolizer::{Location, Symbolizer};
pub use trace::{MAX_FRAMES, Trace};

use crate::options::OPTIONS;
use crate::sys::{self, call};
use core::ffi::c_int;
use core::fmt::Arguments;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use output::{Output, Text, say};

/// The thread that is writing the process's last report.
static REPORTER: AtomicIsize = AtomicIsize::new(0);

/// What a report needs to know about the process that it describes.
pub trait Process: Sized {
    /// Whether frames of the C library show their source where that is known, or their module.
    const SHOWS_C_LIBRARY_SOURCE: bool;

    fn locate(address: usize) -> Option<Location>;

    /// A frame in the C library, as under `abort`, says little about a crash.
    fn locate_outside_c_library(address: usize) -> Option<Location>;

    /// An address in the code that stands in for the C library's functions.
    fn stand_in() -> usize;

    fn thread() -> u32;

    /// Leaves the crash's key for the fuzzer, if there is one. Returns whether a report is wanted.
    fn note_crash(key: impl FnOnce() -> u64) -> bool;

    /// Says which object `address` belongs to. It need not be in a redzone.
    fn describe(report: &mut Report<Self>, address: usize);

    /// Adds what is to be said just before the summary.
    fn remark(_: &mut Report<Self>) {}

    /// Ends the process after a report.
    fn die() -> !;
}

/// A report that is being written.
pub struct Report<P: Process> {
    pub out: Output,
    symbolizer: Symbolizer<P>,
    kind: Text,
    pub trace: Trace,
}

impl<P: Process> Report<P> {
    /// Returns only if there is a report to write; otherwise the process dies of `signal`.
    pub fn begin(kind: Arguments, trace: impl FnOnce() -> Trace, signal: c_int) -> Self {
        let thread = call!(SYS_gettid);
        match REPORTER.compare_exchange(0, thread, Relaxed, Relaxed) {
            Ok(_) => {}
            Err(reporter) if reporter == thread => {
                warn(format_args!("{kind} while writing a report; the stack may be overwritten"));
                P::die();
            }
            Err(_) => loop {
                call!(SYS_pause);
            },
        }
        let (kind, trace) = (output::text(kind), trace());
        if !P::note_crash(|| trace.key::<P>(&kind)) {
            raise(signal);
        }
        // The symbolizer's end must not run the program's handler, which might exit.
        restore_default_action(libc::SIGCHLD);
        let mut out = Output::open();
        say!(out, "{:=<65}", "");
        Self { out, symbolizer: Symbolizer::start(), kind, trace }
    }

    pub fn headline(&mut self, text: Arguments) {
        say!(self.out, "=={}==ERROR: {}: {text}", call!(SYS_getpid), OPTIONS.report_name);
    }

    pub fn stack(&mut self) {
        self.symbolizer.print(&mut self.out, &self.trace);
    }

    /// Ends a report whose headline is about `address`.
    pub fn finish_at(mut self, address: usize) -> ! {
        self.stack();
        P::describe(&mut self, address);
        self.finish()
    }

    pub fn finish(mut self) -> ! {
        P::remark(&mut self);
        let (place, name) = (self.symbolizer.summary(&self.trace), OPTIONS.report_name);
        say!(self.out, "SUMMARY: {name}: {} {place}", self.kind);
        say!(self.out, "=={}==ABORTING", call!(SYS_getpid));
        drop(self);
        P::die()
    }
}

pub fn warn(message: Arguments) {
    say!(Output::standard_error(), "=={}==MemRezz: {message}", call!(SYS_getpid));
}

/// For a problem with the set-up, as opposed to a bug in the program.
#[cold]
pub fn fatal(message: Arguments) -> ! {
    warn(message);
    sys::exit(2)
}

/// Ends the process as the options ask.
pub fn end(is_fuzzed: bool) -> ! {
    if is_fuzzed {
        // A piped `core_pattern` ignores a core limit of 0, and its handler can take seconds.
        call!(SYS_prctl, libc::PR_SET_DUMPABLE, 0);
    }
    // A fuzzer counts only signals as crashes.
    if OPTIONS.abort_on_error || is_fuzzed {
        raise(libc::SIGABRT);
    }
    sys::exit(OPTIONS.exitcode.into())
}

fn restore_default_action(signal: c_int) {
    let default_action = [0usize; 4];
    call!(SYS_rt_sigaction, signal, &raw const default_action, 0, size_of::<u64>());
}

/// Dies of `signal`, whatever the program has done about it.
fn raise(signal: c_int) -> ! {
    restore_default_action(signal);
    let mask = 1u64 << (signal - 1);
    call!(SYS_rt_sigprocmask, libc::SIG_UNBLOCK, &raw const mask, 0, size_of::<u64>());
    call!(SYS_tgkill, call!(SYS_getpid), call!(SYS_gettid), signal);
    sys::exit(128 + signal)
}
