//! The `bugs` folder of a campaign: one folder for each distinct bug.

use crate::minimize::Minimizer;
use crate::printable;
use crate::report::Report;
use crate::script::replay_script;
use crate::signature::Signature;
use crate::target::Target;
use crate::warden;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub const JSON_VERSION: u32 = 1;
const INPUT: &str = "input";
const ORIGINAL: &str = "original";
const TEXT: &str = "report.txt";
const JSON: &str = "report.json";
const SCRIPT: &str = "replay.sh";
const SYMPTOMS: &str = "symptoms";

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
    original_bytes: usize,
    minimized: bool,
}

/// What is read back from a bug's folder.
#[derive(Deserialize)]
struct Stored {
    #[serde(flatten)]
    report: Report,
    command: Vec<String>,
    minimized: bool,
}

impl Bugs {
    pub const FOLDER_NAME: &str = "bugs";

    pub fn within(output: &Path) -> Self {
        Self { folder: output.join(Self::FOLDER_NAME) }
    }

    /// The input of the bug whose folder holds `file`, if there is one.
    pub fn input_beside(file: &Path) -> Option<PathBuf> {
        let is_bug = [SCRIPT, JSON].iter().all(|name| file.with_file_name(name).is_file());
        is_bug.then(|| file.with_file_name(INPUT))
    }

    pub fn count(&self) -> usize {
        self.ids().len()
    }

    /// Whether a bug has a folder, of its own or among the symptoms of another.
    pub fn has(&self, id: &str) -> bool {
        let is_symptom_of =
            |cause: &String| self.folder.join(cause).join(SYMPTOMS).join(id).exists();
        self.folder.join(id).exists() || self.ids().iter().any(is_symptom_of)
    }

    /// The bugs whose minimising never began, or was cut short.
    pub fn unminimized(&self) -> Vec<String> {
        let is_unminimized = |id: &String| self.stored(id).is_some_and(|bug| !bug.minimized);
        self.ids().into_iter().filter(is_unminimized).collect()
    }

    /// Whether `target` is the program that a bug's script runs.
    pub fn was_found_by(&self, id: &str, target: &Target) -> bool {
        let program = self.stored(id).and_then(|bug| bug.command.into_iter().next());
        program.is_some_and(|program| program == target.program.to_string_lossy())
    }

    fn stored(&self, id: &str) -> Option<Stored> {
        serde_json::from_slice(&fs::read(self.folder.join(id).join(JSON)).ok()?).ok()
    }

    /// With the name of each one's folder.
    fn signatures(&self) -> Vec<(String, Signature)> {
        let read = |id: String| self.stored(&id).map(|bug| (id, Signature::of(&bug.report)));
        self.ids().into_iter().filter_map(read).collect()
    }

    fn ids(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let bugs = entries.filter(|entry| entry.path().join(JSON).is_file());
        bugs.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    /// Gives a confirmed crash a folder, unless its bug has one.
    pub fn record(&self, target: &Target, input: &[u8], report: Report) -> Result<Bug> {
        let own = Signature::of(&report);
        let cause = self.signatures().into_iter().find(|(_, cause)| own.is_symptom_of(cause));
        let (id, signature) = cause.unwrap_or_else(|| (own.id(), own));
        let folder = self.folder.join(&id);
        let mut bug = Bug { id, signature, report, report_path: folder.join(TEXT), is_new: false };
        if !folder.exists() {
            let case = Case {
                target,
                input,
                report: &bug.report,
                original_bytes: input.len(),
                is_minimized: false,
            };
            bug.is_new = self.create(&case, &folder).with_context(|| cannot_write(&folder))?;
            self.gather_symptoms()?;
        }
        Ok(bug)
    }

    /// A symptom that was found before its cause moves into the folder of the cause.
    fn gather_symptoms(&self) -> Result<()> {
        let all = self.signatures();
        for (id, symptom) in &all {
            if let Some((cause, _)) = all.iter().find(|(_, cause)| symptom.is_symptom_of(cause)) {
                let (from, home) = (self.folder.join(id), self.folder.join(cause).join(SYMPTOMS));
                fs::create_dir_all(&home).with_context(|| cannot_write(&home))?;
                // Another instance may be quicker. If it fails otherwise, it stays a bug of its own.
                let _ = fs::rename(from, home.join(id));
            }
        }
        Ok(())
    }

    /// Replaces a bug's input with a smaller one, and its reports with that input's. A bug that is
    /// gone, or that the target no longer has, is left alone.
    pub fn minimize(&self, id: &str, minimizer: &Minimizer) -> Result<()> {
        let folder = self.folder.join(id);
        let (Ok(input), Ok(original)) =
            (fs::read(folder.join(INPUT)), fs::metadata(folder.join(ORIGINAL)))
        else {
            return Ok(());
        };
        let minimized = minimizer.minimize(&input)?.filter(|found| found.signature.id() == id);
        let Some(minimized) = minimized else { return Ok(()) };
        let report = minimizer.runner.confirm(&minimized.input)?;
        let Some(report) = report.filter(|report| Signature::of(report) == minimized.signature)
        else {
            return Ok(());
        };
        let case = Case {
            target: minimizer.runner.target,
            input: &minimized.input,
            report: &report,
            original_bytes: original.len() as usize,
            is_minimized: minimized.is_complete,
        };
        match self.update(&case, &folder) {
            Err(_) if !folder.exists() => Ok(()),
            updated => updated.with_context(|| cannot_write(&folder)),
        }
    }

    /// The folder appears whole or not at all. Returns false if another instance was quicker.
    fn create(&self, case: &Case, folder: &Path) -> Result<bool> {
        let draft = self.draft(case)?;
        fs::write(draft.path().join(ORIGINAL), case.input)?;
        match fs::rename(&draft, folder) {
            Err(_) if folder.exists() => Ok(false),
            renamed => Ok(renamed.map(|()| true)?),
        }
    }

    /// File by file, which spares what the user has added. The script shows the bug at every step.
    fn update(&self, case: &Case, folder: &Path) -> Result<()> {
        let draft = self.draft(case)?;
        for name in [INPUT, TEXT, JSON] {
            fs::rename(draft.path().join(name), folder.join(name))?;
        }
        Ok(())
    }

    /// Outside the `bugs` folder, where scripts expect nothing but bugs.
    fn draft(&self, case: &Case) -> Result<TempDir> {
        fs::create_dir_all(&self.folder)?;
        let draft = warden::draft().tempdir_in(self.folder.join(".."))?;
        let file = |name| draft.path().join(name);
        fs::write(file(INPUT), case.input)?;
        fs::write(file(TEXT), printable(&case.report.text))?;
        fs::write(file(JSON), case.json()?)?;
        fs::write(file(SCRIPT), replay_script(case.target, &std::env::current_dir()?))?;
        fs::set_permissions(file(SCRIPT), Permissions::from_mode(0o755))?;
        Ok(draft)
    }
}

/// What a bug's folder says.
struct Case<'a> {
    target: &'a Target,
    input: &'a [u8],
    report: &'a Report,
    original_bytes: usize,
    is_minimized: bool,
}

impl Case<'_> {
    fn json(&self) -> Result<String> {
        let signature = Signature::of(self.report);
        let command = std::iter::once(self.target.program.as_os_str())
            .chain(self.target.args.iter().map(|arg| arg.as_os_str()));
        let json = Json {
            version: JSON_VERSION,
            id: &signature.id(),
            summary: signature.to_string(),
            report: self.report,
            command: command.map(|word| word.to_string_lossy().into_owned()).collect(),
            input_bytes: self.input.len(),
            original_bytes: self.original_bytes,
            minimized: self.is_minimized,
        };
        // JSON escapes only some of the characters that a terminal obeys.
        Ok(printable(&serde_json::to_string_pretty(&json)?) + "\n")
    }
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write {}; check its disk and permissions", folder.display())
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

    #[test]
    fn a_symptom_and_its_cause_are_one_bug_in_either_order() {
        let kinds = ["use-of-uninitialized-value", "heap-buffer-overflow"];
        for order in [kinds, [kinds[1], kinds[0]]] {
            let output = tempfile::tempdir().unwrap();
            let (bugs, target) = (Bugs::within(output.path()), Target::new(&["sh"]).unwrap());
            for kind in order {
                let text = format!("==1==ERROR: Tool: {kind} on\n #0 0x1 in f /a.c:1:1\n");
                bugs.record(&target, b"", Report::parse(&text).unwrap()).unwrap();
            }
            let [id] = &bugs.ids()[..] else { panic!("{:?}", bugs.ids()) };
            assert!(id.starts_with(kinds[1]));
            assert_eq!(bugs.folder.join(id).join(SYMPTOMS).exists(), order == kinds);
        }
    }
}
