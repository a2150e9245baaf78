//! Runs the stored and the known bugs before any harness is fuzzed, since one harness may find a
//! bug on its new line before the harness that found it has had a slice.

use crate::harness::Harness;
use anyhow::Result;
use memrezz_output::Output;
use memrezz_output::bugs::{BugFolder, Description, Known};
use memrezz_target::process::{REPLAY_TIMEOUT, Runner, SharedSigns};
use memrezz_target::terminal::say;
use memrezz_target::verdict::Verdict;
use memrezz_target::{checks, stop};

pub fn review(
    output: &Output,
    harnesses: &[Harness],
    known: Vec<(BugFolder, Description)>,
) -> Result<Known> {
    let stored = output.bugs().descriptions();
    let bugs = || stored.iter().chain(known.iter().map(|(_, bug)| bug));
    let finders =
        harnesses.iter().filter(|harness| bugs().any(|bug| bug.was_found_by(&harness.program)));
    let targets: Vec<_> =
        finders.filter_map(|it| Some((it.target().ok()?, SharedSigns::default()))).collect();
    let runners = targets.iter().map(|(target, signs)| Runner {
        target,
        timeout: REPLAY_TIMEOUT,
        must_stop: &stop::is_requested,
        signs,
        deep_checks: Default::default(),
    });
    // On a harness that cannot start, or that tests nothing, every bug would seem fixed.
    let samples = [vec![b'0'; 4]];
    let works = |runner: &Runner| {
        runner.run(&samples).is_ok_and(|verdict| verdict == Verdict::Passed)
            && checks::ensure_tested(runner, &samples).is_ok()
    };
    let runners: Vec<_> = runners.filter(works).collect();
    // Hangs go by each harness's own limits, so they are left to its first slice.
    let runner_for = |bug: &Description| {
        runners
            .iter()
            .copied()
            .find(|it| bug.report.is_crash() && bug.was_found_by(&it.target.program))
    };
    let known = Known::locate(&known, runner_for)?;
    output.review(runner_for, |text| say(&text)).and(Ok(known))
}
