//! The bugs that a job is told of with `--known`, and that do not fail it.

use super::folder::{BugFolder, Description};
use super::history::line_hash;
use super::review::{Outcome, rerun};
use super::store::Bugs;
use crate::folder::Output;
use anyhow::{Context, Result, ensure};
use memrezz_target::process::Runner;
use memrezz_target::terminal::shown;
use memrezz_target::verdict::{Report, Signature};
use std::path::Path;

#[derive(Default)]
pub struct Known {
    signatures: Vec<Signature>,
    /// Whether `--sync` names a known store, whose open bugs keep arriving.
    has_own_store: bool,
}

impl Known {
    /// The open bugs in a `bugs` folder, or in the output that holds one. A campaign that has found
    /// none has not made the folder.
    pub fn read(path: &Path) -> Result<Vec<(BugFolder, Description)>> {
        let is_output = |path: &Path| {
            Output::new(path).bugs().exist() || !Output::new(path).instances().is_empty()
        };
        let is_unmade = !path.exists()
            && path.ends_with(Bugs::FOLDER_NAME)
            && path.parent().is_some_and(is_output);
        let folders = match is_output(path) {
            true => [Output::new(path).bugs().all(), Output::new(path).hangs().all()].concat(),
            false => BugFolder::all_in(path),
        };
        let is_empty = || {
            path.read_dir().is_ok_and(|mut entries| {
                entries.all(|it| {
                    it.is_ok_and(|it| it.file_name().as_encoded_bytes().starts_with(b"."))
                })
            })
        };
        ensure!(
            !folders.is_empty() || is_unmade || is_output(path) || is_empty(),
            "{} is no folder of bugs; after --known, name one such as OUT/bugs",
            shown(path)
        );
        let read = |folder: BugFolder| {
            let bug = folder.read().with_context(|| {
                format!("cannot read {}, after --known", shown(&folder.description_path()))
            })?;
            anyhow::Ok(bug.is_open().then_some((folder, bug)))
        };
        folders.into_iter().map(read).filter_map(Result::transpose).collect()
    }

    /// Runs each on today's build, where it may be on another line.
    pub fn locate<'a>(
        bugs: &[(BugFolder, Description)],
        has_own_store: bool,
        runner_for: impl Fn(&Description) -> Option<Runner<'a>>,
    ) -> Result<Self> {
        let mut signatures = Vec::new();
        for (folder, bug) in bugs {
            let outcome = runner_for(bug).map(|runner| rerun(folder, bug, &runner)).transpose()?;
            let is_other_line = || {
                bug.history
                    .line_hash
                    .as_ref()
                    .zip(line_hash(&bug.report))
                    .is_some_and(|(old, new)| *old != new)
            };
            match outcome {
                Some(Outcome::Recurs(finding)) => signatures.push(Signature::of(&finding.report)),
                Some(Outcome::Gone(_)) if is_other_line() => {}
                _ => signatures.push(Signature::of(&bug.report)),
            }
        }
        Ok(Self { signatures, has_own_store })
    }

    pub fn has(&self, report: &Report) -> bool {
        let own = Signature::of(report);
        self.signatures.iter().any(|known| own == *known || own.is_symptom_of(known))
    }

    pub fn excuses(&self, bug: &Description) -> bool {
        self.has(&bug.report) || self.has_own_store && bug.history.from_other_host
    }
}
