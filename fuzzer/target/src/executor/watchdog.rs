//! Waits for a server's runs, and ends one that passes its limits.

use super::cpu_time::CpuTime;
use super::interface::Request;
use super::server::{Reply, Server};
use crate::memory::{MemoryLimit, resident_bytes};
use crate::stop;
use crate::verdict::{End, EvidenceFile};
use memrezz_abi::channel::{FAILED, Progress};
use nix::sys::signal::Signal;
use nix::time::{ClockId, clock_gettime};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A killed worker that takes longer than this to be reported has taken its server with it.
const KILL_PATIENCE: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(10);
/// Making a worker is not part of its first run, and may take this much longer.
const WORKER_PATIENCE: Duration = Duration::from_millis(500);

/// A run that waits for a core may be overdue by this many time-outs, or by the least.
const MOST_DELAYS: u32 = 10;
const LEAST_DELAY: Duration = Duration::from_millis(200);

pub const KILLED: End = End::Signalled(Signal::SIGKILL as i32);

/// How the last run of a request ended.
pub enum Served {
    Finished,
    Failed(End),
    ServerGone(End),
}

pub struct Watchdog<'a> {
    pub server: &'a mut Server,
    /// The server's own.
    pub start: usize,
    pub evidence: &'a EvidenceFile,
    pub request: Request,
    pub memory_limit: MemoryLimit,
    /// What start-up and earlier runs have made resident, which is not this run's doing.
    pub resident_before: u64,
}

impl Watchdog<'_> {
    /// Sends the request. With no reply yet, it also returns why the run is to be ended.
    pub fn await_batch(&mut self, runs: usize, progress: &Progress) -> (Reply, Option<End>) {
        let cpu_time = CpuTime::of(progress.workers[self.start].load(Relaxed));
        if !self.server.send(0) {
            return (Reply::Gone, None);
        }
        let (asked, timeout) = (monotonic_time(), self.request.timeout);
        // The target may write any start time, so the batch as a whole has a limit too.
        let limit = asked + WORKER_PATIENCE + timeout * (runs as u32 + 1);
        let mut patience = timeout;
        loop {
            let reply = self.server.reply(patience.min(stop::LATENCY));
            if !matches!(reply, Reply::NotYet) {
                return (reply, None);
            }
            let started = match progress.started.load(Relaxed) {
                0 => asked + WORKER_PATIENCE,
                nanoseconds => Duration::from_nanos(nanoseconds).max(asked),
            };
            let (due, now) = ((started + timeout).min(limit), monotonic_time());
            let worker = progress.workers[self.start].load(Relaxed);
            patience = due.saturating_sub(now).min(timeout);
            if (due..due + LEAST_DELAY.max(MOST_DELAYS * timeout)).contains(&now) {
                let is_first = progress.earlier_runs.load(Relaxed) == 0;
                let earlier = if is_first { Duration::ZERO } else { started - asked };
                // Some time always goes to the kernel and to this thread.
                let used = cpu_time
                    .of_waiting_run(worker, earlier)
                    .filter(|&it| it < timeout.mul_f64(0.9));
                patience = used.map_or(Duration::ZERO, |used| timeout - used);
            }
            if let Some(end) = self.passed_limit(worker, patience) {
                return (reply, Some(end));
            }
        }
    }

    /// Takes what [`Self::await_batch`] returned.
    pub fn finish(&mut self, reply: Reply, cut_short: Option<End>, progress: &Progress) -> Served {
        let is_sampled = cut_short.is_some_and(|end| {
            self.sample_if_wanted(progress.workers[self.start].load(Relaxed), end)
        });
        match if cut_short.is_some() { self.end_run(progress) } else { reply } {
            // The batch has ended just in time, unless it is the samples that woke it.
            Reply::Word(0) if !is_sampled => Served::Finished,
            Reply::Word(status) => Served::Failed(
                cut_short.unwrap_or(ExitStatus::from_raw(status as i32 & !FAILED).into()),
            ),
            Reply::NotYet | Reply::Gone => Served::ServerGone(cut_short.unwrap_or(KILLED)),
        }
    }

    /// Why a run that is still under way is to be ended.
    pub fn passed_limit(&self, worker: u32, time_left: Duration) -> Option<End> {
        let resident = self.server.worker(worker).map_or(0, resident_bytes);
        if (self.request.must_stop)() {
            Some(KILLED)
        } else if self.memory_limit.is_passed_by(resident.saturating_sub(self.resident_before)) {
            Some(End::Oversized)
        } else {
            time_left.is_zero().then_some(End::Overdue)
        }
    }

    /// Asks a worker that is about to be ended for its stack, and returns whether it did.
    pub fn sample_if_wanted(&self, worker: u32, end: End) -> bool {
        let is_wanted = end == End::Oversized || end == End::Overdue && self.request.samples_hangs;
        if is_wanted && let Some(worker) = self.server.worker(worker) {
            self.evidence.sample(worker, || self.server.has_answered(Duration::ZERO));
        }
        is_wanted
    }

    /// The worker may be replaced just as it is killed, so one attempt is not enough.
    fn end_run(&mut self, progress: &Progress) -> Reply {
        let limit = monotonic_time() + KILL_PATIENCE;
        loop {
            self.server.kill_worker(progress.workers[self.start].load(Relaxed));
            match self.server.reply(KILL_INTERVAL) {
                Reply::NotYet if monotonic_time() < limit => {}
                reply => return reply,
            }
        }
    }
}

fn monotonic_time() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}
