//! The request to stop, which every instance in the process obeys.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// No wait lasts longer than this without a look at the request.
pub const LATENCY: Duration = Duration::from_millis(100);

static REQUESTED: AtomicBool = AtomicBool::new(false);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn request() {
    REQUESTED.store(true, Relaxed);
}

pub fn is_requested() -> bool {
    REQUESTED.load(Relaxed)
}

/// Whether the request came from a signal.
pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

pub fn request_on_signals() -> nix::Result<()> {
    extern "C" fn handle(_signal: i32) {
        INTERRUPTED.store(true, Relaxed);
        request();
    }
    let action = SigAction::new(SigHandler::Handler(handle), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler only stores to atomics.
        let earlier = unsafe { sigaction(signal, &action) }?;
        if signal == Signal::SIGHUP && matches!(earlier.handler(), SigHandler::SigIgn) {
            // SAFETY: this puts back what `nohup` chose, which runs no code.
            unsafe { sigaction(signal, &earlier) }?;
        }
    }
    Ok(())
}

/// The error of work that was given up because of the request.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Stopped;
