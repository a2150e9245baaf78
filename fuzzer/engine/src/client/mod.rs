//! The fuzzer's end of [`memrezz_abi::channel`]: starts a target and runs inputs in it.
//!
//! ```no_run
//! use memrezz_fuzzer::client::{Client, Executor, Run, Settings, Shared, Target};
//! # fn main() -> anyhow::Result<()> {
//! let target = Target::new(&["./parser", "@@"])?;
//! let mut client = Client::start(&target, Settings::new(Executor::Snapshot), &Shared::zeroed()?)?;
//! let mut run = Run::default();
//! let outcome = client.inspect(b"input", 0, std::time::Duration::from_secs(1), &mut run)?;
//! println!("{:?} after {} edges", outcome.failure, run.hits.len());
//! # Ok(()) }
//! ```

mod afl_build;
mod batch;
mod companion;
mod engine;
mod failed_run;
mod handover;
mod heap_size;
mod history;
mod input_file;
mod launch;
mod seal;
mod segment;
mod server;
mod shared;

pub use batch::{MAX_BATCH_LEN, MAX_INPUT_LEN};
pub use companion::Companion;
pub use engine::{has_engine, hides_input_from_msan, is_foreign, preload, standalone};
pub use failed_run::{FailedRun, hash_of_stack};
pub use memrezz_fuzzer_feedback::Run;
pub use memrezz_triage::Target;
pub use shared::Shared;

use crate::stop;
use anyhow::{Result, ensure};
use batch::INSPECTED_SLOT;
use handover::launch;
use heap_size::HeapSize;
use history::History;
use launch::Launcher;
use memrezz_abi::channel::{Channel, Comparison, Hello, MAX_EDGES, Slot, executor, flags};
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_abi::seen::SeenFeatures;
use memrezz_triage::resident_bytes;
use seal::Seal;
use server::Server;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[repr(u32)]
pub enum Executor {
    /// A new process for each run
    Fork = executor::FORK,
    /// One process, restored in place after each run
    Snapshot = executor::SNAPSHOT,
    /// One process that loops; for harnesses and __AFL_LOOP
    Persistent = executor::PERSISTENT,
}

impl Executor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fork => "fork",
            Self::Snapshot => "snapshot",
            Self::Persistent => "persistent",
        }
    }
}

pub struct Settings {
    pub executor: Executor,
    /// Where the target's stdout and stderr go, if they are wanted.
    pub output: Option<File>,
}

impl Settings {
    pub fn new(executor: Executor) -> Self {
        Self { executor, output: None }
    }
}

/// Why a run did not finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// `key` is the runtime's hash of the error, or 0 if it saw none.
    Crash {
        signal: i32,
        key: u64,
    },
    Timeout,
    OutOfMemory,
    /// Nothing is known about the run: the campaign is stopping, or a process was ended by others.
    Lost,
}

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub failure: Option<Failure>,
    pub slot: Slot,
}

/// The target dies with the thread that started it, or when this is dropped.
pub struct Client {
    server: Server,
    launcher: Launcher,
    channel: Shared<Channel>,
    /// The room of each input of the batch. The slots say the same, but the target can spoil them.
    batch: Vec<Range<usize>>,
    heap: HeapSize,
    earlier_escapes: u64,
    losses_in_a_row: u32,
    seal: Seal,
    /// Whether a run has ever written over the channel.
    pub was_scribbled_on: bool,
    /// Once it holds, a run that is under way is ended and lost.
    pub must_stop: fn() -> bool,
    /// How many searches for leaks the next runs may make. They count it down.
    pub leak_checks: u32,
    /// Whether a run that is overdue is asked for its stack, which takes some milliseconds.
    pub samples_hangs: bool,
    history: History,
    failed_run: Option<FailedRun>,
    runs_before_failure: usize,
    unclaimed: Vec<FailedRun>,
    /// What start-up has made resident.
    server_bytes: u64,
}

impl Client {
    /// The target will report what `seen features` lacks, as it is at the time of each run.
    pub fn start(target: &Target, settings: Settings, seen: &Shared<SeenFeatures>) -> Result<Self> {
        let mut launcher = Launcher::new(target, settings, seen.file().try_clone()?)?;
        let (mut channel, mut heap) = (Shared::zeroed()?, HeapSize::default());
        let server = launch(&mut launcher, &mut channel, &mut heap)?;
        Ok(Self {
            server_bytes: resident_bytes(server.pid()),
            server,
            launcher,
            seal: Seal::of(&channel),
            channel,
            batch: Vec::new(),
            heap,
            earlier_escapes: 0,
            losses_in_a_row: 0,
            was_scribbled_on: false,
            must_stop: stop::is_requested,
            leak_checks: 0,
            samples_hangs: false,
            history: History::default(),
            failed_run: None,
            runs_before_failure: 0,
            unclaimed: Vec::new(),
        })
    }

    /// Starts the target afresh. The batch stays.
    pub fn restart(&mut self, executor: Executor) -> Result<()> {
        self.server.stop();
        self.earlier_escapes += u64::from(self.channel.progress.escapes.swap(0, Relaxed));
        self.launcher.settings.executor = executor;
        self.server = launch(&mut self.launcher, &mut self.channel, &mut self.heap)?;
        self.seal = Seal::of(&self.channel);
        Ok(())
    }

    /// Screens the batch's `slots` in order, up to the first that fails. Returns that slot with
    /// its failure, and then leaves its edges in `failed`. `timeout` is for each run.
    pub fn screen(
        &mut self,
        slots: Range<usize>,
        flags: u32,
        timeout: Duration,
        failed: &mut Run,
    ) -> Result<Option<(usize, Failure)>> {
        if self.was_scribbled_on && slots.len() > 1 {
            return self.screen_singly(slots, |own, slot| own.screen(slot, flags, timeout, failed));
        }
        let Some(failure) = self.hand_over(slots.clone(), flags, timeout)? else { return Ok(None) };
        self.drain_counters(failed);
        Ok(Some((self.failed_slot(&slots), failure)))
    }

    /// Runs one input, and leaves its edges and the features that `flags` ask for in `run`.
    pub fn inspect(
        &mut self,
        input: &[u8],
        flags: u32,
        timeout: Duration,
        run: &mut Run,
    ) -> Result<Outcome> {
        ensure!(input.len() <= MAX_INPUT_LEN, "an input may have {MAX_INPUT_LEN} bytes at most");
        self.place_for_inspection(input);
        let slots = INSPECTED_SLOT..INSPECTED_SLOT + 1;
        let failure = self.hand_over(slots, flags | flags::INSPECT, timeout)?;
        self.drain_counters(run);
        run.features.clear();
        run.features.extend_from_slice(self.channel.features.as_slice());
        Ok(Outcome { failure, slot: self.slot(INSPECTED_SLOT) })
    }

    /// Runs one input with every check that `memrezz replay` makes, in a process of its own.
    pub fn inspect_thoroughly(
        &mut self,
        input: &[u8],
        flags: u32,
        timeout: Duration,
        run: &mut Run,
    ) -> Result<Outcome> {
        (self.leak_checks, self.samples_hangs) = (u32::MAX, true);
        let flags = flags | flags::OWN_PROCESS | flags::LONG_QUARANTINE;
        let outcome = self.inspect(input, flags, timeout, run);
        (self.leak_checks, self.samples_hangs) = (0, false);
        outcome
    }

    /// Whether what the worker's runs have left adds up to more than one run may use.
    pub fn is_worker_swollen(&self) -> bool {
        self.target()
            .memory_limit
            .is_passed_by(self.worker_bytes().saturating_sub(self.server_bytes))
    }

    fn worker_bytes(&self) -> u64 {
        u64::from(self.channel.progress.worker_resident.load(Relaxed)) << 10
    }

    /// Of the last inspection, if it had [`flags::LOG_COMPARISONS`].
    pub fn comparisons(&self) -> &[Comparison] {
        self.channel.comparisons.as_slice()
    }

    pub fn hello(&self) -> &Hello {
        &self.channel.hello
    }

    pub fn sanitizer(&self) -> Sanitizer {
        Sanitizer::from_number(self.hello().sanitizer).unwrap_or(Sanitizer::None)
    }

    pub fn feedback(&self) -> Feedback {
        Feedback::from_number(self.hello().feedback).unwrap_or(Feedback::None)
    }

    /// `None` unless the target's heap has a size.
    pub fn heap_gib(&self) -> Option<u32> {
        (self.sanitizer() == Sanitizer::MinShadow).then(|| self.heap.gib())
    }

    /// How many runs have been begun again with a larger heap.
    pub fn heap_reruns(&self) -> u64 {
        self.heap.growths
    }

    pub fn target(&self) -> &Target {
        &self.launcher.target
    }

    /// The folder in `/proc` of the target's first process.
    pub fn process_folder(&self) -> std::path::PathBuf {
        format!("/proc/{}", self.server.pid()).into()
    }

    /// Whether AFL++'s compiler built the target, which then shows edges and nothing else.
    pub fn is_afl_build(&self) -> bool {
        self.launcher.afl_build.is_some()
    }

    pub fn executor(&self) -> Executor {
        self.launcher.settings.executor
    }

    /// How many runs the snapshot executor has had to begin again in a forked process.
    pub fn escapes(&self) -> u64 {
        self.earlier_escapes + u64::from(self.channel.progress.escapes.load(Relaxed))
    }

    /// See [`memrezz_abi::channel::Progress::escape_reason`].
    pub fn escape_reason(&self) -> u32 {
        self.channel.progress.escape_reason.load(Relaxed)
    }

    pub fn peak_resident_kib(&self) -> u32 {
        self.channel.progress.peak_resident.load(Relaxed)
    }

    fn drain_counters(&mut self, run: &mut Run) {
        let edges = MAX_EDGES.min(self.channel.hello.edges as usize);
        run.drain_counters(&mut self.channel.counters[..edges]);
    }
}
