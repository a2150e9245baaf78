//! Variable argument lists, which stable Rust cannot take.

use crate::sys::{peek, round_up};

const INTEGER_REGISTERS_END: u32 = 6 * 8;
const VECTOR_REGISTERS_END: u32 = INTEGER_REGISTERS_END + 8 * 16;

/// What a `va_list` argument points to. Copying it is `va_copy`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    vector_offset: u32,
    stack: usize,
    registers: usize,
}

impl VaList {
    pub fn integer(&mut self) -> usize {
        if self.integer_offset < INTEGER_REGISTERS_END {
            self.integer_offset += 8;
            peek(self.registers + self.integer_offset as usize - 8)
        } else {
            self.stack += 8;
            peek(self.stack - 8)
        }
    }

    pub fn double(&mut self) -> usize {
        if self.vector_offset < VECTOR_REGISTERS_END {
            self.vector_offset += 16;
            peek(self.registers + self.vector_offset as usize - 16)
        } else {
            self.stack += 8;
            peek(self.stack - 8)
        }
    }

    pub fn long_double(&mut self) -> usize {
        self.stack = round_up(self.stack, 16) + 16;
        peek(self.stack - 16)
    }
}

/// Exports functions that pass their variable arguments on as a `va_list`. The number is the count
/// of their fixed arguments.
macro_rules! variadic {
    ($($name:ident($fixed:tt) => $with_list:ident,)*) => {$(
        core::arch::global_asm!(
            concat!(".pushsection .text.memrezz_", stringify!($name), ", \"ax\""),
            concat!(".globl __memrezz_export_", stringify!($name)),
            concat!(".type __memrezz_export_", stringify!($name), ", @function"),
            concat!("__memrezz_export_", stringify!($name), ":"),
            ".cfi_startproc",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "sub rsp, 208",
            "mov [rsp + 8], rsi",
            "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx",
            "mov [rsp + 32], r8",
            "mov [rsp + 40], r9",
            ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
            "movaps [rsp + 48 + 16 * \\index], xmm\\index",
            ".endr",
            concat!("mov dword ptr [rsp + 176], 8 * ", $fixed),
            "mov dword ptr [rsp + 180], 48",
            "lea rax, [rbp + 16]",
            "mov [rsp + 184], rax",
            "mov [rsp + 192], rsp",
            concat!("lea ", variadic!(@register $fixed), ", [rsp + 176]"),
            "call {}",
            "leave",
            ".cfi_def_cfa rsp, 8",
            "ret",
            ".cfi_endproc",
            ".popsection",
            sym $with_list,
        );
    )*};
    (@register 1) => { "rsi" };
    (@register 2) => { "rdx" };
    (@register 3) => { "rcx" };
    (@register 4) => { "r8" };
    (@register 5) => { "r9" };
}
pub(super) use variadic;
