//! Leaving the program's stack, and coming back to it any number of times.

use core::arch::naked_asm;

/// The program's stack pointer. Its callee-saved registers lie on that stack.
#[derive(Default)]
#[repr(transparent)]
pub struct Suspended(usize);

type Task = extern "C" fn(usize) -> !;

/// Runs `task` on another stack, and returns each time that the program is resumed.
///
/// # Safety
/// `stack_top` is aligned to 16 bytes, with unused memory below it.
#[unsafe(naked)]
pub unsafe extern "C" fn suspend(program: *mut Suspended, stack_top: usize, task: Task) {
    naked_asm!(
        ".irp register, rbp, rbx, r12, r13, r14, r15, rax",
        "push \\register",
        ".endr",
        "stmxcsr [rsp]",
        "fnstcw [rsp + 4]",
        "mov [rdi], rsp",
        "jmp {}",
        sym switch,
    )
}

/// Abandons this stack.
///
/// # Safety
/// As for [`suspend`].
#[unsafe(naked)]
pub unsafe extern "C" fn switch(argument: usize, stack_top: usize, task: Task) -> ! {
    naked_asm!("mov rsp, rsi", "xor ebp, ebp", "call rdx", "ud2")
}

impl Suspended {
    /// Call only while the program's stack is as it was when suspended.
    #[unsafe(naked)]
    pub extern "C" fn resume(&self) -> ! {
        naked_asm!(
            "mov rsp, [rdi]",
            "fninit",
            "ldmxcsr [rsp]",
            "fldcw [rsp + 4]",
            ".irp register, rax, r15, r14, r13, r12, rbx, rbp",
            "pop \\register",
            ".endr",
            "ret",
        )
    }
}
