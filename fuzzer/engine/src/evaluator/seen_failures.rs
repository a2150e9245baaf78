//! What tells a new failure from those that a campaign has saved.

use memrezz_fuzzer_feedback::Run;
use memrezz_output::names::Label;
use memrezz_target::executor::hash_of_stack;
use memrezz_target::verdict::Report;
use std::collections::HashSet;

/// A crash that does not recur alone may only have come from a poor example.
const MAX_UNCONFIRMED_PER_KEY: u32 = 4;
/// So many frames outside the C library are searched for a caller that is new.
const CALLER_FRAMES: usize = 10;

/// The edges that some kind of failure has taken.
#[derive(Default)]
pub struct SeenEdges(HashSet<u32>);

impl SeenEdges {
    pub fn lacks(&self, run: &Run) -> bool {
        self.0.is_empty() || run.hits.iter().any(|hit| !self.0.contains(&hit.edge))
    }

    /// Returns whether anything was new. The first run is, even if it took no edge.
    pub fn learn(&mut self, run: &Run) -> bool {
        let is_new = self.lacks(run);
        self.0.extend(run.hits.iter().map(|hit| hit.edge).chain([u32::MAX]));
        is_new
    }
}

#[derive(Default)]
pub struct KeyState {
    /// Being confirmed, or confirmed.
    pub is_taken: bool,
    unconfirmed: u32,
    /// Several bugs may have this key, so only their edges tell them apart.
    pub is_vague: bool,
    pub edges: SeenEdges,
}

impl KeyState {
    pub fn needs_example(&self) -> bool {
        !self.is_taken && self.unconfirmed < MAX_UNCONFIRMED_PER_KEY
    }

    pub fn note(&mut self, label: Label) {
        self.is_taken = matches!(label, Label::Confirmed | Label::VagueKey);
        self.unconfirmed += u32::from(!self.is_taken);
        self.is_vague |= label == Label::VagueKey;
    }
}

/// The calls through which each failing instruction has been reached. Counting calls, and not
/// whole stacks, keeps a recursive parser from having thousands.
#[derive(Default)]
pub struct SeenCallers {
    calls: HashSet<(u64, Option<u64>)>,
    /// The instructions alone.
    pub places: HashSet<u64>,
    /// Those of the saved crashes, which is all that a resume knows.
    pub stacks: HashSet<u32>,
}

impl SeenCallers {
    pub fn hash(report: &Report) -> u32 {
        hash_of_stack(report, CALLER_FRAMES) as u32
    }

    /// Returns whether anything was new.
    pub fn learn(&mut self, report: &Report) -> bool {
        let (top, known) = (hash_of_stack(report, 1), self.calls.len());
        self.places.insert(top);
        let frames = report.frames.iter().filter(|frame| !frame.is_in_c_library());
        // An exhausted stack ends anywhere.
        let depth = if report.kind == "stack-overflow" { 0 } else { CALLER_FRAMES };
        self.calls.extend(frames.take(depth).map(|frame| (top, frame.offset)));
        self.calls.len() > known && !self.stacks.contains(&Self::hash(report))
    }
}
