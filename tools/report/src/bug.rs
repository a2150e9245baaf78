//! Reads a bug's folder.

use anyhow::{Context, Result, ensure};
use memrezz_fuzzer::tools::terminal::repetition;
use memrezz_triage::{Access, BugFolder, Caller, Description, Frame, JSON_VERSION, Report};
use std::fs;
use std::path::PathBuf;

/// Or a group of hangs, or of runs over the memory limit.
pub struct Bug {
    pub id: String,
    pub summary: String,
    pub kind: String,
    pub access: Option<Access>,
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub input_bytes: usize,
    /// What to say after the summary if its input alone does not repeat it.
    pub repetition: String,
    /// The other callers through which it has been reached.
    pub callers: Vec<String>,
    pub folder: PathBuf,
}

impl Bug {
    pub fn read_all(folders: Vec<BugFolder>) -> Result<Vec<Self>> {
        let read = |folder: &BugFolder| {
            let report = folder.0.join("report.json");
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
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(folder.0.join("report.json"))?)?;
        ensure!(json["version"] == JSON_VERSION, "it is from another version of MemRezz");
        let own: Description = serde_json::from_value(json)?;
        let (mut known, mut callers) = (vec![own.report.clone()], Vec::new());
        for other in BugFolder::all_in(&folder.callers()).iter().filter_map(BugFolder::description)
        {
            callers.extend(Caller::first_new(&other.report, &known).map(|it| it.to_string()));
            known.push(other.report);
        }
        let Report { kind, access, frames, .. } = own.report;
        Ok(Self {
            id: own.id,
            summary: own.summary,
            kind,
            access,
            frames,
            input_bytes: own.input_bytes,
            repetition: repetition(own.repeats, own.earlier_inputs),
            callers,
            folder: folder.0.clone(),
        })
    }

    /// The frame that the summary names: the innermost in the target's own code.
    pub fn culprit(&self) -> Option<&Frame> {
        let located = || self.frames.iter().filter(|frame| frame.place().is_some());
        let is_at = |frame: &&Frame| {
            frame.place().is_some_and(|(file, line)| {
                self.summary.ends_with(&format!(" {}:{line}", file_name(file)))
            })
        };
        let is_in = |frame: &&Frame| {
            frame.function.as_ref().is_some_and(|name| self.summary.ends_with(&format!(" {name}")))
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
