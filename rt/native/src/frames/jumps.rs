//! `longjmp` and exceptions, which leave frames without running their exits.
//!
//! Instrumented code cleans up where it lands, but the landing may be anywhere.

use super::{abandon_below, fake_stack, is_in_use_here};
use crate::sys::{peek, stack_pointer};
use crate::unwind::_Unwind_GetCFA;
use core::ffi::c_void;

/// The C library scrambles the pointers in a `jmp_buf` with a key of the process.
fn stack_pointer_in(buffer: usize) -> usize {
    const STACK_POINTER: usize = 6;
    let key: usize;
    // SAFETY: reads a word of the thread's control block.
    unsafe { core::arch::asm!("mov {}, fs:0x30", out(reg) key, options(nostack, readonly, pure)) };
    peek::<[usize; 8]>(buffer)[STACK_POINTER].rotate_right(17) ^ key
}

fn jump_to(landing: usize) {
    abandon_below(landing);
    if is_in_use_here(landing) {
        fake_stack::leave_within(stack_pointer()..landing);
    }
}

prefaced! {
    fn longjmp(arguments) { jump_to(stack_pointer_in(arguments[0])) }
    fn _longjmp(arguments) { jump_to(stack_pointer_in(arguments[0])) }
    fn siglongjmp(arguments) { jump_to(stack_pointer_in(arguments[0])) }
    fn __longjmp_chk(arguments) { jump_to(stack_pointer_in(arguments[0])) }
}

export! {
    /// Every language calls this for the frame in which an exception is about to land.
    fn _Unwind_SetIP(context: usize, address: usize) {
        // SAFETY: the unwinder has passed this context to the caller.
        let landing = unsafe { _Unwind_GetCFA(context as *mut c_void) };
        abandon_below(landing);
        if is_in_use_here(landing) {
            fake_stack::close_within(stack_pointer()..landing);
        }
        real!(_Unwind_SetIP as fn(usize, usize))(context, address);
    }
}
