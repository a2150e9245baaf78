//! The request to stop, which every instance in the process obeys, and the end of one instance.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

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

/// The moment at which a campaign ended, for the threads that work on after it.
#[derive(Clone, Default)]
pub(crate) struct End(Arc<OnceLock<Instant>>);

impl End {
    pub fn mark(&self) {
        self.0.get_or_init(Instant::now);
    }

    pub fn wait(&self) {
        self.0.wait();
    }

    pub fn is_past_by(&self, time: Duration) -> bool {
        self.0.get().is_some_and(|end| end.elapsed() > time)
    }
}
