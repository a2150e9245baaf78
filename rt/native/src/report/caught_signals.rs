//! Deadly signals for which the program has a handler of its own.
//!
//! The runtime's handler stays in place and calls the program's. A handler that mends the fault and
//! returns, as a garbage collector's does, or that jumps out of a probe, has handled it. One that
//! ends the process has only hidden a crash, and so has one that jumps away from a wild access.

use super::{Report, own_stack};
use crate::options::SIGNALS;
use crate::sync::Setting;
use crate::sys::{self, PAGE, call};
use crate::unwind;
use core::ffi::c_int;
use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIG_DFL, SIG_IGN, SIGABRT};
use memrezz_rt_core::report::{Signal, Trace};

type Action = libc::sigaction;

/// A handler that returns this often to an access of no memory will never mend it.
const MOST_FUTILE_RETURNS: u32 = 100;

/// What the program believes to be installed, for the signals that the runtime keeps.
static ACTIONS: [Setting<Option<Action>>; SIGNALS] = [const { Setting::new(None) }; SIGNALS];
/// The last signal whose handler has not returned, and its stack if it was a wild access.
static UNFINISHED: Setting<Option<(Signal, Option<Trace>)>> = Setting::new(None);
static HAS_RUN_HANDLER: Setting<bool> = Setting::new(false);
static FUTILE_RETURNS: Setting<u32> = Setting::new(0);

pub fn install(signal: c_int, action: &Action, keeps_it: bool) {
    let mut earlier = sys::zeroed();
    real_sigaction(signal, action, &mut earlier);
    ACTIONS[signal as usize].set(keeps_it.then_some(earlier));
}

fn real_sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    real!(sigaction as fn(c_int, *const Action, *mut Action) -> c_int)(signal, new, old)
}

fn kept(signal: c_int) -> Option<Action> {
    **ACTIONS.get(signal as usize)?
}

/// Returns whether the program has dealt with the signal, and may go on.
pub fn offer(signal: &Signal, info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let Some(action) = kept(signal.number) else { return false };
    match action.sa_sigaction {
        SIG_DFL => return false,
        SIG_IGN => return signal.code <= 0 && signal.number != SIGABRT,
        _ => {}
    }
    if action.sa_flags & SA_RESETHAND != 0 {
        ACTIONS[signal.number as usize].set(Some(sys::zeroed()));
    }
    let is_first_fault = !matches!(*UNFINISHED, Some((_, Some(_))));
    if is_first_fault {
        note_unfinished(signal);
    }
    HAS_RUN_HANDLER.set(true);
    block_during_handler(signal.number, &action);
    type Handler = extern "C" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t);
    // SAFETY: the program installed this handler. A plain one ignores the further arguments.
    let handler = unsafe { core::mem::transmute::<usize, Handler>(action.sa_sigaction) };
    handler(signal.number, info, context);
    if is_first_fault {
        UNFINISHED.set(None);
    }
    let pc = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    let is_futile =
        signal.is_access() && pc == signal.registers.pc && !sys::is_mapped(signal.address);
    FUTILE_RETURNS.set(if is_futile { *FUTILE_RETURNS + 1 } else { 0 });
    // `abort` goes on to end the process.
    signal.number != SIGABRT && *FUTILE_RETURNS < MOST_FUTILE_RETURNS
}

pub fn has_run_handler() -> bool {
    *HAS_RUN_HANDLER
}

fn note_unfinished(signal: &Signal) {
    /// `si_code` for an address with no mapping. Guard pages and barriers have one.
    const UNMAPPED: c_int = 1;
    let is_probe = signal.is_store != Some(true) && signal.address >= PAGE;
    let is_wild = signal.number == libc::SIGSEGV
        && !signal.is_stack_overflow()
        && (signal.code == libc::SI_KERNEL || signal.code == UNMAPPED && !is_probe);
    if is_wild {
        own_stack::run(&mut || UNFINISHED.set(Some((*signal, Some(unwind::interrupted())))));
    } else {
        UNFINISHED.set(Some((*signal, None)));
    }
}

/// As the kernel would have. Returning from the runtime's handler undoes it.
fn block_during_handler(signal: c_int, action: &Action) {
    let own = u64::from(action.sa_flags & SA_NODEFER == 0) << (signal - 1);
    // A snapshot worker's system calls need `SIGSYS`.
    let mask =
        (sys::peek::<u64>(&raw const action.sa_mask as usize) | own) & !(1 << (libc::SIGSYS - 1));
    call!(SYS_rt_sigprocmask, libc::SIG_BLOCK, &raw const mask, 0, sys::MASK_BYTES);
}

/// For when a run ends, however it does. Reports a signal that the program's handler has hidden.
#[inline]
pub fn report_hidden() {
    if let Some((signal, trace)) = &*UNFINISHED {
        own_stack::run(&mut || {
            let pc = signal.registers.pc;
            if let Some(trace) = trace.clone().or_else(|| unwind::interrupted_at(pc)) {
                Report::signal(signal, || trace)
            }
        });
        UNFINISHED.set(None);
    }
}

/// For `signal` and its kin.
fn set_handler(signal: c_int, handler: usize, flags: c_int) -> Option<usize> {
    let earlier = kept(signal)?.sa_sigaction;
    let action = Action { sa_sigaction: handler, sa_flags: flags, ..sys::zeroed() };
    ACTIONS[signal as usize].set(Some(action));
    Some(earlier)
}

macro_rules! simple_forms {
    ($($name:ident = $flags:expr,)*) => { export! {$(
        fn $name(number: c_int, handler: usize) -> usize {
            set_handler(number, handler, $flags)
                .unwrap_or_else(|| real!($name as fn(c_int, usize) -> usize)(number, handler))
        }
    )*} };
}

simple_forms! {
    signal = SA_RESTART,
    bsd_signal = SA_RESTART,
    sysv_signal = SA_RESETHAND | SA_NODEFER,
    __sysv_signal = SA_RESETHAND | SA_NODEFER,
}

export! {
    fn sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int {
        let Some(earlier) = kept(number) else { return real_sigaction(number, new, old) };
        if !new.is_null() {
            ACTIONS[number as usize].set(Some(sys::peek(new as usize)));
        }
        if !old.is_null() {
            sys::poke(old as usize, earlier);
        }
        0
    }
}
