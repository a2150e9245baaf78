//! The executor of real targets: hands a batch over, and deals with a run or a server that fails.

use super::batch::Batch;
use super::failed_run::{FailedRun, FailedRuns};
use super::integrity::IntegrityCheck;
use super::interface::{Executor, ExecutorKind, Failure, Request, Usage};
use super::launch::Launcher;
use super::servers::Servers;
use super::shared::Shared;
use super::watchdog::{Served, Watchdog};
use crate::loaded;
use crate::target::Target;
use crate::verdict::{End, Facts, Verdict, judge};
use anyhow::{Context, Result, ensure};
use memrezz_abi::channel::{self, Channel, LateStart, flags};
use memrezz_abi::evidence::kind;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::seen::SeenFeatures;
use nix::sys::signal::Signal;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

/// With no run that finishes between them.
const MAX_LOSSES_IN_A_ROW: u32 = 100;

/// The slot that did not finish, if any.
type Failed = Option<(usize, Failure)>;

/// The target dies with the thread that started it, or when this is dropped.
pub struct ChannelExecutor {
    servers: Servers,
    launcher: Launcher,
    batch: Batch,
    integrity: IntegrityCheck,
    failed_runs: FailedRuns,
    earlier_escapes: u64,
    losses_in_a_row: u32,
    was_scribbled_on: bool,
}

impl ChannelExecutor {
    /// The target will report what `seen` lacks at the time of each run. Its stdout and stderr go
    /// to `output`, if they are wanted.
    pub fn start(
        target: &Target,
        kind: ExecutorKind,
        seen: &Shared<SeenFeatures>,
        output: Option<File>,
    ) -> Result<Self> {
        let (mut launcher, mut batch) = (Launcher::new(target, kind, seen, output)?, Batch::new()?);
        let servers = Servers::launch(&mut launcher, &mut batch.channel)?;
        Ok(Self {
            servers,
            launcher,
            integrity: IntegrityCheck::of(&batch.channel),
            batch,
            failed_runs: FailedRuns::default(),
            earlier_escapes: 0,
            losses_in_a_row: 0,
            was_scribbled_on: false,
        })
    }

    /// Outside a campaign, where every feature is new.
    pub fn alone(target: &Target, kind: ExecutorKind) -> Result<Self> {
        Self::start(target, kind, &Shared::zeroed()?, None)
    }

    pub fn loaded_files(&self) -> Vec<PathBuf> {
        loaded::files(self.servers.first.server.pid())
    }

    fn worker_bytes(&self) -> u64 {
        u64::from(self.batch.channel.progress.worker_resident.load(Relaxed)) << 10
    }

    /// For a target that has scribbled before, so that one run does not take its batch along.
    fn run_singly(&mut self, slots: Range<usize>, request: &mut Request) -> Result<Failed> {
        let inputs = self.batch.channel.inputs[..self.batch.size()].to_vec();
        for slot in slots {
            let earlier = self.batch.channel.slots;
            let Some((_, failure)) = self.run_growing(slot..slot + 1, request)? else { continue };
            if failure == Failure::Lost {
                self.batch.channel.inputs[..inputs.len()].copy_from_slice(&inputs);
                self.batch.channel.slots = earlier;
            }
            return Ok(Some((slot, failure)));
        }
        Ok(None)
    }

    /// A run that exhausts the heap's size has not failed: it begins again with the next size.
    fn run_growing(&mut self, slots: Range<usize>, request: &mut Request) -> Result<Failed> {
        if slots.is_empty() {
            return Ok(None);
        }
        self.failed_runs.keep_if_unclaimed();
        if self.launcher.heap.shrink_if_due(slots.len()) {
            self.restart(self.kind())?;
        }
        let failed = self.hand_over(slots.clone(), request)?;
        let Some((slot, _)) = failed.filter(|_| self.launcher.grows_heap(&self.batch.channel))
        else {
            return Ok(failed);
        };
        self.restart(self.kind())?;
        // A custom mutator has already changed that input in place.
        let flags = request.flags & !(flags::MUTATE | flags::CROSS_OVER);
        match self.run_growing(slot..slot + 1, &mut Request { flags, ..*request })? {
            None => self.run_growing(slot + 1..slots.end, request),
            failed => Ok(failed),
        }
    }

    /// Counts the request's searches for leaks down.
    fn hand_over(&mut self, slots: Range<usize>, request: &mut Request) -> Result<Failed> {
        let is_persistent = self.kind() == ExecutorKind::Persistent;
        let left_by_runs = if is_persistent { self.worker_bytes() } else { 0 };
        let route = self.servers.route(*request, &mut self.launcher, &mut self.batch.channel);
        let (flags, timeout) =
            (request.flags | route.added_flags, request.timeout + route.added_time);
        let routed = Request { flags, timeout, ..*request };
        write_request(&mut self.batch.channel, &slots, routed);
        let Launcher { target, evidence, afl_build, input_file, .. } = &mut self.launcher;
        let mut watchdog = Watchdog {
            server: &mut route.to.server,
            start: route.start,
            evidence,
            request: routed,
            memory_limit: target.memory_limit,
            resident_before: left_by_runs.max(route.to.bytes),
        };
        let served = if let Some(build) = afl_build {
            build.serve(&mut self.batch, input_file, &mut watchdog, target.error_statuses)?
        } else {
            let channel = &self.batch.channel;
            let (reply, cut_short) = watchdog.await_batch(slots.len(), &channel.progress);
            if !self.integrity.passes(channel) {
                return self.replace_channel().map(|()| Some((slots.start, Failure::Lost)));
            }
            watchdog.finish(reply, cut_short, &channel.progress)
        };
        request.leak_checks = request.leak_checks.min(self.batch.channel.request.leak_checks);
        // The target says which, so it is only believed within `slots`.
        let current = self.batch.channel.progress.current.load(Relaxed) as usize;
        let current = current.clamp(slots.start, slots.end - 1);
        if is_persistent && !self.is_afl_build() {
            let end = if matches!(served, Served::Finished) { slots.end } else { current };
            let passed = (slots.start..end).map(|slot| self.batch.input_range(slot));
            self.failed_runs.history.extend(&self.batch.channel.inputs, passed);
        }
        let failure = match served {
            Served::Finished => None,
            Served::Failed(end) | Served::ServerGone(end) => {
                Some(self.judge(end, current, request.flags)?)
            }
        };
        let is_gone = matches!(served, Served::ServerGone(_));
        if !is_gone || current > slots.start {
            self.losses_in_a_row = 0;
        }
        if is_gone {
            self.replace_server()?;
        }
        Ok(failure.map(|failure| (current, failure)))
    }

    fn judge(&mut self, end: End, slot: usize, flags: u32) -> Result<Failure> {
        let evidence = self.launcher.evidence.get();
        let (key, own_signal) = (evidence.key.load(Relaxed), evidence.signal.load(Relaxed) as i32);
        let (recorded, error_statuses) =
            (&self.launcher.evidence.take(), self.target().error_statuses);
        // The runtime has ended it, which in a harness would pass for the program's own exit.
        if flags & flags::COUNT_STEPS != 0 && self.batch.channel.steps_left.load(Relaxed) == 0 {
            return Ok(Failure::Lost);
        }
        let verdict = judge(&Facts { end, recorded, stderr: "", error_statuses })
            .with_context(|| format!("cannot run {}", self.target().program.display()))?;
        let Verdict::Failed(report) = verdict else { return Ok(Failure::Lost) };
        let signal = match (own_signal, end) {
            (1..=64, _) => own_signal,
            (_, End::Signalled(signal)) => signal,
            _ => Signal::SIGABRT as i32,
        };
        let mut run = FailedRun::new(self.batch.input(slot), report, signal);
        (run.key, run.was_logged) =
            (if key == 0 { run.key } else { key }, flags & flags::LOGS != 0);
        let failure = match run.report.kind.as_str() {
            kind::TIMEOUT => Failure::Timeout,
            kind::OUT_OF_MEMORY => Failure::OutOfMemory,
            _ => Failure::Crash { signal, key: run.key },
        };
        let is_persistent = self.kind() == ExecutorKind::Persistent;
        let earlier_runs = self.batch.channel.progress.earlier_runs.load(Relaxed) as usize;
        self.failed_runs.note(run, if is_persistent { earlier_runs } else { 0 });
        Ok(failure)
    }

    /// The batch becomes empty inputs.
    fn replace_channel(&mut self) -> Result<()> {
        self.was_scribbled_on = true;
        self.servers.kill();
        self.batch.channel = Shared::zeroed()?;
        self.replace_server()
    }

    fn replace_server(&mut self) -> Result<()> {
        self.losses_in_a_row += 1;
        ensure!(
            self.losses_in_a_row < MAX_LOSSES_IN_A_ROW,
            "the fork server of {} keeps dying; set MEMREZZ_DEBUG=1 to see what it prints",
            self.target().program.display()
        );
        self.restart(self.kind())
    }
}

impl Executor for ChannelExecutor {
    fn target(&self) -> &Target {
        &self.launcher.target
    }

    fn kind(&self) -> ExecutorKind {
        self.launcher.kind
    }

    fn batch(&self) -> &Batch {
        &self.batch
    }

    fn batch_mut(&mut self) -> &mut Batch {
        &mut self.batch
    }

    fn failed_runs(&mut self) -> &mut FailedRuns {
        &mut self.failed_runs
    }

    fn usage(&self) -> Usage {
        let (progress, heap) = (&self.batch.channel.progress, &self.launcher.heap);
        let grown = self.worker_bytes().saturating_sub(self.servers.first.bytes);
        Usage {
            escapes: self.earlier_escapes + u64::from(progress.escapes.load(Relaxed)),
            escape_reason: progress.escape_reason.load(Relaxed),
            peak_resident_kib: progress.peak_resident.load(Relaxed),
            is_worker_swollen: self.target().memory_limit.is_passed_by(grown),
            heap_gib: (self.sanitizer() == Sanitizer::MinShadow).then(|| heap.gib()),
            heap_reruns: heap.growths,
            was_scribbled_on: self.was_scribbled_on,
        }
    }

    fn is_afl_build(&self) -> bool {
        self.launcher.afl_build.is_some()
    }

    fn restart(&mut self, kind: ExecutorKind) -> Result<()> {
        self.launcher.kind = kind;
        self.servers.restart(&mut self.launcher, &mut self.batch.channel)?;
        self.earlier_escapes += u64::from(self.batch.channel.progress.escapes.swap(0, Relaxed));
        self.integrity = IntegrityCheck::of(&self.batch.channel);
        Ok(())
    }

    fn late_start(&self) -> Option<LateStart> {
        self.servers.late_start(self.kind())
    }

    fn start_late(&mut self) -> Result<()> {
        self.servers.start_late(&mut self.launcher, &mut self.batch.channel)
    }

    fn give_up_late_start(&mut self) {
        self.servers.give_up_late_start();
    }

    fn run(&mut self, slots: Range<usize>, mut request: Request) -> Result<Failed> {
        match self.was_scribbled_on && slots.len() > 1 {
            true => self.run_singly(slots, &mut request),
            false => self.run_growing(slots, &mut request),
        }
    }
}

fn write_request(
    channel: &mut Channel,
    slots: &Range<usize>,
    Request { flags, leak_checks, .. }: Request,
) {
    if flags & flags::INSPECT != 0 {
        channel.features.clear();
        channel.comparisons.clear();
        channel.distances.clear();
    }
    let (first, end, progress) = (slots.start as u32, slots.end as u32, &channel.progress);
    channel.request = channel::Request { first, end, flags, leak_checks };
    progress.current.store(first, Relaxed);
    progress.earlier_runs.store(0, Relaxed);
    progress.needs_larger_heap.store(0, Relaxed);
    progress.started.store(0, Relaxed);
    if flags & flags::NEW_WORKER != 0 {
        progress.worker_resident.store(0, Relaxed);
    }
}
