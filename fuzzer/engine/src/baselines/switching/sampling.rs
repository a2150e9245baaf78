//! Runs the same inputs in several builds. These runs are not among the campaign's own.

use anyhow::Result;
use memrezz_abi::channel::Slot;
use memrezz_fuzzer_feedback::Run;
use memrezz_target::executor::{Executor, FailedRun, Failure, Request};

/// An input's time is the least of this many runs: the first finds the caches cold.
const PASSES: usize = 3;
/// Inputs are timed in groups. The first is small, since a build may be very slow.
const FIRST_GROUP: usize = 2;
const GROUP: usize = 7;
/// A build that is this many times as slow as the one in use is timed no further.
const HOPELESS: f64 = 1.5;
/// What a build's time is taken to be when it cannot finish an input that the one in use did.
const FAILED: f64 = 4.0;

pub struct Sampling<'a> {
    /// By build.
    pub executors: Vec<&'a mut Box<dyn Executor>>,
    pub request: Request,
    /// With their builds. Sanitizers differ a little in what they catch.
    pub crashes: Vec<(FailedRun, usize)>,
}

impl Sampling<'_> {
    /// For each of `rivals` that could be timed, its time over that of `active`. Inputs get into the
    /// sample in proportion to their time, so the mean of their ratios is the ratio of the totals.
    pub fn relative_costs(
        &mut self,
        sample: &[Vec<u8>],
        active: usize,
        mut rivals: Vec<usize>,
    ) -> Result<Vec<(usize, f64)>> {
        let mut ratios = vec![Vec::new(); self.executors.len()];
        let (first, rest) = sample.split_at(FIRST_GROUP.min(sample.len()));
        for group in std::iter::once(first).chain(rest.chunks(GROUP)) {
            if rivals.is_empty() {
                break;
            }
            let builds: Vec<usize> = std::iter::once(active).chain(rivals.clone()).collect();
            let times = self.least_times(&builds, group)?;
            let Ok(own) = &times[0] else { continue };
            for (&rival, times) in rivals.iter().zip(&times[1..]) {
                match times {
                    Ok(times) => ratios[rival]
                        .extend(times.iter().zip(own).map(|(&a, &b)| a as f64 / b as f64)),
                    Err(Failure::Timeout | Failure::OutOfMemory) => ratios[rival].push(FAILED),
                    Err(Failure::Crash { .. } | Failure::Lost) => {}
                }
            }
            rivals.retain(|&rival| mean(&ratios[rival]).is_none_or(|ratio| ratio < HOPELESS));
        }
        let means = ratios.iter().enumerate().filter_map(|(build, own)| Some((build, mean(own)?)));
        Ok(means.collect())
    }

    /// Whether most of the sample makes fewer than `limit` accesses to the metadata of `build`.
    pub fn mostly_below(&mut self, build: usize, sample: &[Vec<u8>], limit: u32) -> Result<bool> {
        let (mut below, mut above) = (0, 0);
        for input in sample.chunks(1) {
            match self.run(build, input)? {
                Ok(slots) if slots[0].metadata_accesses < limit => below += 1,
                _ => above += 1,
            }
            if 2 * below.max(above) > sample.len() {
                break;
            }
        }
        Ok(below > above)
    }

    /// The builds take turns, so that a change in the machine's speed touches them alike.
    fn least_times(
        &mut self,
        builds: &[usize],
        inputs: &[Vec<u8>],
    ) -> Result<Vec<Result<Vec<u64>, Failure>>> {
        let mut all = vec![Ok(vec![u64::MAX; inputs.len()]); builds.len()];
        for _ in 0..PASSES {
            for (&build, outcome) in builds.iter().zip(&mut all) {
                let Ok(least) = outcome else { continue };
                match self.run(build, inputs)? {
                    Ok(slots) => least.iter_mut().zip(slots).for_each(|(least, slot)| {
                        *least = slot.nanoseconds.clamp(1, *least);
                    }),
                    Err(failure) => *outcome = Err(failure),
                }
            }
        }
        Ok(all)
    }

    fn run(&mut self, build: usize, inputs: &[Vec<u8>]) -> Result<Result<Vec<Slot>, Failure>> {
        let executor = &mut self.executors[build];
        executor.batch_mut().clear();
        if !inputs.iter().all(|input| executor.batch_mut().push(input)) {
            return Ok(Err(Failure::Lost));
        }
        let slots = 0..inputs.len();
        let failed = executor.screen(slots.clone(), self.request, &mut Run::default())?;
        let Some((_, failure)) = failed else {
            return Ok(Ok(slots.map(|slot| executor.batch().slot(slot)).collect()));
        };
        self.crashes.extend(
            executor.failed_runs().take_unclaimed_crashes().into_iter().map(|run| (run, build)),
        );
        Ok(Err(failure))
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
