//! Tells which bug each of many inputs shows, and symbolizes only stacks that it has not met.

use crate::report::{Frame, Report};
use crate::runner::{Ending, Runner};
use crate::signature::{STACK_OVERFLOW, Signature, deciding_frames, recurring};
use anyhow::Result;
use std::sync::{Arc, RwLock};

/// An input that shows a bug, and its symbolized report.
#[derive(Debug)]
pub struct Example {
    pub input: Vec<u8>,
    pub report: Report,
    pub signature: Signature,
}

/// Threads may share one.
#[derive(Default)]
pub struct Classifier {
    known: RwLock<Vec<(Fingerprint, Arc<Example>)>>,
}

impl Classifier {
    /// The example may be an earlier input that crashed at the same place.
    pub fn classify(&self, runner: &Runner, input: &[u8]) -> Result<Ending<Arc<Example>>> {
        Ok(match runner.run(input)? {
            Ending::Crashed(bare) => Ending::Crashed(self.example(runner, input, bare)?),
            Ending::Exited => Ending::Exited,
            Ending::TimedOut => Ending::TimedOut,
            Ending::Killed => Ending::Killed,
        })
    }

    /// For an input whose unsymbolized report is `bare`.
    pub(crate) fn example(
        &self,
        runner: &Runner,
        input: &[u8],
        bare: Report,
    ) -> Result<Arc<Example>> {
        if let Some(example) = self.recognize(&bare) {
            return Ok(example);
        }
        let example = |report| {
            Arc::new(Example { input: input.to_owned(), signature: Signature::of(&report), report })
        };
        // A crash that comes and goes says nothing about others with its stack.
        let Some(report) = runner.confirm(input)?.filter(|report| report.kind == bare.kind) else {
            return Ok(example(bare));
        };
        let fingerprint = Fingerprint::of(&bare, deciding_frames(&report).unwrap_or(usize::MAX));
        let example = example(report);
        self.known.write().expect("no holder panics").push((fingerprint, Arc::clone(&example)));
        Ok(example)
    }

    fn recognize(&self, bare: &Report) -> Option<Arc<Example>> {
        let known = self.known.read().expect("no holder panics");
        let found = known.iter().find(|(fingerprint, _)| fingerprint.matches(bare));
        found.map(|(_, example)| Arc::clone(example))
    }
}

/// The part of an unsymbolized report that settles its signature.
struct Fingerprint {
    kind: String,
    /// Counted with inlined frames, which a bare stack lacks, so it may be more than is needed.
    depth: usize,
    frames: Vec<Frame>,
}

impl Fingerprint {
    fn of(bare: &Report, depth: usize) -> Self {
        let frames = telling_frames(bare, depth).into_iter().cloned().collect();
        Self { kind: bare.kind.clone(), depth, frames }
    }

    fn matches(&self, bare: &Report) -> bool {
        self.kind == bare.kind && self.frames.iter().eq(telling_frames(bare, self.depth))
    }
}

fn telling_frames(bare: &Report, depth: usize) -> Vec<&Frame> {
    let cycle = (bare.kind == STACK_OVERFLOW).then(|| recurring(&bare.frames));
    cycle
        .filter(|cycle| !cycle.is_empty())
        .unwrap_or_else(|| bare.frames.iter().take(depth).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bare(kind: &str, offsets: &[u64]) -> Report {
        let stack: String = offsets.iter().map(|at| format!(" #0 0x1 (/app+{at:#x})\n")).collect();
        Report::parse(&format!("==1==ERROR: MemRezz: {kind} on\n{stack}")).unwrap()
    }

    #[test]
    fn only_the_kind_and_the_deciding_frames_must_match() {
        let fingerprint = Fingerprint::of(&bare("SEGV", &[1, 2, 3]), 2);
        assert!(fingerprint.matches(&bare("SEGV", &[1, 2, 9, 9])));
        assert!(!fingerprint.matches(&bare("SEGV", &[1, 9, 3])));
        assert!(!fingerprint.matches(&bare("FPE", &[1, 2, 3])));
    }

    #[test]
    fn an_exhausted_stack_goes_by_its_cycle() {
        let fingerprint = Fingerprint::of(&bare(STACK_OVERFLOW, &[7, 1, 2, 1, 2, 1, 2]), 1);
        assert!(fingerprint.matches(&bare(STACK_OVERFLOW, &[8, 2, 1, 2, 1, 2, 1])));
        assert!(!fingerprint.matches(&bare(STACK_OVERFLOW, &[7, 3, 3, 3])));
    }
}
