//! Runs the stored, the known and other hosts' bugs before any harness is fuzzed, since one may find a
//! bug on its new line before the harness that found it has had a slice.

use crate::harness::Harness;
use anyhow::Result;
use memrezz_output::bugs::{BugFolder, Description, Known};
use memrezz_output::{Inbox, Output};
use memrezz_target::process::{REPLAY_TIMEOUT, Runner, SharedSigns};
use memrezz_target::terminal::say;
use memrezz_target::verdict::Verdict;
use memrezz_target::{checks, stop};

pub fn review(
    output: &Output,
    harnesses: &[Harness],
    known: Vec<(BugFolder, Description)>,
    knows_own_store: bool,
) -> Result<Known> {
    let stored = output.bugs().descriptions();
    let copies =
        harnesses.iter().flat_map(|it| Inbox::findings_in(output, Some(&it.name)).bugs().all());
    let imported: Vec<_> = copies.filter_map(|it| it.description().map(|bug| (it, bug))).collect();
    let bugs = || stored.iter().chain(known.iter().chain(&imported).map(|(_, bug)| bug));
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
    let known = Known::locate(&known, knows_own_store, runner_for)?;
    output.review(runner_for, |text| say(&text))?;
    for (folder, bug) in imported {
        let Some(runner) = runner_for(&bug) else { continue };
        let (adoption, others) = output.bugs().adopt(&folder, bug, &runner)?;
        adoption.announcement(Some(&known)).iter().for_each(|text| say(text));
        for finding in others {
            output.bugs().record(&runner, &finding)?;
        }
    }
    Ok(known)
}
