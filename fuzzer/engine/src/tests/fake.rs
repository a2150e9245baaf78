//! An executor whose target is a Rust function.

use anyhow::Result;
use memrezz_abi::channel::flags;
use memrezz_abi::comparison::Comparison;
use memrezz_abi::comparison::shape::IS_BYTES;
use memrezz_abi::edges::bucket;
use memrezz_abi::feature::Feature;
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;
use memrezz_target::Target;
use memrezz_target::executor::{
    Batch, Executor, ExecutorKind, FailedRun, FailedRuns, Failure, Request, Shared, Usage, View,
};
use memrezz_target::verdict::Report;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

pub type Program = fn(&[u8], &mut Trace);

/// What a run is given, and what it does.
#[derive(Default)]
pub struct Trace {
    pub flags: u32,
    pub is_snapshot: bool,
    /// How many runs came before it.
    pub number: u64,
    edges: BTreeMap<u32, u8>,
    comparisons: Vec<Comparison>,
    pub features: Vec<Feature>,
    pub took: Duration,
    pub crashes: bool,
    pub is_rejected: bool,
}

impl Trace {
    /// Takes `edge` if the condition holds, and returns that.
    pub fn branch(&mut self, edge: u32, condition: bool) -> bool {
        if condition {
            let count = self.edges.entry(edge).or_default();
            *count = count.saturating_add(1);
        }
        condition
    }

    pub fn memcmp(&mut self, first: &[u8], second: &[u8]) -> bool {
        self.comparisons.push(Comparison::new(1, IS_BYTES, [first, second]));
        first == second
    }
}

pub struct FakeExecutor {
    program: Program,
    target: Target,
    kind: ExecutorKind,
    batch: Batch,
    seen: View<SeenFeatures>,
    failed_runs: FailedRuns,
    runs: u64,
}

impl FakeExecutor {
    pub fn new(program: Program, target: Target, seen: &Shared<SeenFeatures>) -> Self {
        let (mut batch, seen) = (Batch::new().unwrap(), seen.view().unwrap());
        let hello = &mut batch.channel.hello;
        (hello.edges, hello.feedback, hello.sanitizer) =
            (256, Feedback::Tuned as u32, Sanitizer::Token as u32);
        let (kind, failed_runs) = (ExecutorKind::Fork, FailedRuns::default());
        Self { program, target, kind, batch, seen, failed_runs, runs: 0 }
    }

    fn run_slot(
        &mut self,
        index: usize,
        Request { flags, timeout, .. }: Request,
    ) -> Option<Failure> {
        let is_snapshot = self.kind == ExecutorKind::Snapshot;
        let mut trace = Trace { flags, is_snapshot, number: self.runs, ..Trace::default() };
        self.runs += 1;
        trace.branch(0, true);
        (self.program)(self.batch.input(index), &mut trace);

        let is_logged = |it: &Feature| {
            flags & if it.is_store() { flags::LOG_STORES } else { flags::LOG_LOADS } != 0
        };
        trace
            .features
            .retain(|it| is_logged(it) && (flags & flags::LIST_KNOWN != 0 || self.seen.lacks(it)));
        let is_new =
            |(&edge, &count): (&u32, &u8)| bucket(count) & !self.seen.edges[edge as usize] != 0;
        let mut novelty =
            if trace.edges.iter().any(is_new) { Signals::EDGE } else { Signals::NONE };
        trace.features.iter().for_each(|it| novelty |= Signals::of_access(it.is_store()));

        let channel = &mut *self.batch.channel;
        let slot = &mut channel.slots[index];
        (slot.novelty, slot.rejected) = (novelty.bits(), trace.is_rejected.into());
        slot.nanoseconds = trace.took.as_nanos() as u64;
        if flags & flags::INSPECT != 0 || trace.crashes || trace.took > timeout {
            trace.edges.iter().for_each(|(&edge, &count)| channel.counters[edge as usize] = count);
            channel.features.clear();
            channel.features.extend(&trace.features);
            channel.comparisons.clear();
            channel.comparisons.extend(&trace.comparisons);
        }
        let (kind, failure) = match trace {
            Trace { crashes: true, .. } => ("ABRT", Failure::Crash { signal: 6, key: 1 }),
            Trace { took, .. } if took > timeout => ("timeout", Failure::Timeout),
            _ => return None,
        };
        let report = Report::parse(&format!("==1==ERROR: MemRezz: {kind} on\n")).unwrap();
        self.failed_runs
            .note(FailedRun { key: 1, ..FailedRun::new(self.batch.input(index), report, 6) }, 0);
        Some(failure)
    }
}

impl Executor for FakeExecutor {
    fn target(&self) -> &Target {
        &self.target
    }

    fn kind(&self) -> ExecutorKind {
        self.kind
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
        Usage::default()
    }

    fn is_afl_build(&self) -> bool {
        false
    }

    fn restart(&mut self, kind: ExecutorKind) -> Result<()> {
        self.kind = kind;
        Ok(())
    }

    fn run(
        &mut self,
        mut slots: Range<usize>,
        request: Request,
    ) -> Result<Option<(usize, Failure)>> {
        Ok(slots.find_map(|slot| Some((slot, self.run_slot(slot, request)?))))
    }
}
