//! Hands a batch to the target, waits for it, and deals with a run or a server that fails.

use super::heap_size::HeapSize;
use super::launch::Launcher;
use super::server::{Reply, Server};
use super::{Client, Failure, Shared};
use crate::stop;
use anyhow::{Result, ensure};
use memrezz_abi::channel::{Channel, Request, flags, shortage};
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
        if self.heap.shrink_if_due(slots.len()) {
            self.restart(self.executor())?;
        }
        let failure = self.request(slots.clone(), flags, timeout)?;
        if failure != Some(Failure::OutOfMemory)
            || !needs_larger_heap(&self.channel)
            || !self.heap.grow()
        {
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
        self.channel.request = Request { first: slots.start as u32, end: slots.end as u32, flags };
        let progress = &self.channel.progress;
        progress.current.store(slots.start as u32, Relaxed);
        progress.started.store(0, Relaxed);
        progress.crash_key.store(0, Relaxed);
        progress.out_of_memory.store(0, Relaxed);

        if let Launcher { afl_build: Some(build), input_file, .. } = &mut self.launcher {
            let served = build.serve(&mut self.server, &mut self.channel, input_file, timeout)?;
            let Some(failure) = served else { return self.replace_server(Failure::Lost) };
            self.losses_in_a_row = 0;
            return Ok(failure);
        }
        let reply =
            if self.server.send(0) { self.await_batch(slots.len(), timeout) } else { Reply::Gone };
        let is_overdue = matches!(reply, Reply::NotYet);
        if !self.seal.is_whole(&self.channel) {
            return self.replace_channel();
        }
        let reply = if is_overdue { self.end_run() } else { reply };
        let if_killed =
            if is_overdue && !stop::is_requested() { Failure::Timeout } else { Failure::Lost };
        if let Reply::Word(status) = reply {
            self.losses_in_a_row = 0;
            return Ok((status != 0).then(|| self.cause_of_death(status).unwrap_or(if_killed)));
        }
        self.replace_server(if_killed)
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

    /// `NotYet` means that a run is overdue, or that the campaign is stopping.
    fn await_batch(&mut self, runs: usize, timeout: Duration) -> Reply {
        let asked = monotonic_time();
        // The target may write any start time, so the batch as a whole has a limit too.
        let limit = asked + WORKER_PATIENCE + timeout * (runs as u32 + 1);
        let mut patience = timeout;
        loop {
            let reply = self.server.reply(patience.min(stop::LATENCY));
            if !matches!(reply, Reply::NotYet) || stop::is_requested() {
                return reply;
            }
            let started = match self.channel.progress.started.load(Relaxed) {
                0 => asked + WORKER_PATIENCE,
                nanoseconds => Duration::from_nanos(nanoseconds).max(asked),
            };
            patience = (started + timeout).min(limit).saturating_sub(monotonic_time()).min(timeout);
            if patience.is_zero() {
                return reply;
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

    /// `None` if the worker's death was not its own doing.
    fn cause_of_death(&self, status: u32) -> Option<Failure> {
        if self.channel.progress.out_of_memory.load(Relaxed) != 0 {
            return Some(Failure::OutOfMemory);
        }
        let key = self.channel.progress.crash_key.load(Relaxed);
        let signal = ExitStatus::from_raw(status as i32).signal();
        let signal = signal.filter(|&signal| signal != Signal::SIGKILL as i32);
        let signal = signal.or((key != 0).then_some(Signal::SIGABRT as i32))?;
        Some(Failure::Crash { signal, key })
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
        channel.progress.out_of_memory.store(0, Relaxed);
        match launcher.launch(channel) {
            Err(_) if needs_larger_heap(channel) && heap.grow() => {}
            launched => return launched,
        }
    }
}

fn needs_larger_heap(channel: &Channel) -> bool {
    channel.progress.out_of_memory.load(Relaxed) == shortage::HEAP_SIZE
}

fn monotonic_time() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock").into()
}
