//! What a campaign needs of whatever runs its inputs.

use super::batch::{Batch, INSPECTED_SLOT};
use super::failed_run::FailedRuns;
use crate::stop;
use crate::target::Target;
use anyhow::Result;
use memrezz_abi::channel::{Hello, LateStart, Slot, executor, flags};
use memrezz_abi::comparison::Comparison;
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_fuzzer_feedback::Run;
use std::ops::Range;
use std::time::Duration;

/// See [`executor`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, serde::Serialize, serde::Deserialize,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
pub enum ExecutorKind {
    Fork = executor::FORK,
    Snapshot = executor::SNAPSHOT,
    Persistent = executor::PERSISTENT,
}

impl ExecutorKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// How to run some inputs.
#[derive(Clone, Copy)]
pub struct Request {
    pub flags: u32,
    /// For each run.
    pub timeout: Duration,
    /// How many searches for leaks the runs may make.
    pub leak_checks: u32,
    /// Whether a run that is overdue is asked for its stack, which takes some milliseconds.
    pub samples_hangs: bool,
    /// Once it holds, a run that is under way is ended and lost.
    pub must_stop: fn() -> bool,
}

impl Request {
    pub fn new(flags: u32, timeout: Duration) -> Self {
        Self { flags, timeout, leak_checks: 0, samples_hangs: false, must_stop: stop::is_requested }
    }

    /// With every check that `memrezz replay` makes, in a process of its own.
    pub fn thorough(flags: u32, timeout: Duration) -> Self {
        let flags = flags | flags::OWN_PROCESS | flags::LONG_QUARANTINE;
        Self { leak_checks: u32::MAX, samples_hangs: true, ..Self::new(flags, timeout) }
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

/// What the runs so far have needed.
#[derive(Default)]
pub struct Usage {
    /// How many runs the snapshot executor has had to begin again in a forked process.
    pub escapes: u64,
    /// See [`memrezz_abi::channel::Progress::escape_reason`].
    pub escape_reason: u32,
    pub peak_resident_kib: u32,
    /// Whether what the worker's runs have left adds up to more than one run may use.
    pub is_worker_swollen: bool,
    /// `None` unless the target's heap has a size.
    pub heap_gib: Option<u32>,
    /// How many runs have been begun again with a larger heap.
    pub heap_reruns: u64,
    /// Whether a run has ever written over the channel.
    pub was_scribbled_on: bool,
}

pub trait Executor {
    fn target(&self) -> &Target;
    fn kind(&self) -> ExecutorKind;
    fn batch(&self) -> &Batch;
    fn batch_mut(&mut self) -> &mut Batch;
    fn failed_runs(&mut self) -> &mut FailedRuns;
    fn usage(&self) -> Usage;

    /// Whether AFL++'s compiler built the target, which then shows edges and nothing else.
    fn is_afl_build(&self) -> bool;

    /// Starts the target afresh. The batch stays.
    fn restart(&mut self, kind: ExecutorKind) -> Result<()>;

    /// `Some` while its snapshots are taken past `main`.
    fn late_start(&self) -> Option<LateStart> {
        None
    }

    /// For an executor that takes snapshots, of a target with [`Hello::can_start_late`]. It outlasts a restart.
    fn start_late(&mut self) -> Result<()> {
        Ok(())
    }

    fn give_up_late_start(&mut self) {}

    /// Runs the batch's `slots` in order, up to the first that fails. Returns that slot with its
    /// failure.
    fn run(&mut self, slots: Range<usize>, request: Request) -> Result<Option<(usize, Failure)>>;

    /// The same, and leaves the edges of a run that fails in `failed`.
    fn screen(
        &mut self,
        slots: Range<usize>,
        request: Request,
        failed: &mut Run,
    ) -> Result<Option<(usize, Failure)>> {
        Ok(self.run(slots, request)?.inspect(|_| self.batch_mut().drain_counters(failed)))
    }

    /// Runs one input, and leaves its edges and the features that were asked for in `run`.
    fn inspect(&mut self, input: &[u8], mut request: Request, run: &mut Run) -> Result<Outcome> {
        self.batch_mut().place_for_inspection(input)?;
        request.flags |= flags::INSPECT;
        let failed = self.run(INSPECTED_SLOT..INSPECTED_SLOT + 1, request)?;
        let batch = self.batch_mut();
        batch.drain_counters(run);
        batch.channel.features.as_slice().clone_into(&mut run.features);
        Ok(Outcome { failure: failed.map(|(_, it)| it), slot: batch.slot(INSPECTED_SLOT) })
    }

    /// Of the last inspection, if it had [`flags::LOG_COMPARISONS`].
    fn comparisons(&self) -> &[Comparison] {
        self.batch().channel.comparisons.as_slice()
    }

    fn hello(&self) -> &Hello {
        &self.batch().channel.hello
    }

    fn sanitizer(&self) -> Sanitizer {
        Sanitizer::from_number(self.hello().sanitizer).unwrap_or(Sanitizer::None)
    }

    fn feedback(&self) -> Feedback {
        Feedback::from_number(self.hello().feedback).unwrap_or(Feedback::None)
    }
}
