//! Takes a bug from one host to another. No script travels: each host writes its own.

use super::folder::{BugFolder, Description, Draft, Finding};
use super::history::{State, build_hash};
use super::known::Known;
use super::review::{Outcome, rerun};
use super::store::Bugs;
use crate::files::{self, cannot_write};
use anyhow::{Context, Result};
use memrezz_target::process::Runner;
use memrezz_target::terminal::shown;
use memrezz_target::verdict::Signature;
use std::collections::BTreeSet;
use std::{fs, io};

/// What has become of another host's bug here.
pub enum Adoption {
    /// Its state here is as it was, or it had been fixed and still is.
    NoNews,
    Open {
        bug: Box<Description>,
        folder: BugFolder,
        /// Why this build cannot tell whether it is fixed.
        doubt: Option<&'static str>,
    },
    /// With its title.
    Fixed(String),
}

impl Adoption {
    pub fn announcement(&self, known: Option<&Known>) -> Option<String> {
        match self {
            Self::NoNews => None,
            Self::Fixed(title) => Some(format!("fixed: {title}")),
            Self::Open { bug, folder, doubt } => {
                let (noun, objects) = match bug.report.is_crash() {
                    true => ("bug", Bugs::FOLDER_NAME),
                    false => ("failure", Bugs::HANGS_FOLDER_NAME),
                };
                let remark = if known.is_some_and(|it| it.excuses(bug)) { " (known)" } else { "" };
                let advice = doubt.map(|why| {
                    let (path, id) = (shown(&folder.0), &bug.id);
                    format!("\n  {why}; once it is fixed, remove {path}, and {objects}/{id} in the store")
                });
                Some(format!(
                    "{noun}: {}, from another host{remark}\n  report: {}{}",
                    bug.summary,
                    shown(&folder.report_path()),
                    advice.unwrap_or_default()
                ))
            }
        }
    }
}

impl Description {
    /// Whether it says something of its bug that `earlier` does not.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let merit = |it: &Self| (it.worth(), it.minimized);
        merit(self) > merit(earlier) || self.present_id() != earlier.present_id()
    }
}

impl BugFolder {
    /// Its description, its report, its inputs in order, and then its variants.
    pub fn export(&self) -> io::Result<Vec<Vec<u8>>> {
        let texts = vec![fs::read(self.description_path())?, fs::read(self.report_path())?];
        Ok([texts, self.inputs()?, self.variants()?].concat())
    }

    /// Whether it has every input of `other`, so that its state goes for that too.
    pub fn covers(&self, other: &Self) -> bool {
        let (Ok(own), Ok(theirs)) = (self.every_sequence(), other.every_sequence()) else {
            return false;
        };
        theirs.iter().all(|it| own.contains(it))
    }

    /// The other inputs that each show the bug alone.
    fn variants(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut sequences = self.every_sequence()?;
        let own = sequences.remove(0);
        let singles = sequences.into_iter().filter(|it| it.len() == 1 && *it != own).flatten();
        Ok(singles.collect::<BTreeSet<_>>().into_iter().collect())
    }
}

impl Bugs {
    /// Writes what [`BugFolder::export`] gave. Returns false if that is not what `parts` are.
    pub fn import(&self, id: &str, parts: Vec<Vec<u8>>) -> Result<bool> {
        let [json, text, inputs @ ..] = &parts[..] else { return Ok(false) };
        let Some(bug) = Description::parse(json, text)
            .ok()
            .filter(|it| it.id == id && it.earlier_inputs < inputs.len())
        else {
            return Ok(false);
        };
        let (inputs, variants) = inputs.split_at(bug.earlier_inputs + 1);
        let (folder, finding) =
            (self.get(id), Finding::new(inputs.to_vec(), bug.report.clone(), bug.repeats));
        let write = || {
            files::create_folder(&self.output)?;
            let draft = Draft::new(&self.output, &finding, &bug)?.with_variants(variants)?;
            let written = if folder.0.exists() {
                draft.update(&folder)
            } else {
                draft.create(&folder).map(drop)
            };
            anyhow::Ok(written?)
        };
        write().with_context(|| cannot_write(&folder.0)).and(Ok(true))
    }

    /// Runs an imported bug on this host's build, and gives it a folder under the id that it has.
    /// Also returns the other failures that its inputs have run into.
    pub fn adopt(
        &self,
        imported: &BugFolder,
        mut bug: Description,
        runner: &Runner,
    ) -> Result<(Adoption, Vec<Finding>)> {
        if self.state(&bug.id).is_some() {
            return self.try_further_inputs(imported, &bug, runner);
        }
        let (was_open, folder, own_build) =
            (bug.is_open(), self.get(&bug.id), Some(build_hash(runner)));
        let mut finding = Finding::new(imported.inputs()?, bug.report.clone(), bug.repeats);
        let (mut others, mut doubt, title) = (Vec::new(), None, bug.summary.clone());
        match rerun(imported, &bug, runner)? {
            Outcome::Recurs(again) => {
                bug.history = bug.history.seen(&bug.id, &again.report, runner);
                finding = again;
            }
            // On the very build that had it, it is only hard to repeat.
            Outcome::Gone(findings) if bug.history.build_hash != own_build => {
                (bug.history.state, bug.history.build_hash, others) =
                    (State::Fixed, own_build, findings);
            }
            Outcome::Gone(_) => {}
            Outcome::Unknown(why) => doubt = Some(why),
        }
        bug.history.from_other_host = was_open;
        let has_news = match bug.is_open() {
            true => !self.place(&Signature::of(&finding.report)).0.exists(),
            false => was_open,
        };
        let Description { id, history, memory_ancestry, original_bytes, minimized, .. } = bug;
        let own = Description {
            id,
            history,
            memory_ancestry,
            original_bytes,
            minimized,
            ..Description::of(&finding, runner.target)
        };
        let create = || {
            anyhow::Ok(
                self.draft_as(runner, &finding, &own)?
                    .with_variants(&imported.variants()?)?
                    .create(&folder)?,
            )
        };
        let is_new = has_news && create().with_context(|| cannot_write(&folder.0))?;
        self.index().reread(&folder);
        let adoption = match (is_new, own.is_open()) {
            (false, _) => Adoption::NoNews,
            (true, true) => Adoption::Open { bug: Box::new(own), folder, doubt },
            (true, false) => Adoption::Fixed(title),
        };
        Ok((adoption, others))
    }

    /// A bug that is fixed here may be reached by inputs that only other hosts have.
    fn try_further_inputs(
        &self,
        imported: &BugFolder,
        bug: &Description,
        runner: &Runner,
    ) -> Result<(Adoption, Vec<Finding>)> {
        let folder = self.get(&bug.id);
        let Some(own) = folder.description().filter(|it| !it.is_open() && !folder.covers(imported))
        else {
            return Ok((Adoption::NoNews, Vec::new()));
        };
        match rerun(imported, bug, runner)? {
            Outcome::Recurs(finding) => {
                self.follow(runner, &folder, own, &finding)
                    .with_context(|| cannot_write(&folder.0))?;
                Ok((
                    Adoption::Open { bug: Box::new(folder.read()?), folder, doubt: None },
                    Vec::new(),
                ))
            }
            Outcome::Gone(others) => {
                for input in imported.every_sequence()?.iter().filter(|it| it.len() == 1).flatten()
                {
                    folder.add_variant(input).with_context(|| cannot_write(&folder.0))?;
                }
                Ok((Adoption::NoNews, others))
            }
            Outcome::Unknown(_) => Ok((Adoption::NoNews, Vec::new())),
        }
    }
}
