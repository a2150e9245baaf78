//! A stack for reports, which need more than a small thread, a coroutine or a signal stack has left.

use crate::sys::{self, call};
use core::arch::naked_asm;

const BYTES: usize = 256 << 10;

type Task<'a> = &'a mut dyn FnMut();

/// Runs `task` on a new stack, from which the unwinder finds its way back to the caller's.
#[inline(never)]
pub fn run(mut task: Task) {
    #[allow(improper_ctypes_definitions)]
    extern "C" fn enter(task: &mut Task) {
        task();
    }
    let Some(stack) = sys::reserve(BYTES) else { return task() };
    // SAFETY: the memory is fresh, and its end is aligned.
    unsafe { call_on(&mut task, enter, stack + BYTES) };
    call!(SYS_munmap, stack, BYTES);
}

/// For a report that ends the process.
#[inline(always)]
pub fn finish(report: impl FnOnce()) -> ! {
    let mut report = Some(report);
    run(&mut || report.take().map_or((), |report| report()));
    unreachable!("a report ends the process")
}

/// # Safety
/// `stack_top` is aligned to 16 bytes, with unused memory below it.
#[allow(improper_ctypes_definitions)]
#[unsafe(naked)]
unsafe extern "C" fn call_on(task: &mut Task, enter: extern "C" fn(&mut Task), stack_top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
