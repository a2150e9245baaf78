//! Stack traces: exact ones from the unwind tables, and quick ones from frame pointers.

use super::symbolizer::Location;
use crate::linkage::is_runtime_code;
use crate::sys::{self, PAGE, peek};
use crate::threads;
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int, c_void};
use core::ops::ControlFlow;
use memrezz_abi::channel::KEY_FRAMES;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const MAX_FRAMES: usize = 128;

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
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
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

pub fn are_in_one_module(a: usize, b: usize) -> bool {
    let [a, b] =
        [a, b].map(|address| Location::of(address).map(|location| address - location.offset));
    a == b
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

/// The program's frames. The runtime's own are left out.
#[derive(Default)]
pub struct Trace {
    /// The checked library function that the innermost frame called.
    pub function: Option<&'static CStr>,
    /// An address inside each frame's current instruction.
    pub frames: ArrayVec<usize, MAX_FRAMES>,
}

impl Trace {
    pub fn here(function: Option<&'static CStr>) -> Self {
        let mut trace = Self { function, ..Self::default() };
        walk(|call| trace.add(call));
        trace
    }

    /// From within a signal handler, the stack of the code that the signal stopped.
    pub fn interrupted() -> Self {
        let (mut trace, mut has_begun) = (Self::default(), false);
        walk(|call| {
            has_begun |= call.is_interrupted;
            if has_begun { trace.add(call) } else { ControlFlow::Continue(()) }
        });
        trace
    }

    /// Cheap enough for every allocation. It ends early at code built without frame pointers.
    #[inline(always)]
    pub fn quick(limit: usize) -> Self {
        let (mut trace, mut frame) = (Self::default(), frame_pointer());
        let mut readable_end =
            if threads::is_main_stack(frame) { threads::main_stack().end } else { frame + 16 };
        while trace.frames.len() < limit {
            let [next, address] = peek::<[usize; 2]>(frame);
            let is_done = address < PAGE
                || trace
                    .add(Call { address, stack_pointer: frame, is_interrupted: false })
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

    fn add(&mut self, call: Call) -> ControlFlow<()> {
        let address = call.address - usize::from(!call.is_interrupted);
        if is_runtime_code(address) || self.frames.try_push(address).is_ok() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    pub fn within(self, function: &'static CStr) -> Self {
        Self { function: Some(function), ..self }
    }

    pub fn top(&self) -> usize {
        self.frames.first().copied().unwrap_or(0)
    }

    /// Never 0, and the same wherever the modules are loaded.
    pub fn key(&self, kind: &str) -> u64 {
        let own = self
            .frames
            .iter()
            .filter_map(|&address| Location::outside_c_library(address))
            .take(KEY_FRAMES);
        own.fold(xxh3_64(kind.as_bytes()), |key, location| {
            xxh3_64_with_seed(&location.offset.to_le_bytes(), key)
        }) | 1
    }
}
