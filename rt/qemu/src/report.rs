//! Reports on the guest. Their layout is [`memrezz_rt_core::report`]'s.

use crate::decode;
use crate::feedback::edges;
use crate::modules::{self, Module, Role};
use crate::settings::SETTINGS;
use crate::thread::{self, Thread};
use memrezz_abi::emulation::{Architecture, REPORT_NOTE};
use memrezz_rt_core::heap::slot::State;
use memrezz_rt_core::heap::{self, space};
use memrezz_rt_core::output::say;
use memrezz_rt_core::report::{
    self, Access, Location, MAX_FRAMES, Modules, Process, Registers, Signal, Trace, depot,
};
use memrezz_rt_core::sys::{self, peek};

pub type Report = report::Report<Guest>;

pub struct Guest;

/// A module that has been unloaded still explains the stacks of its time.
fn module_at(address: usize) -> Option<&'static Module> {
    let module =
        modules::at(address).or_else(|| modules::all().find(|it| it.image.contains(&address)));
    module.filter(|module| !module.path.is_empty())
}

impl Modules for Guest {
    /// Triage tells the C library's frames by their module.
    const SHOWS_C_LIBRARY_SOURCE: bool = false;

    fn locate(address: usize) -> Option<Location> {
        let &Module { path, base, .. } = module_at(address)?;
        Some(Location { name: path, base, offset: address.wrapping_sub(base) })
    }

    fn locate_outside_c_library(address: usize) -> Option<Location> {
        module_at(address).filter(|it| !it.is_c_library() && it.role != Role::GuestLibrary)?;
        Self::locate(address)
    }

    fn stand_in() -> usize {
        modules::all().find(|it| it.role == Role::GuestLibrary).map_or(0, |it| it.image.start)
    }
}

impl Process for Guest {
    fn thread() -> u32 {
        thread::current().number
    }

    fn call_trace() -> Trace {
        shown(thread::current().call_trace(MAX_FRAMES))
    }

    /// A campaign keeps no stacks. The last block tells who called into a library.
    fn context() -> u64 {
        edges::last_block().into()
    }

    fn describe(report: &mut Report, address: usize) {
        if space::contains(address) {
            report.describe_nearest(address, address);
        }
    }

    fn remark(report: &mut Report) {
        say!(report.out, "{REPORT_NOTE} ({}).", SETTINGS.architecture.name());
    }
}

/// The depot's id for the present hypercall's stack, or 0 if none is kept.
#[inline]
pub fn remember_caller(thread: &Thread, earlier: u32) -> u32 {
    if !depot::is_enabled() {
        return 0;
    }
    depot::remember::<Guest>(earlier, |limit| thread.call_trace(limit))
}

/// The guest library's frames say nothing about the program.
fn shown(mut trace: Trace) -> Trace {
    trace.frames.retain(|site| module_at(*site).is_none_or(|it| it.role != Role::GuestLibrary));
    trace
}

/// `bad` is the access's first bad byte. Without a `pc`, the access is its function's.
#[cold]
pub fn bad_access(access: Access, bad: usize, pc: Option<usize>) -> ! {
    let is_freed = heap::nearest(bad)
        .is_some_and(|slot| slot.record().state != State::Live && slot.object().contains(&bad));
    let kind = if is_freed { "heap-use-after-free" } else { "heap-buffer-overflow" };
    let thread = thread::current();
    let trace = || match pc {
        Some(_) => shown(thread.trace(pc, MAX_FRAMES)),
        None => Trace { function: access.function, ..Guest::call_trace() },
    };
    let mut report = Report::begin(format_args!("{kind}"), trace, libc::SIGABRT);
    let registers = Registers { pc: report.trace.top(), bp: 0, sp: thread.stack_pointer() };
    report.access(access, bad, registers);
    report.describe_nearest(bad, bad);
    report.finish()
}

/// `information` and `context` are the guest's `siginfo_t` and `ucontext_t`.
pub fn fault(thread: &Thread, number: i32, information: usize, context: usize) -> ! {
    let code = peek::<i32>(information + 8);
    let address = if code > 0 { peek(information + 16) } else { 0 };
    let (registers, is_store) = interrupted_state(context);
    let mut signal = Signal { number, code, address, registers, is_store, is_jump: false };
    if thread.function.is_some() {
        Report::signal(&signal, Guest::call_trace);
    }
    signal.is_jump =
        signal.is_access() && (address == registers.pc || !sys::is_readable(registers.pc));
    if SETTINGS.architecture == Architecture::Aarch64 && !signal.is_jump && signal.is_access() {
        signal.is_store = Some(decode::aarch64::is_store(peek(registers.pc)));
    }
    let top = (!signal.is_jump).then_some(registers.pc);
    Report::signal(&signal, || shown(thread.trace(top, MAX_FRAMES)))
}

/// The registers, and whether the fault was a store's if they tell.
fn interrupted_state(context: usize) -> (Registers, Option<bool>) {
    match SETTINGS.architecture {
        Architecture::X86_64 => {
            use libc::{REG_ERR, REG_RBP, REG_RIP, REG_RSP};
            let [pc, bp, sp, error] = [REG_RIP, REG_RBP, REG_RSP, REG_ERR]
                .map(|register| peek::<usize>(context + 40 + 8 * register as usize));
            (Registers { pc, bp, sp }, Some(error & 2 != 0))
        }
        Architecture::Aarch64 => {
            let [bp, _link, sp, pc] = peek::<[usize; 4]>(context + 184 + 8 * 29);
            (Registers { pc, bp, sp }, None)
        }
    }
}
