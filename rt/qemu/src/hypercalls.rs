//! Answers the guest library.

use crate::qemu::{Cpu, Shape};
use crate::strings::{self, FUNCTIONS};
use crate::{faults, heap, modules, report, server, thread};
use memrezz_abi::emulation::{self, CALL_MARK, Hypercall};
use memrezz_rt_core::fuzzer;
use memrezz_rt_core::heap::fresh::Contents;
use memrezz_rt_core::heap::object_at;
use memrezz_rt_core::heap::slot::Family;
use memrezz_rt_core::report::deadly_signals;
use memrezz_rt_core::sys::{peek, poke};
use std::mem::offset_of;

/// `struct call` of `guest.h`.
#[repr(C)]
struct Call {
    operation_then_result: usize,
    caller: usize,
    arguments: [usize; 4],
}

/// The guest has just stored the operation at the start of its [`Call`].
#[unsafe(naked)]
pub extern "C" fn on_doorbell(_: Cpu, _: Shape, _call: usize, _: usize) {
    // Passes its return address as the last argument.
    std::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym answer);
}

extern "C" fn answer(cpu: Cpu, _: Shape, call: usize, return_address: usize) {
    let Some(operation) = marked_operation(call) else { return };
    let (thread, arguments) = (thread::of(cpu), call + offset_of!(Call, arguments));
    // One at a time, as they were stored: a wider load would stall.
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| {
        // SAFETY: the guest library has just written its call there.
        unsafe { (arguments as *const usize).add(index).read_volatile() }
    });
    let caller = peek(call + offset_of!(Call, caller));
    let leave = |values: [usize; 2]| poke(arguments, values);
    let allocated = |object: Option<usize>| {
        let pages = object.map_or(0..0, heap::unexposed);
        leave([pages.start, pages.len()]);
        object.unwrap_or(0)
    };
    let hypercall = Hypercall::from_number(operation as u32).unwrap_or(Hypercall::Function);
    // A fault's report needs the call that was interrupted.
    if hypercall != Hypercall::Fault {
        (thread.caller, thread.function) = (caller, None);
    }
    let mut result = 0;
    match hypercall {
        Hypercall::Function => {
            let (function, perform) = FUNCTIONS[operation - Hypercall::Function as usize];
            thread.function = Some(function);
            let call = strings::Call { function, caller };
            result = faults::for_guest(return_address, || perform(&call, [a, b, c, d]));
            thread.function = None;
        }
        Hypercall::Allocate | Hypercall::AllocateZeroed => {
            let is_zeroed = hypercall == Hypercall::AllocateZeroed;
            let contents = if is_zeroed { Contents::Zeroes } else { Contents::Unset };
            result = allocated(heap::allocate(thread, a, b, family(c), contents));
        }
        Hypercall::Reallocate => result = allocated(heap::reallocate(thread, a, b)),
        Hypercall::Free => heap::free(thread, a, family(b), (c != usize::MAX).then_some(c)),
        Hypercall::UsableSize => result = object_at(a).map_or(0, |object| object.len()),
        Hypercall::Exposed => heap::note_exposed(a..a + b),
        Hypercall::SameModule => {
            result = modules::at(b).is_some_and(|it| it.image.contains(&a)).into()
        }
        Hypercall::Unwind => thread.unwind_to(a),
        Hypercall::Fault => report::fault(thread, a as i32, b, c),
        Hypercall::Hello => {
            faults::watch();
            // Both guests number the signals as the host does.
            leave([deadly_signals().map(|signal| 1 << (signal - 1)).sum(), 0]);
            result = fuzzer::is_present().into();
        }
        Hypercall::Suspends => result = server::suspends(a != 0).into(),
        Hypercall::Greet => server::greet(Some(a as i32), b),
        Hypercall::EndRun => result = server::end_run(a as u8).into(),
    }
    poke(call, result);
}

/// A word that is not aligned may end in a page that is not mapped.
fn marked_operation(call: usize) -> Option<usize> {
    let word = call.is_multiple_of(align_of::<Call>()).then(|| peek::<usize>(call))?;
    (word >> 32 == CALL_MARK as usize).then_some(word as u32 as usize)
}

fn family(number: usize) -> Family {
    match emulation::Family::from_number(number as u32).unwrap_or_default() {
        emulation::Family::Malloc => Family::Malloc,
        emulation::Family::New => Family::New,
        emulation::Family::NewArray => Family::NewArray,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_aligned_word_with_the_mark_is_a_hypercall() {
        let mark = (CALL_MARK as usize) << 32;
        // The last two hold the mark four bytes into the first of them.
        let words = [mark | 11, 11, 11 << 32, CALL_MARK as usize];
        let at = |offset: usize| marked_operation(words.as_ptr() as usize + offset);
        assert_eq!([0, 8, 20].map(at), [Some(11), None, None]);
    }
}
