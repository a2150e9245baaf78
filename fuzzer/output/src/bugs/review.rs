//! Runs stored bugs on a rebuilt target, to learn which are fixed, have moved or are back.

use super::folder::{BugFolder, Description, Finding};
use super::history::{build_hash, line_hash};
use crate::files::cannot_write;
use crate::folder::Output;
use anyhow::{Context, Result};
use memrezz_abi::evidence::kind;
use memrezz_target::process::Runner;
use memrezz_target::terminal::shown;
use memrezz_target::verdict::{Report, Signature, Verdict};

/// Each is a few runs. A bug that depends on chance must not pass for fixed.
const ROUNDS_TO_CLOSE: usize = 4;

/// What a bug's inputs do on some build.
pub(crate) enum Outcome {
    Recurs(Finding),
    /// With the other failures that they have run into.
    Gone(Vec<Finding>),
    /// Why nothing can be said.
    Unknown(&'static str),
}

pub(crate) fn rerun(folder: &BugFolder, bug: &Description, runner: &Runner) -> Result<Outcome> {
    let runner = runner.for_report(&bug.report);
    let sequences =
        folder.every_sequence().with_context(|| format!("cannot read {}", shown(&folder.0)))?;
    let (mut others, mut doubt) = (Vec::new(), None);
    for (index, inputs) in sequences.into_iter().enumerate() {
        let rounds = if index == 0 { ROUNDS_TO_CLOSE } else { 1 };
        let mut verdicts = (0..rounds).map(|_| runner.repeat(&inputs));
        match verdicts.find(|verdict| !matches!(verdict, Ok(Verdict::Passed))).transpose()? {
            Some(Verdict::Failed(report)) if is_same(bug, &report) => {
                return Ok(Outcome::Recurs(Finding::repeated(inputs, report)));
            }
            Some(Verdict::Failed(report)) if report.is_crash() => {
                others.push(Finding::repeated(inputs, report))
            }
            Some(_) => doubt = Some("its input no longer runs to its end"),
            None => {}
        }
    }
    // A hang was seen to last, though it is not run again when it is found.
    let has_repeated = bug.repeats.unwrap_or(!bug.report.is_crash());
    let doubt = doubt.or((!has_repeated).then_some("it never repeated, so passing proves nothing"));
    Ok(doubt.map_or(Outcome::Gone(others), Outcome::Unknown))
}

/// `report` is what the bug's own input gives. Once a bug is fixed, that input may well meet another
/// further down the function, so a line that has moved must have kept its text.
fn is_same(bug: &Description, report: &Report) -> bool {
    let (old, new) = (Signature::of(&bug.report), Signature::of(report));
    let has_kept_text = || {
        bug.history.line_hash.as_ref().zip(line_hash(report)).is_none_or(|(old, new)| *old == new)
    };
    old.kind() == new.kind()
        && (old == new
            || old.kind() == kind::TIMEOUT
            || old.function() == new.function() && has_kept_text())
}

impl Output {
    /// Gives each bug and hang its state on the build that `runner_for` chooses for it, if any.
    /// `tell` hears of each change.
    pub fn review<'a>(
        &self,
        runner_for: impl Fn(&Description) -> Option<Runner<'a>>,
        tell: impl Fn(String),
    ) -> Result<()> {
        let mut others = Vec::new();
        for store in self.bugs_and_hangs() {
            for folder in store.all() {
                let Some(bug) = folder.description() else { continue };
                let (title, was_open) = (bug.summary.clone(), bug.is_open());
                let stays_open = |why| {
                    if was_open {
                        tell(format!(
                            "still open: {title}\n  {why}; once it is fixed, remove {}",
                            shown(&folder.0)
                        ));
                    }
                };
                let Some(runner) = runner_for(&bug) else { continue };
                if bug.history.build_hash == Some(build_hash(&runner)) {
                    continue;
                }
                let report = shown(&folder.report_path());
                match rerun(&folder, &bug, &runner)? {
                    Outcome::Recurs(finding) => {
                        let title = store
                            .follow(&runner, &folder, bug, &finding)
                            .with_context(|| cannot_write(&folder.0))?;
                        let state = if was_open { "still open" } else { "regression" };
                        tell(format!("{state}: {title}\n  report: {report}"));
                    }
                    Outcome::Gone(findings) => {
                        store
                            .close(&runner, &folder, bug)
                            .with_context(|| cannot_write(&folder.0))?;
                        others.extend(findings.into_iter().map(|finding| (runner, finding)));
                        if was_open {
                            tell(format!("fixed: {title}"));
                        }
                    }
                    Outcome::Unknown(why) => stays_open(why),
                }
            }
        }
        // Only now is every bug on its present line.
        for (runner, finding) in others {
            let bug = self.bugs().record(&runner, &finding)?;
            if bug.is_new {
                tell(bug.announcement(""));
            }
        }
        Ok(())
    }
}
