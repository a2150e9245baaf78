//! Hands a batch to the target, waits for it, and deals with a run or a server that fails.

use super::batch::input_range;
use super::heap_size::HeapSize;
use super::launch::Launcher;
use super::server::{Reply, Server};
use super::{Client, Executor, FailedRun, Failure, Shared};
use crate::stop;
use anyhow::{Context, Result, ensure};
use memrezz_abi::channel::{Channel, FAILED, Request, flags};
use memrezz_abi::evidence::kind;
use memrezz_triage::{End, Facts, Verdict, judge, resident_bytes};
use nix::sys::signal::Signal;
use nix::time::{ClockId, clock_gettime};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A killed worker that takes longer than this to be reported has taken its server with it.
const KILL_PATIENCE: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(10);
/// Making a worker is not part of its first run, and may take this much longer.
const WORKER_PATIENCE: Duration = Duration::from_millis(500);
const MAX_LOSSES_IN_A_ROW: u32 = 100;

const KILLED: End = End::Signalled(Signal::SIGKILL as i32);
const LOGS: u32 = flags::LOG_LOADS | flags::LOG_STORES | flags::LOG_COMPARISONS;

impl Client {
    /// A run that exhausts the heap's size has not failed: it begins again with the next size.
    pub(super) fn hand_over(
        &mut self,
        slots: Range<usize>,
        flags: u32,
        timeout: Duration,
    ) -> Result<Option<Failure>> {
        if slots.is_empty() {
            return Ok(None);
        }
        self.keep_if_unclaimed();
        if self.heap.shrink_if_due(slots.len()) {
            self.restart(self.executor())?;
        }
        let failure = self.request(slots.clone(), flags, timeout)?;
        if failure.is_none() || !needs_larger_heap(&self.channel) || !self.heap.grow() {
            return Ok(failure);
        }
        let current = self.failed_slot(&slots);
        self.restart(self.executor())?;
        // A custom mutator has already changed that input in place.
        let as_it_is = flags & !(flags::MUTATE | flags::CROSS_OVER);
        match self.hand_over(current..current + 1, as_it_is, timeout)? {
            None => self.hand_over(current + 1..slots.end, flags, timeout),
            failure => Ok(failure),
        }
    }

    /// The target says which, so it is only believed within `slots`.
    pub(super) fn failed_slot(&self, slots: &Range<usize>) -> usize {
        (self.channel.progress.current.load(Relaxed) as usize).clamp(slots.start, slots.end - 1)
    }

    fn request(
        &mut self,
        slots: Range<usize>,
        flags: u32,
        timeout: Duration,
    ) -> Result<Option<Failure>> {
        if flags & flags::INSPECT != 0 {
            self.channel.features.clear();
            self.channel.comparisons.clear();
        }
        let (first, end) = (slots.start as u32, slots.end as u32);
        self.channel.request = Request { first, end, flags, leak_checks: self.leak_checks };
        let progress = &self.channel.progress;
        progress.current.store(first, Relaxed);
        for field in [&progress.earlier_runs, &progress.needs_larger_heap] {
            field.store(0, Relaxed);
        }
        progress.started.store(0, Relaxed);
        if flags & flags::NEW_WORKER != 0 {
            progress.worker_resident.store(0, Relaxed);
        }

        let (end, is_server_gone) = match self.is_afl_build() {
            true => self.serve_afl_build(timeout)?,
            false => {
                let (reply, cut_short) = self.await_batch(slots.len(), timeout);
                if !self.seal.is_whole(&self.channel) {
                    return self.replace_channel();
                }
                self.end_of(reply, cut_short)
            }
        };
        self.leak_checks = self.leak_checks.min(self.channel.request.leak_checks);
        let failed_slot = end.map(|_| self.failed_slot(&slots));
        if self.executor() == Executor::Persistent && !self.is_afl_build() {
            let passed = slots.start..failed_slot.unwrap_or(slots.end);
            let inputs = passed.map(|slot| input_range(&self.channel, &self.batch, slot));
            self.history.extend(&self.channel.inputs, inputs);
        }
        let failure =
            end.zip(failed_slot).map(|(end, slot)| self.judge(end, slot, flags)).transpose()?;
        if is_server_gone {
            return self.replace_server(failure.unwrap_or(Failure::Lost));
        }
        self.losses_in_a_row = 0;
        Ok(failure)
    }

    /// How the batch's last run ended, unless all went well, and whether the server is gone.
    fn end_of(&mut self, reply: Reply, cut_short: Option<End>) -> (Option<End>, bool) {
        let is_sampled = cut_short.is_some_and(|end| self.wants_stack(end));
        if is_sampled {
            self.sample(self.channel.progress.worker.load(Relaxed));
        }
        match if cut_short.is_some() { self.end_run() } else { reply } {
            // The batch has ended just in time, unless it is the samples that woke it.
            Reply::Word(0) if !is_sampled => (None, false),
            Reply::Word(status) => {
                (cut_short.or(Some(ExitStatus::from_raw(status as i32 & !FAILED).into())), false)
            }
            Reply::NotYet | Reply::Gone => (cut_short.or(Some(KILLED)), true),
        }
    }

    pub(super) fn wants_stack(&self, end: End) -> bool {
        end == End::Oversized || end == End::Overdue && self.samples_hangs
    }

    pub(super) fn sample(&self, worker: u32) {
        if let Some(worker) = self.server.worker(worker) {
            self.launcher.evidence.sample(worker, || self.server.has_answered(Duration::ZERO));
        }
    }

    /// Why a run that is still under way is to be ended, apart from its time.
    pub(super) fn other_limit(&self, worker: u32) -> Option<End> {
        let resident = self.server.worker(worker).map_or(0, resident_bytes);
        let earlier = if self.executor() == Executor::Persistent { self.worker_bytes() } else { 0 };
        let grown = resident.saturating_sub(earlier.max(self.server_bytes));
        let is_oversized = self.target().memory_limit.is_passed_by(grown);
        (self.must_stop)().then_some(KILLED).or(is_oversized.then_some(End::Oversized))
    }

    fn judge(&mut self, end: End, slot: usize, flags: u32) -> Result<Failure> {
        let evidence = self.launcher.evidence.get();
        let (key, own_signal) = (evidence.key.load(Relaxed), evidence.signal.load(Relaxed) as i32);
        let (recorded, error_statuses) =
            (&self.launcher.evidence.take(), self.target().error_statuses);
        let verdict = judge(&Facts { end, recorded, stderr: "", error_statuses })
            .with_context(|| format!("cannot run {}", self.target().program.display()))?;
        let Verdict::Failed(report) = verdict else { return Ok(Failure::Lost) };
        let signal = match (own_signal, end) {
            (1..=64, _) => own_signal,
            (_, End::Signalled(signal)) => signal,
            _ => Signal::SIGABRT as i32,
        };
        let mut run = FailedRun::new(self.input(slot), report, signal);
        (run.key, run.was_logged) = (if key == 0 { run.key } else { key }, flags & LOGS != 0);
        let failure = match run.report.kind.as_str() {
            kind::TIMEOUT => Failure::Timeout,
            kind::OUT_OF_MEMORY => Failure::OutOfMemory,
            _ => Failure::Crash { signal, key: run.key },
        };
        let is_persistent = self.executor() == Executor::Persistent;
        let earlier_runs = self.channel.progress.earlier_runs.load(Relaxed) as usize;
        (self.failed_run, self.runs_before_failure) =
            (Some(run), if is_persistent { earlier_runs } else { 0 });
        Ok(failure)
    }

    pub(super) fn replace_server(&mut self, failure: Failure) -> Result<Option<Failure>> {
        self.losses_in_a_row += 1;
        ensure!(
            self.losses_in_a_row < MAX_LOSSES_IN_A_ROW,
            "the fork server of {} keeps dying; set MEMREZZ_DEBUG=1 to see what it prints",
            self.target().program.display()
        );
        self.restart(self.executor())?;
        Ok(Some(failure))
    }

    /// Sends the request. With no reply yet, it also returns why the run is to be ended.
    fn await_batch(&mut self, runs: usize, timeout: Duration) -> (Reply, Option<End>) {
        if !self.server.send(0) {
            return (Reply::Gone, None);
        }
        let asked = monotonic_time();
        // The target may write any start time, so the batch as a whole has a limit too.
        let limit = asked + WORKER_PATIENCE + timeout * (runs as u32 + 1);
        let mut patience = timeout;
        loop {
            let reply = self.server.reply(patience.min(stop::LATENCY));
            if !matches!(reply, Reply::NotYet) {
                return (reply, None);
            }
            let progress = &self.channel.progress;
            let started = match progress.started.load(Relaxed) {
                0 => asked + WORKER_PATIENCE,
                nanoseconds => Duration::from_nanos(nanoseconds).max(asked),
            };
            patience = (started + timeout).min(limit).saturating_sub(monotonic_time()).min(timeout);
            let overdue = patience.is_zero().then_some(End::Overdue);
            if let Some(end) = self.other_limit(progress.worker.load(Relaxed)).or(overdue) {
                return (reply, Some(end));
            }
        }
    }

    /// The worker may be replaced just as it is killed, so one attempt is not enough.
    fn end_run(&mut self) -> Reply {
        let limit = monotonic_time() + KILL_PATIENCE;
        loop {
            self.server.kill_worker(self.channel.progress.worker.load(Relaxed));
            match self.server.reply(KILL_INTERVAL) {
                Reply::NotYet if monotonic_time() < limit => {}
                reply => return reply,
            }
        }
    }
}

/// Start-up too may need more than the heap's present size.
pub(super) fn launch(
    launcher: &mut Launcher,
    channel: &mut Shared<Channel>,
    heap: &mut HeapSize,
) -> Result<Server> {
    loop {
        channel.setup.heap_gib = heap.gib();
        channel.progress.needs_larger_heap.store(0, Relaxed);
        match launcher.launch(channel) {
            Err(_) if needs_larger_heap(channel) && heap.grow() => {}
            launched => return launched,
        }
    }
}

fn needs_larger_heap(channel: &Channel) -> bool {
    channel.progress.needs_larger_heap.load(Relaxed) != 0
}

fn monotonic_time() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}
