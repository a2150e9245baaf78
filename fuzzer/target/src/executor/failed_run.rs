//! What is known of the last run that failed. A crash that its caller does not take is kept, so
//! that none is lost in a run that was made for another purpose, such as comparing executors.

use super::history::History;
use crate::verdict::Report;
use std::hash::{Hash, Hasher};
use xxhash_rust::xxh3::Xxh3;

const MOST_UNCLAIMED: usize = 16;

#[derive(Debug)]
pub struct FailedRun {
    pub input: Vec<u8>,
    /// What the same process had run before. See [`FailedRuns::earlier_inputs`].
    pub earlier: Vec<Vec<u8>>,
    /// Its frames are bare addresses.
    pub report: Report,
    pub signal: i32,
    /// A hash of the error's kind and top frames, or 0 if it has none.
    pub key: u64,
    /// Whether it ran the copies of functions that log, whose frames are larger.
    pub was_logged: bool,
}

impl FailedRun {
    /// For a run whose runtime has left no key.
    pub fn new(input: &[u8], report: Report, signal: i32) -> Self {
        /// A sanitizer's wrapper of a library function takes up to two.
        const FRAMES: usize = 4;
        let key = if report.frames.is_empty() { 0 } else { hash_of_stack(&report, FRAMES) };
        Self { input: input.to_vec(), earlier: Vec::new(), report, signal, key, was_logged: false }
    }
}

/// Of the kind of error, and of so many frames outside the C library.
pub fn hash_of_stack(report: &Report, frames: usize) -> u64 {
    let mut hasher = Xxh3::new();
    report.kind.hash(&mut hasher);
    let own = report.frames.iter().filter(|frame| !frame.is_in_c_library());
    own.take(frames).for_each(|frame| frame.offset.hash(&mut hasher));
    hasher.finish()
}

#[derive(Default)]
pub struct FailedRuns {
    last: Option<FailedRun>,
    runs_before_last: usize,
    pub(super) history: History,
    unclaimed: Vec<FailedRun>,
}

impl FailedRuns {
    /// `runs_before` is how many runs its process had made.
    pub fn note(&mut self, run: FailedRun, runs_before: usize) {
        (self.last, self.runs_before_last) = (Some(run), runs_before);
    }

    /// That of the last request, without its earlier inputs.
    pub fn take_last(&mut self) -> Option<FailedRun> {
        self.last.take()
    }

    pub fn take_last_if(&mut self, is_wanted: impl Fn(&FailedRun) -> bool) -> Option<FailedRun> {
        self.last.take_if(|run| is_wanted(run))
    }

    pub fn runs_before_last(&self) -> usize {
        self.runs_before_last
    }

    /// What the worker that failed in the last request had run before, as far as it is kept.
    pub fn earlier_inputs(&self) -> Vec<Vec<u8>> {
        self.history.latest(self.runs_before_last)
    }

    pub fn take_unclaimed_crashes(&mut self) -> Vec<FailedRun> {
        self.keep_if_unclaimed();
        std::mem::take(&mut self.unclaimed)
    }

    pub(super) fn keep_if_unclaimed(&mut self) {
        if let Some(run) = self.last.take().filter(|run| run.report.is_crash())
            && self.unclaimed.len() < MOST_UNCLAIMED
            && self.unclaimed.iter().all(|kept| kept.key != run.key)
        {
            self.unclaimed.push(FailedRun { earlier: self.earlier_inputs(), ..run });
        }
    }
}
