//! Tells a run that is slow from one that has been kept waiting for a core.

use nix::time::ClockId;
use procfs::process::Process;
use std::time::Duration;

/// What a worker had used when a batch began.
pub struct CpuTime {
    worker: u32,
    used: Duration,
}

impl CpuTime {
    pub fn of(worker: u32) -> Self {
        Self { worker, used: used_by(worker).unwrap_or_default() }
    }

    /// The least that the current run has had, if the worker's `earlier` runs in the batch took all
    /// their time on a core. `None` unless it is waiting for one: a run that sleeps goes by the clock.
    pub fn of_waiting_run(&self, worker: u32, earlier: Duration) -> Option<Duration> {
        let state = Process::new(worker.try_into().ok()?).ok()?.stat().ok()?.state;
        let before = if worker == self.worker { self.used + earlier } else { earlier };
        Some(used_by(worker)?.saturating_sub(before)).filter(|_| state == 'R')
    }
}

fn used_by(worker: u32) -> Option<Duration> {
    let worker = i32::try_from(worker).ok().filter(|&number| number > 0)?;
    // What `clock_getcpuclockid` gives, without its system call for each batch.
    Some(ClockId::from_raw(!worker << 3 | 2).now().ok()?.into())
}
