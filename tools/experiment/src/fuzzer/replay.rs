//! Timing a peer's own tool on a fixed corpus, without its start-up.

use super::interface::{Replayed, Setup};
use super::workspace::{Finished, Workspace};
use crate::files;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each attempt has at most this many times the passes of the one before.
const MAX_GROWTH: f64 = 50.0;

/// Measures the tool that `command(workspace, inputs, passes)` starts.
///
/// The time for a single input is the start-up, and is subtracted. The passes over the corpus grow
/// until they fill most of `seconds`, so that an error in the start-up weighs little.
pub fn measure(
    setup: &Setup,
    corpus: &Path,
    seconds: u64,
    core: usize,
    command: impl Fn(&Workspace, &[PathBuf], usize) -> Result<Command>,
) -> Result<Replayed> {
    let inputs = files::list(corpus)?;
    ensure!(!inputs.is_empty(), "{} has no input to replay", corpus.display());
    let time = |inputs: &[PathBuf], passes| {
        let workspace = Workspace::new()?;
        workspace.run_to_end(
            core,
            &mut command(&workspace, inputs, passes)?,
            seconds,
            &setup.builds(),
        )
    };
    // The first start also reads the binaries from disk.
    let start_up = time(&inputs[..1], 1)?.seconds.min(time(&inputs[..1], 1)?.seconds);
    let mut passes = 1;
    loop {
        let Finished { seconds: with_start_up, footprint } = time(&inputs, passes)?;
        let elapsed = with_start_up - start_up;
        match more_passes(passes, elapsed, seconds as f64) {
            Some(more) => passes = more,
            None => {
                let runs_per_second = (passes * inputs.len() - 1) as f64 / elapsed;
                return Ok(Replayed { runs_per_second, footprint });
            }
        }
    }
}

fn more_passes(passes: usize, elapsed: f64, budget: f64) -> Option<usize> {
    let growth = budget / elapsed.max(budget / MAX_GROWTH);
    (elapsed < budget / 2.0).then(|| (passes as f64 * growth).round() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_grow_to_fill_the_budget() {
        assert_eq!(more_passes(2, 0.1, 1.0), Some(20));
        assert_eq!(more_passes(20, 0.9, 1.0), None);
    }

    #[test]
    fn a_pass_lost_in_the_noise_of_start_up_grows_by_a_bounded_step() {
        assert_eq!(more_passes(1, -0.002, 1.0), Some(50));
    }
}
