//! Shrinks an input while it shows the same bug.

use crate::classifier::Classifier;
use crate::runner::{ATTEMPTS, Ending, Runner, Stopped};
use crate::shrink::shrink;
use crate::signature::Signature;
use anyhow::Result;
use std::time::{Duration, Instant};

/// A candidate that takes this many times as long as the input has probably begun to loop.
const SLOWDOWN: u32 = 10;
const LEAST_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Minimizer<'a> {
    pub runner: Runner<'a>,
    pub classifier: &'a Classifier,
    /// How many candidates to run at once.
    pub jobs: usize,
    /// The search ends with the best so far once this holds.
    pub is_out_of_time: &'a (dyn Fn() -> bool + Sync),
    /// Told the length of each candidate that shows the bug.
    pub on_progress: &'a (dyn Fn(usize) + Sync),
}

pub struct Minimized {
    pub input: Vec<u8>,
    pub signature: Signature,
    /// False if the search was cut short.
    pub is_complete: bool,
}

impl Minimizer<'_> {
    /// `None` if `input` does not crash.
    pub fn minimize(&self, input: &[u8]) -> Result<Option<Minimized>> {
        for _ in 0..ATTEMPTS {
            let started = Instant::now();
            let Ending::Crashed(bare) = self.runner.run(input)? else { continue };
            let timeout = (SLOWDOWN * started.elapsed()).max(LEAST_TIMEOUT);
            let example = self.classifier.example(&self.runner, input, bare)?;
            return self.search(input, &example.signature, timeout).map(Some);
        }
        Ok(None)
    }

    fn search(&self, input: &[u8], bug: &Signature, timeout: Duration) -> Result<Minimized> {
        let runner = Runner {
            timeout: timeout.min(self.runner.timeout),
            must_stop: &|| (self.runner.must_stop)() || (self.is_out_of_time)(),
            ..self.runner
        };
        let shows_bug = |candidate: &[u8]| match runner.run(candidate)? {
            Ending::Crashed(bare) if bare.kind == bug.kind() => {
                Ok(self.classifier.example(&runner, candidate, bare)?.signature == *bug)
            }
            _ => anyhow::Ok(false),
        };
        // One run could lead from a crash that is sure to one that depends on the layout of memory.
        let test = |candidate: &[u8]| {
            let passes = shows_bug(candidate)? && shows_bug(candidate)?;
            if passes {
                (self.on_progress)(candidate.len());
            }
            Ok(passes)
        };
        let mut input = input.to_owned();
        let is_complete = match shrink(&mut input, self.jobs, &test) {
            Err(error) if error.is::<Stopped>() => false,
            result => result.map(|()| true)?,
        };
        Ok(Minimized { input, signature: bug.clone(), is_complete })
    }
}
