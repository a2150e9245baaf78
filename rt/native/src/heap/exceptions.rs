//! `catch (...)`, which Rust lacks for C++'s exceptions.

use crate::frames::jumps::_Unwind_SetIP;
use core::ffi::c_int;

const SEARCH_PHASE: c_int = 1;
const HANDLER_FRAME: c_int = 4;
const HANDLER_FOUND: c_int = 6;
const INSTALL_CONTEXT: c_int = 7;
const CONTINUE_UNWIND: c_int = 8;

unsafe extern "C" {
    /// Returns `function(a, b)`, or 0 if that throws.
    #[link_name = "memrezz_or_null"]
    pub safe fn or_null(
        a: usize,
        b: usize,
        function: extern "C" fn(usize, usize) -> usize,
    ) -> usize;
    #[link_name = "memrezz_caught"]
    safe fn caught();
    safe fn _Unwind_SetGR(context: usize, register: c_int, value: usize);
}

core::arch::global_asm!(
    ".pushsection .text.memrezz_or_null, \"ax\"",
    ".globl memrezz_or_null, memrezz_caught",
    ".hidden memrezz_or_null, memrezz_caught",
    ".type memrezz_or_null, @function",
    "memrezz_or_null:",
    ".cfi_startproc",
    ".cfi_personality 0x1b, {personality}", // As a 32-bit distance.
    "    push rbp",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rbp, -16",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    call rdx",
    "    jmp 1f",
    "memrezz_caught:",
    "    mov rdi, rax",
    "    call {dispose}",
    "    xor eax, eax",
    "1:  pop rbp",
    "    .cfi_def_cfa rsp, 8",
    "    ret",
    ".cfi_endproc",
    ".size memrezz_or_null, . - memrezz_or_null",
    ".popsection",
    personality = sym personality,
    dispose = sym dispose,
);

/// What the unwinder asks about that frame. A thread's cancellation has no search and no handler.
extern "C" fn personality(
    _: c_int,
    actions: c_int,
    _: u64,
    exception: usize,
    context: usize,
) -> c_int {
    const RAX: c_int = 0;
    if actions & SEARCH_PHASE != 0 {
        HANDLER_FOUND
    } else if actions & HANDLER_FRAME != 0 {
        _Unwind_SetGR(context, RAX, exception);
        linked!(_Unwind_SetIP as fn(usize, usize))(context, caught as *const () as usize);
        INSTALL_CONTEXT
    } else {
        CONTINUE_UNWIND
    }
}

extern "C" fn dispose(exception: usize) {
    let begin = weak_function!("__cxa_begin_catch" as fn(usize) -> usize);
    if let Some((begin, end)) = begin.zip(weak_function!("__cxa_end_catch" as fn())) {
        begin(exception);
        end();
    }
}
