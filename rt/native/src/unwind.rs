//! Stack traces: exact ones from the unwind tables, and quick ones from frame pointers.

use crate::linkage::is_runtime_code;
use crate::sys::{self, PAGE, peek};
use crate::threads;
use core::ffi::{c_int, c_void};
use core::ops::ControlFlow;
use memrezz_rt_core::report::Trace;

/// A call in progress, as its caller sees it.
pub struct Call {
    /// Where the caller goes on.
    pub address: usize,
    pub stack_pointer: usize,
    /// The caller was stopped by a signal at `address`, and made no call.
    pub is_interrupted: bool,
}

type Visitor<'a> = &'a mut dyn FnMut(Call) -> ControlFlow<()>;

#[allow(improper_ctypes)]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Visitor) -> c_int,
        visitor: &mut Visitor,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: &mut c_int) -> usize;
    pub fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    safe fn _Unwind_FindEnclosingFunction(address: usize) -> usize;
}

/// Where it starts, or 0 if no unwind table covers `address`.
pub fn function_at(address: usize) -> usize {
    _Unwind_FindEnclosingFunction(address)
}

/// Visits this thread's calls, innermost first.
pub fn walk(mut visit: impl FnMut(Call) -> ControlFlow<()>) {
    #[allow(improper_ctypes_definitions)]
    extern "C" fn step(context: *mut c_void, visit: &mut Visitor) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: the unwinder passed this context.
        let (address, stack_pointer) =
            unsafe { (_Unwind_GetIPInfo(context, &mut is_interrupted), _Unwind_GetCFA(context)) };
        // On an overwritten stack, the unwinder would fault at an address that is not code.
        let is_code = sys::is_readable(address);
        (!is_code
            || visit(Call { address, stack_pointer, is_interrupted: is_interrupted != 0 })
                .is_break())
        .into()
    }
    // SAFETY: `step` gets the visitor back with its own type.
    unsafe { _Unwind_Backtrace(step, &mut (&mut visit as Visitor)) };
}

#[inline(always)]
pub fn frame_pointer() -> usize {
    let address;
    // SAFETY: reads a register. The runtime is built with frame pointers.
    unsafe {
        core::arch::asm!("mov {}, rbp", out(reg) address, options(nomem, nostack, preserves_flags))
    };
    address
}

/// Visits the frames that [`here`] would have.
pub fn walk_program(mut visit: impl FnMut(usize) -> ControlFlow<()>) {
    walk(|call| match call.address - usize::from(!call.is_interrupted) {
        address if is_runtime_code(address) => ControlFlow::Continue(()),
        address => visit(address),
    });
}

pub fn here() -> Trace {
    let mut trace = Trace::default();
    walk(|call| add(&mut trace, call));
    trace
}

/// As [`quick`], through any code.
#[inline(never)]
pub fn exact(limit: usize) -> Trace {
    let mut trace = here();
    trace.frames.truncate(limit);
    trace
}

/// From within a signal handler, the stack of the code that the signal stopped.
pub fn interrupted() -> Trace {
    from_first(|call| call.is_interrupted).unwrap_or_default()
}

/// The same, if this thread is still within the handler of a signal that stopped it at `pc`.
pub fn interrupted_at(pc: usize) -> Option<Trace> {
    from_first(|call| call.is_interrupted && call.address == pc)
}

fn from_first(is_start: impl Fn(&Call) -> bool) -> Option<Trace> {
    let (mut trace, mut has_begun) = (Trace::default(), false);
    walk(|call| {
        has_begun |= is_start(&call);
        if has_begun { add(&mut trace, call) } else { ControlFlow::Continue(()) }
    });
    has_begun.then_some(trace)
}

/// Cheap enough for every allocation. It ends early at code built without frame pointers.
#[inline(always)]
pub fn quick(limit: usize) -> Trace {
    let (mut trace, mut frame) = (Trace::default(), frame_pointer());
    let mut readable_end =
        if threads::is_main_stack(frame) { threads::main_stack().end } else { frame + 16 };
    while trace.frames.len() < limit {
        let [next, address] = peek::<[usize; 2]>(frame);
        let is_done = address < PAGE
            || add(&mut trace, Call { address, stack_pointer: frame, is_interrupted: false })
                .is_break();
        if is_done || next <= frame || !next.is_multiple_of(16) {
            break;
        }
        if next >= readable_end {
            if threads::is_main_stack(frame) || !sys::is_readable(next) {
                break;
            }
            readable_end = sys::round_up(next + 1, PAGE);
        }
        frame = next;
    }
    trace
}

fn add(trace: &mut Trace, call: Call) -> ControlFlow<()> {
    let address = call.address - usize::from(!call.is_interrupted);
    if is_runtime_code(address) || trace.frames.try_push(address).is_ok() {
        ControlFlow::Continue(())
    } else {
        ControlFlow::Break(())
    }
}
