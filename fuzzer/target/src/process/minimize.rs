//! Shrinks an input, or a sequence of them, while it shows the same bug.

use super::runner::Runner;
use super::shrink::{shrink, shrink_list};
use crate::stop::Stopped;
use crate::verdict::{Report, Signature, Verdict};
use anyhow::Result;
use memrezz_abi::evidence::kind;
use std::time::{Duration, Instant};

/// A candidate that takes this many times as long as the input has probably begun to loop.
const SLOWDOWN: u32 = 10;
const LEAST_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Minimizer<'a> {
    pub runner: Runner<'a>,
    /// How many candidates to run at once.
    pub jobs: usize,
    /// The search ends with the best so far once this holds.
    pub is_out_of_time: &'a (dyn Fn() -> bool + Sync),
    /// Told the length of each candidate that shows the bug.
    pub on_progress: &'a (dyn Fn(usize) + Sync),
}

pub struct Minimized {
    pub inputs: Vec<Vec<u8>>,
    /// That of the inputs before they were shrunk.
    pub report: Report,
    /// False if the search was cut short.
    pub is_complete: bool,
}

impl Minimizer<'_> {
    /// `None` if `inputs` pass, or only hang.
    pub fn minimize(&self, inputs: &[Vec<u8>]) -> Result<Option<Minimized>> {
        self.search(inputs, true)
    }

    /// The same, but a hang is shrunk too. Candidates first get a short time, which a slow input
    /// outlasts as well, so the result must then hang for the whole time.
    pub fn minimize_failure(&self, inputs: &[Vec<u8>]) -> Result<Option<Minimized>> {
        let started = Instant::now();
        let Verdict::Failed(report) = self.runner.repeat(inputs)? else { return Ok(None) };
        let whole = self.runner.timeout;
        if report.kind != kind::TIMEOUT {
            return self.shrink(inputs, report, self.patience(started), true).map(Some);
        }
        if whole > LEAST_TIMEOUT {
            let hasty = self.shrink(inputs, report.clone(), LEAST_TIMEOUT, true)?;
            if matches!(self.runner.run_bare(&hasty.inputs)?, Verdict::Failed(it) if it.kind == kind::TIMEOUT)
            {
                return Ok(Some(hasty));
            }
        }
        self.shrink(inputs, report, whole, true).map(Some)
    }

    /// The fewest of `history`, the inputs that one process ran, that make a new one crash.
    pub fn find_sequence(&self, history: &[Vec<u8>]) -> Result<Option<Minimized>> {
        // The cause is usually recent, and a short sequence is quick to run.
        let mut count = 1;
        while count < history.len() {
            count = history.len().min(4 * count);
            let latest = &history[history.len() - count..];
            if self.runner.run_bare(latest)?.crash().is_some() {
                return self.search(latest, false);
            }
        }
        Ok(None)
    }

    fn search(&self, inputs: &[Vec<u8>], shrinks_each: bool) -> Result<Option<Minimized>> {
        let started = Instant::now();
        let report = match self.runner.repeat(inputs)? {
            Verdict::Failed(report) if report.kind != kind::TIMEOUT => report,
            _ => return Ok(None),
        };
        self.shrink(inputs, report, self.patience(started), shrinks_each).map(Some)
    }

    fn patience(&self, started: Instant) -> Duration {
        (SLOWDOWN * started.elapsed()).max(LEAST_TIMEOUT).min(self.runner.timeout)
    }

    fn shrink(
        &self,
        inputs: &[Vec<u8>],
        report: Report,
        timeout: Duration,
        shrinks_each: bool,
    ) -> Result<Minimized> {
        let runner = Runner {
            timeout,
            must_stop: &|| (self.runner.must_stop)() || (self.is_out_of_time)(),
            ..self.runner.for_report(&report)
        };
        let bug = Signature::of(&report);
        let shows_bug = |candidate: &[&[u8]]| match runner.run_bare(candidate)? {
            Verdict::Failed(bare) if bare.kind == bug.kind() => {
                Ok(Signature::of(&self.runner.symbolize(&bare)) == bug)
            }
            _ => anyhow::Ok(false),
        };
        // One run could lead from a crash that is sure to one that depends on the layout of memory.
        let test = |candidate: &[&[u8]]| {
            let passes = !candidate.is_empty() && shows_bug(candidate)? && shows_bug(candidate)?;
            if passes {
                (self.on_progress)(candidate.iter().map(|input| input.len()).sum());
            }
            Ok(passes)
        };
        let mut inputs = inputs.to_vec();
        let jobs = if self.runner.signs.get().shares_files { 1 } else { self.jobs };
        let is_complete = match shrink_all(&mut inputs, shrinks_each.then_some(jobs), &test) {
            Err(error) if error.is::<Stopped>() => false,
            result => result.map(|()| shrinks_each)?,
        };
        Ok(Minimized { inputs, report, is_complete })
    }
}

/// Leaves inputs out. With `jobs` it then shrinks each of the rest, the last one first.
fn shrink_all(
    inputs: &mut Vec<Vec<u8>>,
    jobs: Option<usize>,
    test: &(dyn Fn(&[&[u8]]) -> Result<bool> + Sync),
) -> Result<()> {
    let mut kept: Vec<&[u8]> = inputs.iter().map(Vec::as_slice).collect();
    let result = shrink_list(&mut kept, test);
    *inputs = kept.into_iter().map(<[u8]>::to_vec).collect();
    result?;
    let Some(jobs) = jobs else { return Ok(()) };
    for index in (0..inputs.len()).rev() {
        let (before, rest) = inputs.split_at_mut(index);
        let Some((input, after)) = rest.split_first_mut() else { continue };
        let [before, after] = [&*before, &*after].map(|part| part.iter().map(Vec::as_slice));
        shrink(input, jobs, &|candidate| {
            test(&before.clone().chain([candidate]).chain(after.clone()).collect::<Vec<_>>())
        })?;
    }
    Ok(())
}
