//! Reads a bug's folder.

use anyhow::{Context, Result};
use memrezz_output::bugs::{BugFolder, Description, repetition};
use memrezz_target::verdict::{Access, Caller, Frame, Signature};

/// Or a group of hangs, or of runs over the memory limit.
pub struct Bug {
    pub own: Description,
    /// What to say after the summary if its input alone does not repeat it, or if it has come back.
    pub repetition: String,
    /// The other callers through which it has been reached.
    pub callers: Vec<String>,
    pub folder: BugFolder,
}

impl Bug {
    pub fn read_all(folders: Vec<BugFolder>) -> Result<Vec<Self>> {
        let read = |folder: &BugFolder| {
            let report = folder.description_path();
            Self::read(folder).with_context(|| {
                format!(
                    "cannot read {}; remove its folder, or triage its input again",
                    report.display()
                )
            })
        };
        folders.iter().map(read).collect()
    }

    fn read(folder: &BugFolder) -> Result<Self> {
        let own = folder.read()?;
        let (mut known, mut callers) = (vec![own.report.clone()], Vec::new());
        for other in BugFolder::all_in(&folder.callers()).iter().filter_map(BugFolder::description)
        {
            callers.extend(Caller::first_new(&other.report, &known).map(|it| it.to_string()));
            known.push(other.report);
        }
        let has_returned = own.is_open() && own.history.regressions > 0;
        let repetition = repetition(own.repeats, own.earlier_inputs)
            + if has_returned { " (a regression)" } else { "" };
        Ok(Self { own, repetition, callers, folder: folder.clone() })
    }

    /// Completes "found", for a bug that a campaign has found.
    pub fn ancestry(&self) -> Option<String> {
        Some(match &self.own.memory_ancestry.as_ref()?[..] {
            [] => "without memory feedback".to_owned(),
            signals => format!("with memory feedback: {}", signals.join(", ")),
        })
    }

    /// The frame that the summary names: the innermost in the target's own code.
    pub fn culprit(&self) -> Option<&Frame> {
        let signature = Signature::of(&self.own.report).to_string();
        let located = || self.own.report.frames.iter().filter(|frame| frame.place().is_some());
        let is_at = |frame: &&Frame| {
            frame.place().is_some_and(|(file, line)| {
                signature.ends_with(&format!(" {}:{line}", file_name(file)))
            })
        };
        let is_in = |frame: &&Frame| {
            frame.function.as_ref().is_some_and(|name| signature.ends_with(&format!(" {name}")))
        };
        located().find(is_at).or_else(|| located().find(is_in))
    }
}

/// Such as `a read of 4 bytes`.
pub fn in_words(access: Access) -> String {
    let verb = if access.is_write { "write" } else { "read" };
    format!("a {verb} of {}", crate::text::counted(access.size as usize, "byte"))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
