//! Keeps the emulator's own work out of a run's time. Otherwise the inputs that reach new code
//! would seem to hang.

use memrezz_rt_core::fuzzer::{channel, shared_memory};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// For the time of a run, until one has been measured.
const FIRST_GUESS: Duration = Duration::from_millis(1);

/// Moves the run's start on by `time`.
pub fn excuse(time: Duration) {
    let later = |started: u64| (started != 0).then(|| started.wrapping_add(time.as_nanos() as u64));
    _ = channel().map(|channel| channel.progress.started.fetch_update(Relaxed, Relaxed, later));
}

fn start() -> u64 {
    channel().map_or(0, |channel| channel.progress.started.load(Relaxed))
}

/// Shared by the server and its workers.
pub struct Clock {
    true_start: u64,
    /// How long the last run took that had no time excused.
    usual_nanoseconds: u64,
}

impl Clock {
    pub fn share() -> &'static mut Self {
        // SAFETY: zeroes are a valid value, and the server uses it only while it has no worker.
        let clock = unsafe { &mut *shared_memory::<Self>() };
        clock.usual_nanoseconds = FIRST_GUESS.as_nanos() as u64;
        clock
    }

    pub fn begin_run(&mut self) {
        self.true_start = start();
    }

    /// The excuses are generous, and must not make a run look quick.
    pub fn correct(&mut self, nanoseconds: &mut u64) {
        if start() == self.true_start {
            self.usual_nanoseconds = *nanoseconds;
        } else {
            *nanoseconds = self.usual_nanoseconds.max(*nanoseconds);
        }
    }
}
