//! Writes a report, and ends the process after it.

use super::symbolizer::Symbolizer;
use super::trace::{Modules, Trace};
use crate::options::OPTIONS;
use crate::output::{self, Output, Text, Transcript, say, warn};
use crate::sync::Setting;
use crate::sys::{self, MASK_BYTES, call};
use crate::{created_files, evidence, fuzzer};
use core::ffi::c_int;
use core::fmt::Arguments;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use memrezz_abi::deep::{Check, SILENCING_HINT, UNNAMED};
use memrezz_abi::evidence::{finding, kind};

/// The thread that is writing the process's last report.
static REPORTER: AtomicIsize = AtomicIsize::new(0);

/// Takes the place of every report, in a process whose errors are not yet the program's.
pub static DIVERSION: Setting<Option<fn(Trace) -> !>> = Setting::new(None);

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub pc: usize,
    pub bp: usize,
    pub sp: usize,
}

/// What the program may ask about its error. What the error lacks is 0.
#[derive(Clone, Copy, Default)]
pub struct Details {
    pub registers: Registers,
    pub address: usize,
    pub size: usize,
    pub is_store: bool,
}

/// What a report needs to know about the process that it describes.
pub trait Process: Modules + Sized {
    fn thread() -> u32;

    /// The stack from which the program has called the sanitizer.
    fn call_trace() -> Trace;

    /// What tells crashes apart besides their stacks.
    fn context() -> u64 {
        0
    }

    /// Says which object `address` belongs to. It need not be in a redzone.
    fn describe(report: &mut Report<Self>, address: usize);

    /// Room for a copy of the report, if the program wants one.
    fn transcript() -> Option<&'static mut Transcript> {
        None
    }

    /// Tells the program of an error that is about to be reported.
    fn announce(_kind: &str, _: Details) {}

    /// Tells it that the report is complete.
    fn conclude(_summary: &str) {}

    /// Adds what is to be said just before the summary.
    fn remark(_: &mut Report<Self>) {}

    /// Ends the process after a report.
    fn die() -> ! {
        end()
    }
}

/// A report that is being written.
pub struct Report<P: Process> {
    pub out: Output,
    pub(super) symbolizer: Symbolizer<P>,
    pub(super) kind: Text,
    pub trace: Trace,
    pub details: Details,
    signal: c_int,
}

impl<P: Process> Report<P> {
    /// Begins the process's last report. Under a fuzzer the process will die of `signal`.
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
        let report = Self::open(output::text(kind), trace, signal);
        // The symbolizer's end must not run the program's handler, which might exit.
        restore_default_action(libc::SIGCHLD);
        report
    }

    /// Begins a report that the process may outlive. The run has failed all the same.
    pub fn open(kind: Text, trace: impl FnOnce() -> Trace, signal: c_int) -> Self {
        if let Some(divert) = *DIVERSION {
            divert(trace());
        }
        let mut evidence = evidence::claim(finding::ERROR);
        if let Some(evidence) = &mut evidence {
            evidence.kind.extend(kind.as_bytes());
            evidence.signal.store(signal as u32, Relaxed);
        }
        let trace = trace();
        if let Some(evidence) = &evidence {
            evidence.key.store(trace.key::<P>(&kind) ^ P::context() << 1, Relaxed);
        }
        let prints = fuzzer::shows_output() || !evidence::is_judged() && !fuzzer::is_served();
        let out = if prints { Output::log() } else { Output::nowhere() };
        let mut out = out.and(evidence);
        out.transcript = P::transcript();
        say!(out, "{:=<65}", "");
        let symbolizes = prints && !evidence::is_judged();
        let symbolizer = if symbolizes { Symbolizer::start() } else { Symbolizer::none() };
        Self { out, symbolizer, kind, trace, details: Details::default(), signal }
    }

    /// For what the program asks to have printed, which is no error.
    pub fn aside() -> Self {
        let (kind, trace, details) = Default::default();
        Self {
            out: Output::log(),
            symbolizer: Symbolizer::start(),
            kind,
            trace,
            details,
            signal: 0,
        }
    }

    /// Adds a stack of an overdue run to the evidence, if the judging command asks for one.
    pub fn sample(trace: impl FnOnce() -> Trace) -> bool {
        let Some(evidence) = evidence::get().filter(|it| it.wants_samples.load(Relaxed) != 0)
        else {
            return false;
        };
        if evidence.finding.load(Relaxed) == finding::NONE {
            let (out, symbolizer) = (Output::nowhere().and(evidence::get()), Symbolizer::none());
            let kind = output::text(format_args!("{}", kind::TIMEOUT));
            let (trace, details) = (trace(), Details::default());
            let mut report = Self { out, symbolizer, kind, trace, details, signal: 0 };
            report.write_headline(format_args!("{kind}: the run did not end in time"));
            report.stack();
        }
        evidence.samples.fetch_add(1, Relaxed);
        true
    }

    pub fn headline(&mut self, text: Arguments) {
        P::announce(&self.kind, self.details);
        self.write_headline(text);
    }

    fn write_headline(&mut self, text: Arguments) {
        say!(self.out, "=={}==ERROR: {}: {text}", call!(SYS_getpid), OPTIONS.report_name);
    }

    pub fn stack(&mut self) {
        self.symbolizer.print(&mut self.out, &self.trace);
    }

    pub fn other_stack(&mut self, trace: &Trace) {
        self.symbolizer.print(&mut self.out, trace);
    }

    pub fn say_how_to_silence(&mut self, check: Check) {
        let function = self.symbolizer.own_function(&self.trace);
        let function = function.as_deref().unwrap_or(UNNAMED);
        say!(self.out, "{SILENCING_HINT}\n    {}:{function}\n", check.name());
    }

    /// Ends a report whose headline is about `address`.
    pub fn finish_at(mut self, address: usize) -> ! {
        self.stack();
        P::describe(&mut self, address);
        self.finish()
    }

    pub fn finish(mut self) -> ! {
        P::remark(&mut self);
        if !OPTIONS.halt_on_error {
            say!(self.out, "NOTE: halt_on_error=0 has no effect: a run ends at its first error.");
        }
        let (place, name) = (self.symbolizer.summary(&self.trace), OPTIONS.report_name);
        let summary = output::text(format_args!("SUMMARY: {name}: {} {place}", self.kind));
        if OPTIONS.print_summary || evidence::is_judged() {
            say!(self.out, "{summary}");
        }
        say!(self.out, "=={}==ABORTING", call!(SYS_getpid));
        let signal = self.signal;
        drop(self);
        P::conclude(&summary);
        if fuzzer::is_served() {
            raise(signal);
        }
        P::die()
    }
}

/// The signals that get a report.
pub fn deadly_signals() -> impl Iterator<Item = c_int> {
    let is_wanted = |&signal: &c_int| match signal {
        SIGABRT | SIGTRAP => OPTIONS.handles(signal) == Some(true) || fuzzer::is_present(),
        _ => OPTIONS.handles(signal) != Some(false),
    };
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP].into_iter().filter(is_wanted)
}

/// Ends the process as the options ask.
pub fn end() -> ! {
    // A fuzzer counts only signals as crashes.
    if fuzzer::is_present() {
        raise(SIGABRT);
    }
    if !evidence::is_judged() {
        created_files::remove_all();
        let pause = libc::timespec { tv_sec: OPTIONS.sleep_before_dying.into(), tv_nsec: 0 };
        call!(SYS_nanosleep, &raw const pause, 0);
    }
    if OPTIONS.abort_on_error {
        die_of(SIGABRT);
    }
    sys::exit(OPTIONS.exitcode.into())
}

fn restore_default_action(signal: c_int) {
    let default_action = [0usize; 4];
    call!(SYS_rt_sigaction, signal, &raw const default_action, 0, MASK_BYTES);
}

/// For a worker that has come to the end of a run, though a child of it may have met an error.
#[inline]
pub fn die_if_failed() {
    if evidence::shows_failure() {
        raise(SIGABRT);
    }
}

/// Ends a fuzzer's run as a crash.
fn raise(signal: c_int) -> ! {
    // A piped `core_pattern` ignores a core limit of 0, and its handler can take seconds.
    call!(SYS_prctl, libc::PR_SET_DUMPABLE, 0);
    die_of(signal)
}

/// Whatever the program has done about `signal`.
fn die_of(signal: c_int) -> ! {
    restore_default_action(signal);
    let mask = 1u64 << (signal - 1);
    call!(SYS_rt_sigprocmask, libc::SIG_UNBLOCK, &raw const mask, 0, MASK_BYTES);
    call!(SYS_tgkill, call!(SYS_getpid), call!(SYS_gettid), signal);
    sys::exit(128 + signal)
}
