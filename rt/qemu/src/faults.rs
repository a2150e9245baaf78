//! Hands the guest a fault in a string function, which the plugin performs for it.
//!
//! QEMU 10 takes a fault outside its translated code for a bug of its own, and dies. So it is
//! shown the place from which that code called the plugin.

use libc::{REG_RIP, SIGBUS, SIGSEGV, c_int, siginfo_t, ucontext_t};
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys;
use std::cell::Cell;

type Handler = extern "C" fn(c_int, *mut siginfo_t, &mut ucontext_t);

/// It has one handler for all signals.
static QEMUS_HANDLER: Setting<Option<Handler>> = Setting::new(None);

thread_local! {
    /// 0 unless the plugin is at work for the guest.
    static RETURN_ADDRESS: Cell<usize> = const { Cell::new(0) };
}

/// Once QEMU has set its handler, which the guest's own never replace.
pub fn watch() {
    for signal in [SIGSEGV, SIGBUS] {
        let mut action: libc::sigaction = sys::zeroed();
        // SAFETY: both handlers have the signature that `SA_SIGINFO` asks for.
        unsafe {
            libc::sigaction(signal, std::ptr::null(), &mut action);
            QEMUS_HANDLER.set(std::mem::transmute::<usize, Option<Handler>>(action.sa_sigaction));
            action.sa_sigaction = on_fault as *const () as usize;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// `return_address` is that of QEMU's call of the plugin.
#[inline(always)]
pub fn for_guest<T>(return_address: usize, work: impl FnOnce() -> T) -> T {
    RETURN_ADDRESS.with(|address| {
        address.set(return_address);
        let result = work();
        address.set(0);
        result
    })
}

extern "C" fn on_fault(signal: c_int, information: *mut siginfo_t, context: &mut ucontext_t) {
    let (return_address, place) =
        (RETURN_ADDRESS.take(), context.uc_mcontext.gregs[REG_RIP as usize]);
    if return_address != 0 {
        // Within the call, so that QEMU finds the guest's instruction.
        context.uc_mcontext.gregs[REG_RIP as usize] = return_address as i64 - 1;
    }
    QEMUS_HANDLER.inspect(|handler| handler(signal, information, context));
    // It returns if it had only protected a page of code, and the access is to be repeated.
    if return_address != 0 {
        context.uc_mcontext.gregs[REG_RIP as usize] = place;
        RETURN_ADDRESS.set(return_address);
    }
}
