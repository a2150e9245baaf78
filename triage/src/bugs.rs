//! The `bugs` folder of a campaign: one folder for each distinct bug.

use crate::report::{Report, printable};
use crate::script::replay_script;
use crate::signature::Signature;
use crate::target::Target;
use anyhow::{Context, Result};
use serde::Serialize;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const JSON_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Bugs {
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Bug {
    pub id: String,
    pub signature: Signature,
    pub report: Report,
    /// Where the report's text is.
    pub report_path: PathBuf,
    /// False if an earlier crash had already shown this bug.
    pub is_new: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    version: u32,
    id: &'a str,
    summary: String,
    #[serde(flatten)]
    report: &'a Report,
    command: Vec<String>,
    input_bytes: usize,
}

impl Bugs {
    pub const FOLDER_NAME: &str = "bugs";

    pub fn within(output: &Path) -> Self {
        Self { folder: output.join(Self::FOLDER_NAME) }
    }

    pub fn count(&self) -> usize {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter(|entry| entry.path().join("report.json").is_file()).count()
    }

    /// Gives a confirmed crash a folder, unless its bug has one.
    pub fn record(&self, target: &Target, input: &[u8], report: Report) -> Result<Bug> {
        let signature = Signature::of(&report);
        let id = signature.id();
        let folder = self.folder.join(&id);
        let report_path = folder.join("report.txt");
        let mut bug = Bug { id, signature, report, report_path, is_new: false };
        if !folder.exists() {
            bug.is_new = self.write(&bug, target, input, &folder).with_context(|| {
                format!("cannot write {}; check its disk and permissions", folder.display())
            })?;
        }
        Ok(bug)
    }

    /// The folder appears whole or not at all. Returns false if another instance was quicker.
    fn write(&self, bug: &Bug, target: &Target, input: &[u8], folder: &Path) -> Result<bool> {
        fs::create_dir_all(&self.folder)?;
        let draft = tempfile::Builder::new().prefix(".bug-").tempdir_in(self.folder.join(".."))?;
        let command = std::iter::once(target.program.as_os_str())
            .chain(target.args.iter().map(|arg| arg.as_os_str()));
        let json = Json {
            version: JSON_VERSION,
            id: &bug.id,
            summary: bug.signature.to_string(),
            report: &bug.report,
            command: command.map(|word| word.to_string_lossy().into_owned()).collect(),
            input_bytes: input.len(),
        };
        let file = |name| draft.path().join(name);
        fs::write(file("input"), input)?;
        fs::write(file("report.txt"), printable(&bug.report.text))?;
        fs::write(file("report.json"), serde_json::to_string_pretty(&json)? + "\n")?;
        fs::write(file("replay.sh"), replay_script(target, &std::env::current_dir()?))?;
        fs::set_permissions(file("replay.sh"), Permissions::from_mode(0o755))?;
        match fs::rename(&draft, folder) {
            Err(_) if folder.exists() => Ok(false),
            renamed => Ok(renamed.map(|()| true)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bug_gets_one_folder_whose_script_passes_arguments_as_they_were() {
        let output = tempfile::Builder::new().prefix("it's $here ").tempdir().unwrap();
        let bugs = Bugs::within(output.path());
        let words =
            ["sh", "-c", "printf '%s|' \"$1\" \"$2\"; cat \"${3#=}\"", "-", "'$(id) ", "", "=@@"];
        let target = Target::new(&words).unwrap();
        let bug = bugs.record(&target, b"first", Report::of_signal(11)).unwrap();
        let again = bugs.record(&target, b"second", Report::of_signal(11)).unwrap();
        assert_eq!((bug.is_new, again.is_new, bugs.count()), (true, false, 1));

        let script = bug.report_path.with_file_name("replay.sh");
        let replay =
            std::process::Command::new("sh").arg(script).current_dir("/").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&replay.stdout), "'$(id) ||first");
        let json = fs::read(bug.report_path.with_extension("json")).unwrap();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        assert_eq!((&json["version"], &json["kind"]), (&1.into(), &"SEGV".into()));
    }
}
