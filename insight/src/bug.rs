//! Reads a bug's folder.

use anyhow::{Context, Result, ensure};
use memrezz_triage::{Access, Frame, JSON_VERSION};
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Deserialize)]
pub struct Bug {
    pub id: String,
    pub summary: String,
    pub kind: String,
    pub access: Option<Access>,
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub input_bytes: u64,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Bug {
    /// In order of name.
    pub fn read_all(bugs: &Path) -> Result<Vec<Self>> {
        let entries = fs::read_dir(bugs).into_iter().flatten().flatten();
        let mut reports: Vec<_> = entries.map(|entry| entry.path().join("report.json")).collect();
        reports.retain(|report| report.is_file());
        reports.sort();
        let read = |report: &PathBuf| {
            Self::read(report).with_context(|| {
                format!(
                    "cannot read {}; remove its folder, or triage its input again",
                    report.display()
                )
            })
        };
        reports.iter().map(read).collect()
    }

    fn read(report: &Path) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
        ensure!(json["version"] == JSON_VERSION, "it is from another version of MemRezz");
        Ok(Self { folder: report.with_file_name(""), ..serde_json::from_value(json)? })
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
