//! Reports, in ASan's layout.
//!
//! A run under a fuzzer writes none: it leaves a key that tells crashes apart, and the fuzzer gets
//! the report by replaying the input.

pub mod depot;
mod describe;
mod output;
mod signals;
mod symbolizer;
pub mod unwind;

pub use output::redirect;
pub use signals::handle_signals;

use crate::check::{Fault, Place};
use crate::heap::Family;
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{server, threads};
use core::ffi::{CStr, c_int};
use core::fmt::Arguments;
use core::ops::Range;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use output::{Output, Text, say};
use symbolizer::Symbolizer;
use unwind::Trace;

pub static DEATH_CALLBACK: Setting<Option<extern "C" fn()>> = Setting::new(None);

/// The thread that is writing the process's last report.
static REPORTER: AtomicIsize = AtomicIsize::new(0);

#[derive(Clone, Copy)]
pub struct Access {
    /// The library function that makes the access, if the program's own code does not.
    pub function: Option<&'static CStr>,
    pub address: usize,
    pub size: usize,
    pub is_store: bool,
}

pub enum FreeError {
    NotAllocated,
    AlreadyFreed,
    WrongFamily(Family),
    WrongSize {
        allocated: usize,
        deallocated: usize,
    },
    /// Unchecked code has overwritten this byte of a redzone.
    Damaged(usize),
}

pub struct Leak {
    pub is_direct: bool,
    pub history: u32,
    pub family: Family,
    pub bytes: usize,
    pub objects: usize,
}

/// A report that is being written.
struct Report {
    out: Output,
    symbolizer: Symbolizer,
    kind: Text,
    trace: Trace,
}

impl Report {
    /// Returns only if there is a report to write.
    fn begin(kind: Arguments, trace: impl FnOnce() -> Trace, signal: c_int) -> Self {
        let thread = call!(SYS_gettid);
        match REPORTER.compare_exchange(0, thread, Relaxed, Relaxed) {
            Ok(_) => {}
            Err(reporter) if reporter == thread => {
                warn(format_args!("{kind} while writing a report; the stack may be overwritten"));
                die();
            }
            Err(_) => loop {
                call!(SYS_pause);
            },
        }
        let (kind, trace) = (output::text(kind), trace());
        if server::is_serving() {
            server::note_crash(trace.key(&kind));
            if !server::is_debugged() {
                raise(signal);
            }
        }
        let mut out = Output::open();
        say!(out, "{:=<65}", "");
        Self { out, symbolizer: Symbolizer::new(), kind, trace }
    }

    fn here(kind: Arguments, function: Option<&'static CStr>) -> Self {
        Self::begin(kind, || Trace::here(function), libc::SIGABRT)
    }

    fn headline(&mut self, text: Arguments) {
        say!(self.out, "=={}==ERROR: {}: {text}", call!(SYS_getpid), OPTIONS.report_name);
    }

    fn stack(&mut self) {
        self.symbolizer.print(&mut self.out, &self.trace);
    }

    fn finish(mut self) -> ! {
        let (place, name) = (self.symbolizer.summary(&self.trace), OPTIONS.report_name);
        say!(self.out, "SUMMARY: {name}: {} {place}", self.kind);
        say!(self.out, "=={}==ABORTING", call!(SYS_getpid));
        drop(self);
        die()
    }
}

#[cold]
#[inline(never)]
pub fn bad_access(access: Access, fault: Fault) -> ! {
    Report::here(format_args!("{}", fault.kind()), access.function).bad_access(access, fault)
}

impl Report {
    fn bad_access(mut self, access: Access, fault: Fault) -> ! {
        let (pc, bp, sp) = (self.trace.top(), unwind::frame_pointer(), sys::stack_pointer());
        let (kind, address) = (fault.kind(), fault.address);
        self.headline(format_args!(
            "{kind} on address {address:#014x} at pc {pc:#014x} bp {bp:#014x} sp {sp:#014x}"
        ));
        let verb = if access.is_store { "WRITE" } else { "READ" };
        say!(
            self.out,
            "{verb} of size {} at {:#014x} thread T{}",
            access.size,
            access.address,
            threads::number()
        );
        self.stack();
        self.describe(address, &fault.place);
        self.finish()
    }
}

#[cold]
pub fn negative_size(access: Access) -> ! {
    let mut report = Report::here(format_args!("negative-size-param"), access.function);
    report.headline(format_args!("negative-size-param: (size={})", access.size as isize));
    report.stack();
    report.describe_address(access.address);
    report.finish()
}

#[cold]
#[inline(never)]
pub fn overlap(function: &'static CStr, to: Range<usize>, from: Range<usize>) -> ! {
    let name =
        function.to_str().unwrap_or_default().trim_start_matches("__").trim_end_matches("_chk");
    let mut report = Report::here(format_args!("{name}-param-overlap"), Some(function));
    report.headline(format_args!(
        "{name}-param-overlap: memory ranges [{:#014x},{:#014x}) and [{:#014x}, {:#014x}) overlap",
        to.start, to.end, from.start, from.end
    ));
    report.stack();
    report.describe_address(to.start);
    report.finish()
}

#[cold]
#[inline(never)]
pub fn bad_free(address: usize, family: Family, error: FreeError) -> ! {
    let kind = match error {
        FreeError::NotAllocated => "bad-free",
        FreeError::AlreadyFreed => "double-free",
        FreeError::WrongFamily(_) => "alloc-dealloc-mismatch",
        FreeError::WrongSize { .. } => "new-delete-type-mismatch",
        FreeError::Damaged(_) => "heap-buffer-overflow",
    };
    let mut report = Report::here(format_args!("{kind}"), Some(describe::deallocator(family)));
    let (at, thread) = (format_args!("{address:#014x}"), threads::number());
    match error {
        FreeError::NotAllocated => report.headline(format_args!(
            "attempting free on address which was not malloc()-ed: {at} in thread T{thread}"
        )),
        FreeError::AlreadyFreed => {
            report.headline(format_args!("attempting double-free on {at} in thread T{thread}:"))
        }
        FreeError::WrongFamily(own) => {
            let [made, ended] =
                [describe::allocator(own), describe::deallocator(family)].map(output::lossy);
            report.headline(format_args!("{kind} ({made} vs {ended}) on {at}"));
        }
        FreeError::WrongSize { allocated, deallocated } => {
            report.headline(format_args!("{kind} on {at} in thread T{thread}:"));
            say!(report.out, "  object passed to delete has wrong type:");
            say!(report.out, "  size of the allocated type:   {allocated} bytes;");
            say!(report.out, "  size of the deallocated type: {deallocated} bytes.");
        }
        FreeError::Damaged(byte) => {
            report.headline(format_args!(
                "{kind} on address {byte:#014x}, by code that is not instrumented"
            ));
            say!(
                report.out,
                "WRITE of size 1 at {byte:#014x} thread T{thread}, noticed when the object was freed"
            );
            report.stack();
            report.describe(byte, &Place::on_heap(address));
            report.finish();
        }
    }
    report.stack();
    report.describe_address(address);
    report.finish()
}

pub fn leaks(leaks: &[Leak]) {
    if server::is_serving() {
        server::note_crash(
            depot::entry(leaks[0].history).map_or(0, |entry| entry.trace.key("leak")),
        );
        if !server::is_debugged() {
            return;
        }
    }
    let (mut out, mut symbolizer, name) = (Output::open(), Symbolizer::new(), OPTIONS.report_name);
    let headline_name = if name == "AddressSanitizer" { "LeakSanitizer" } else { name };
    say!(
        out,
        "\n{:=<65}\n=={}==ERROR: {headline_name}: detected memory leaks\n",
        "",
        call!(SYS_getpid)
    );
    for Leak { is_direct, history, family, bytes, objects } in leaks {
        let kind = if *is_direct { "Direct" } else { "Indirect" };
        say!(out, "{kind} leak of {bytes} byte(s) in {objects} object(s) allocated from:");
        if let Some(entry) = depot::entry(*history) {
            symbolizer.print(&mut out, &entry.trace.within(describe::allocator(*family)));
        }
    }
    let (bytes, objects) =
        leaks.iter().fold((0, 0), |sum, leak| (sum.0 + leak.bytes, sum.1 + leak.objects));
    say!(out, "SUMMARY: {name}: {bytes} byte(s) leaked in {objects} allocation(s).");
}

pub fn print_stack() {
    Symbolizer::new().print(&mut Output::open(), &Trace::here(None));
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

/// Ends the process after a report.
pub fn die() -> ! {
    if let Some(callback) = *DEATH_CALLBACK {
        DEATH_CALLBACK.set(None);
        callback();
    }
    if server::is_wanted() {
        // A piped `core_pattern` ignores a core limit of 0, and its handler can take seconds.
        call!(SYS_prctl, libc::PR_SET_DUMPABLE, 0);
    }
    // A fuzzer counts only signals as crashes.
    if OPTIONS.abort_on_error || server::is_wanted() {
        raise(libc::SIGABRT);
    }
    sys::exit(OPTIONS.exitcode.into())
}

/// Dies of `signal`, whatever the program has done about it.
fn raise(signal: c_int) -> ! {
    let (default_action, mask) = ([0usize; 4], 1u64 << (signal - 1));
    call!(SYS_rt_sigaction, signal, &raw const default_action, 0, size_of::<u64>());
    call!(SYS_rt_sigprocmask, libc::SIG_UNBLOCK, &raw const mask, 0, size_of::<u64>());
    call!(SYS_tgkill, call!(SYS_getpid), call!(SYS_gettid), signal);
    sys::exit(128 + signal)
}
