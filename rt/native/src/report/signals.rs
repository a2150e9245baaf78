//! Reports for wild accesses, exhausted stacks and other deadly signals.

use super::{Access, Report, caught_signals, own_stack};
use crate::fault::{Fault, Place};
use crate::options::OPTIONS;
use crate::sys::{self, call, peek};
use crate::{fuzzer, unwind};
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use libc::{REG_EFL, REG_ERR, REG_RBP, REG_RIP, REG_RSP, SIGABRT};
use memrezz_abi::token::{TAG, WORD};
use memrezz_rt_core::heap::space;
use memrezz_rt_core::report::{Registers, Signal, deadly_signals};

static SKIPS: AtomicU32 = AtomicU32::new(0);

pub fn install() {
    let mut action: libc::sigaction = sys::zeroed();
    action.sa_sigaction = on_signal as *const () as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART;
    let keeps_handler = OPTIONS.handle_caught_signals.unwrap_or(fuzzer::is_present());
    deadly_signals().for_each(|signal| caught_signals::install(signal, &action, keeps_handler));
}

extern "C" fn on_signal(number: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let is_sent = info.si_code <= 0;
    // SAFETY: for a signal that was sent, the kernel names the sender.
    if is_sent && number == SIGABRT && unsafe { info.si_pid() } != call!(SYS_getpid) as c_int {
        let mut is_sample = false;
        own_stack::run(&mut || is_sample = Report::sample(unwind::interrupted));
        if is_sample {
            return;
        }
    }
    // SAFETY: for a fault, the kernel sets the address.
    let address = if is_sent { 0 } else { (unsafe { info.si_addr() }) as usize };
    let registers = &mut context.uc_mcontext.gregs;
    let [pc, bp, sp, error] =
        [REG_RIP, REG_RBP, REG_RSP, REG_ERR].map(|name| registers[name as usize] as usize);
    let mut signal = Signal {
        number,
        code: info.si_code,
        address,
        registers: Registers { pc, bp, sp },
        is_store: Some(error & 2 != 0),
        is_jump: false,
    };
    let is_access = signal.is_access();
    if is_access
        && !signal.is_stack_overflow()
        && address % WORD == WORD - 1
        && skip_check(registers)
    {
        return;
    }
    let fault = (is_access && space::contains(address))
        .then(|| Fault { address, place: Place::on_heap(address) })
        .filter(|fault| fault.kind() == "heap-use-after-free");
    signal.is_jump = is_access && !sys::is_readable(pc);
    if fault.is_none() && caught_signals::offer(&signal, info, context) {
        SKIPS.store(0, Relaxed);
        return;
    }
    // A handler that raises a signal again, or aborts, ends the run for the first one.
    caught_signals::report_hidden();
    let registers = &mut context.uc_mcontext.gregs;
    if signal.is_jump && sys::is_readable(sp) {
        // The unwinder can go on from the call that led there.
        (registers[REG_RIP as usize], registers[REG_RSP as usize]) =
            (peek::<i64>(sp) - 1, (sp + WORD) as i64);
    }
    let is_store = signal.is_store == Some(true);
    own_stack::finish(|| match fault {
        Some(fault) => {
            let access = Access { function: None, address, size: 1, is_store };
            super::access_report(access, fault, None, unwind::interrupted)
        }
        None => Report::signal(&signal, unwind::interrupted),
    })
}

/// A wild access faults in its check, which reads another byte. Passing the check lets the access
/// itself fault, with its true address and direction.
fn skip_check(registers: &mut [i64; 23]) -> bool {
    const ZERO_FLAG: i64 = 1 << 6;
    const MOST_SKIPS: u32 = 16;
    let pc = registers[REG_RIP as usize] as usize;
    let length = (sys::is_readable(pc) && sys::is_readable(pc + 8))
        .then(|| check_length(peek(pc)))
        .flatten();
    let Some(length) = length.filter(|_| SKIPS.fetch_add(1, Relaxed) < MOST_SKIPS) else {
        return false;
    };
    registers[REG_RIP as usize] += length as i64;
    registers[REG_EFL as usize] &= !ZERO_FLAG;
    true
}

/// The length of `cmp byte [...], TAG`, if that is what `code` starts with.
fn check_length(code: [u8; 9]) -> Option<usize> {
    let prefix = usize::from(code[0] & 0xF0 == 0x40);
    let (opcode, operands) = (code[prefix], code[prefix + 1]);
    let (mode, operation, has_index) = (operands >> 6, operands >> 3 & 7, operands & 7 == 4);
    let base = if has_index { code[prefix + 2] } else { operands } & 7;
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    let immediate = prefix + 2 + usize::from(has_index) + displacement;
    (opcode == 0x80 && operation == 7 && code[immediate] == TAG).then_some(immediate + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn length(bytes: &[u8]) -> Option<usize> {
        check_length(core::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0x90)))
    }

    #[test]
    fn every_addressing_form_of_the_check_is_measured() {
        let checks: [&[u8]; 4] = [
            &[0x80, 0x38, 0xF7],
            &[0x41, 0x80, 0x7C, 0x24, 0x07, 0xF7],
            &[0x80, 0xBF, 0x07, 0x01, 0, 0, 0xF7],
            &[0x42, 0x80, 0x3C, 0xC5, 0x07, 0, 0, 0, 0xF7],
        ];
        assert!(checks.iter().all(|check| length(check) == Some(check.len())));
    }

    #[test]
    fn other_instructions_are_left_alone() {
        assert_eq!(length(&[0x80, 0x38, 0x41]), None);
        assert_eq!(length(&[0x80, 0x00, 0xF7]), None);
    }
}
