//! The runtime's reports. Their layout is [`memrezz_rt_core::report`]'s.

pub mod callbacks;
pub mod caught_signals;
mod describe;
pub mod own_stack;
pub mod signals;
pub mod suppressions;

pub use memrezz_rt_core::report::{Access, FreeError, depot};

use crate::fault::Fault;
use crate::metadata::GlobalObject;
use crate::options::OPTIONS;
use crate::output::{Output, Transcript, lossy, say, text};

use crate::sys::{self, call};
use crate::{fuzzer, loader, threads, unwind};
use core::ffi::CStr;
use core::fmt::Arguments;
use core::ops::Range;
use memrezz_abi::deep::{Check, Decision};
use memrezz_abi::evidence::kind;
use memrezz_rt_core::evidence;
use memrezz_rt_core::heap::slot::Family;
use memrezz_rt_core::report::{
    self, Details, Location, Modules, Process, Registers, Trace, allocator,
};

type Report = report::Report<Native>;
pub type Symbolizer = report::Symbolizer<Native>;

pub struct Leak {
    pub is_direct: bool,
    pub history: u32,
    pub family: Family,
    pub bytes: usize,
    pub objects: usize,
}

/// Of an uninitialised value.
#[derive(Clone)]
pub struct Use {
    /// `None` if it has led to an error.
    pub decision: Option<Decision>,
    pub trace: Trace,
}

/// Where that value's life began.
pub struct Origin {
    /// `None` on the heap.
    pub variable: Option<&'static CStr>,
    pub size: usize,
    pub trace: Trace,
}

/// A process that the runtime is linked into.
pub struct Native;

impl Modules for Native {
    const SHOWS_C_LIBRARY_SOURCE: bool = true;

    fn locate(address: usize) -> Option<Location> {
        loader::locate(address)
    }

    fn locate_outside_c_library(address: usize) -> Option<Location> {
        let c_library = loader::locate(real!(strlen as fn()) as usize)?;
        loader::locate(address).filter(|location| location.base != c_library.base)
    }

    fn stand_in() -> usize {
        sys::syscall_site()
    }
}

impl Process for Native {
    fn thread() -> u32 {
        threads::number()
    }

    fn call_trace() -> Trace {
        unwind::here()
    }

    fn describe(report: &mut Report, address: usize) {
        describe::address(report, address);
    }

    fn transcript() -> Option<&'static mut Transcript> {
        callbacks::transcript()
    }

    fn announce(kind: &str, details: Details) {
        callbacks::announce(kind, details);
    }

    fn conclude(summary: &str) {
        callbacks::conclude(summary);
    }

    fn die() -> ! {
        die()
    }
}

/// The depot's id for the present stack, or 0 if none is kept.
#[inline(always)]
pub fn remember_caller(earlier: u32) -> u32 {
    #[inline(never)]
    fn remember(earlier: u32) -> u32 {
        // A campaign keeps stacks only for leaks, to which a free adds nothing.
        if earlier != 0 && fuzzer::is_served() {
            return earlier;
        }
        if OPTIONS.fast_unwind_on_malloc || fuzzer::is_served() {
            depot::remember::<Native>(earlier, unwind::quick)
        } else {
            depot::remember::<Native>(earlier, unwind::exact)
        }
    }
    if depot::is_enabled() { remember(earlier) } else { 0 }
}

#[cold]
#[inline(never)]
pub fn bad_access(access: Access, fault: Fault) -> ! {
    let check = fault.check();
    deep_access(access, fault, check)
}

/// `check` is the one that has found it, if no plain run would have.
#[cold]
#[inline(never)]
pub fn deep_access(access: Access, fault: Fault, check: Option<Check>) -> ! {
    let trace = || Trace { function: access.function, ..unwind::here() };
    own_stack::finish(|| access_report(access, fault, check, trace))
}

fn access_report(
    access: Access,
    fault: Fault,
    check: Option<Check>,
    trace: impl FnOnce() -> Trace,
) -> ! {
    let mut report = Report::begin(format_args!("{}", fault.kind()), trace, libc::SIGABRT);
    let (pc, bp, sp) = (report.trace.top(), unwind::frame_pointer(), sys::stack_pointer());
    report.access(access, fault.address, Registers { pc, bp, sp });
    describe::place(&mut report, fault.address, &fault.place);
    check.inspect(|&check| report.say_how_to_silence(check));
    report.finish()
}

/// In MSan's layout.
#[cold]
pub fn uninitialized(Use { decision, trace }: Use, origin: Option<Origin>) -> ! {
    own_stack::finish(|| {
        let kind = kind::UNINITIALIZED;
        let mut report = Report::begin(format_args!("{kind}"), || trace, libc::SIGABRT);
        let effect = match decision {
            Some(Decision::Address) => "an address",
            Some(Decision::Output) => "the output",
            Some(_) => "a branch",
            None => "whether the program fails",
        };
        report.headline(format_args!("{kind}: it decides {effect}"));
        report.stack();
        if let Some(Origin { variable, size, trace }) = origin {
            let start = "  Uninitialized value was created by";
            match variable.map(lossy) {
                Some(name) => say!(report.out, "{start} the variable '{name}' in the stack frame"),
                None => say!(report.out, "{start} a heap allocation of {size} bytes"),
            }
            report.other_stack(&trace);
        }
        report.say_how_to_silence(Check::Uninit);
        report.finish()
    })
}

#[cold]
pub fn negative_size(access: Access) -> ! {
    own_stack::finish(|| Report::negative_size(access))
}

#[cold]
#[inline(never)]
pub fn overlap(function: &'static CStr, to: Range<usize>, from: Range<usize>) -> ! {
    own_stack::finish(|| Report::overlap(function, to, from))
}

#[cold]
#[inline(never)]
pub fn bad_free(address: usize, family: Family, error: FreeError) -> ! {
    own_stack::finish(|| Report::bad_free(address, family, error))
}

#[cold]
#[inline(never)]
pub fn out_of_memory(size: usize) -> ! {
    own_stack::finish(|| Report::out_of_memory(size))
}

/// For an error that one sentence and the present stack describe.
#[cold]
#[inline(never)]
pub fn plain(kind: &str, sentence: Arguments) -> ! {
    own_stack::finish(|| Report::plain(kind, sentence, unwind::here))
}

#[cold]
#[inline(never)]
pub fn invalid_pointer_pair(pair @ [left, right]: [usize; 2]) -> ! {
    own_stack::finish(|| {
        let kind = format_args!("invalid-pointer-pair");
        let mut report = Report::begin(kind, unwind::here, libc::SIGABRT);
        report.headline(format_args!("{kind}: {left:#014x} {right:#014x}"));
        report.stack();
        pair.into_iter().for_each(|address| describe::address(&mut report, address));
        report.finish()
    })
}

#[cold]
#[inline(never)]
pub fn two_definitions(pair: [GlobalObject; 2]) -> ! {
    own_stack::finish(|| {
        let kind = format_args!("odr-violation");
        let mut report = Report::begin(kind, unwind::here, libc::SIGABRT);
        report.headline(format_args!("{kind} ({:#014x}):", pair[0].start));
        for (number, object) in (1..).zip(pair) {
            let [name, source] = [object.name(), object.source].map(lossy);
            let file = loader::locate(object.source.as_ptr() as usize).map(|it| it.path());
            let (size, file) = (object.global.size, file.unwrap_or_default());
            say!(report.out, "  [{number}] size={size} '{name}' {source} in {file}");
        }
        report.stack();
        say!(report.out, "HINT: to allow this, set ASAN_OPTIONS=detect_odr_violation=0");
        report.finish()
    })
}

/// `harness` is the address of the function, which has returned.
#[cold]
#[inline(never)]
pub fn overwritten_input(harness: usize, offset: usize) -> ! {
    own_stack::finish(|| {
        let sentence =
            format_args!("the harness changed byte {offset} of its input; give it a copy");
        let trace = || Trace { function: None, frames: [harness].into_iter().collect() };
        Report::plain(kind::OVERWRITTEN_INPUT, sentence, trace)
    })
}

pub fn leaks(leaks: &[Leak]) {
    own_stack::run(&mut || describe_leaks(leaks));
}

fn describe_leaks(leaks: &[Leak]) {
    let trace =
        |leak: &Leak| depot::entry(leak.history).map(|entry| entry.trace).unwrap_or_default();
    let kind = text(format_args!("{}", kind::LEAK));
    let (mut report, name) =
        (Report::open(kind, || trace(&leaks[0]), libc::SIGABRT), OPTIONS.report_name);
    let headline_name = if name == "AddressSanitizer" { "LeakSanitizer" } else { name };
    say!(report.out, "=={}==ERROR: {headline_name}: detected memory leaks\n", call!(SYS_getpid));
    for leak @ Leak { is_direct, family, bytes, objects, .. } in leaks {
        let kind = if *is_direct { "Direct" } else { "Indirect" };
        say!(report.out, "{kind} leak of {bytes} byte(s) in {objects} object(s) allocated from:");
        report.other_stack(&trace(leak).within(allocator(*family)));
    }
    let (bytes, objects) =
        leaks.iter().fold((0, 0), |sum, leak| (sum.0 + leak.bytes, sum.1 + leak.objects));
    if OPTIONS.print_summary || evidence::is_judged() {
        say!(report.out, "SUMMARY: {name}: {bytes} byte(s) leaked in {objects} allocation(s).");
    }
}

pub fn print_stack() {
    own_stack::run(&mut || Symbolizer::start().print(&mut Output::log(), &unwind::here()));
}

pub fn print_place(address: usize) {
    own_stack::run(&mut || describe::address(&mut Report::aside(), address));
}

/// Ends the process after a report.
pub fn die() -> ! {
    callbacks::before_death();
    report::end()
}
