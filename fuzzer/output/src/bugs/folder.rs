//! What one bug's folder holds.

use super::history::{History, State};

use crate::files::{self, flush_folder};
use anyhow::{Result, ensure};

use memrezz_target::process::write_sequence;
use memrezz_target::terminal::{counted, printable};
use memrezz_target::verdict::{Report, Signature, title};
use memrezz_target::{Target, cleanup};
use serde::{Deserialize, Serialize};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

const JSON_VERSION: u32 = 1;
const INPUT: &str = "input";
const EARLIER: &str = "earlier";
/// Of a bug from another host: the further inputs that showed it there.
const VARIANTS: &str = "variants";
const ORIGINAL: &str = "original";
const TEXT: &str = "report.txt";
const FIRST_TEXT: &str = "first-report.txt";
const JSON: &str = "report.json";
const SCRIPT: &str = "replay.sh";
const SYMPTOMS: &str = "symptoms";
const CALLERS: &str = "callers";

/// A failure, and what is known about how to make it happen.
#[derive(Clone)]
pub struct Finding {
    /// In the order in which one process runs them. Most failures need only one.
    pub inputs: Vec<Vec<u8>>,
    pub report: Report,
    /// Whether the inputs show it in a new process. `None` if that has not been tried.
    pub repeats: Option<bool>,
    /// The report that was taken when it happened, if `report` is that of a repetition.
    pub first_report: Option<String>,
    /// As in [`Description`].
    pub memory_ancestry: Option<Vec<String>>,
}

impl Finding {
    /// For inputs that have just given `report` in a new process.
    pub fn repeated(inputs: Vec<Vec<u8>>, report: Report) -> Self {
        Self::new(inputs, report, Some(true))
    }

    pub fn new(inputs: Vec<Vec<u8>>, report: Report, repeats: Option<bool>) -> Self {
        Self { inputs, report, repeats, first_report: None, memory_ancestry: None }
    }

    fn input(&self) -> &[u8] {
        self.inputs.last().map_or(&[], Vec::as_slice)
    }

    fn earlier(&self) -> &[Vec<u8>] {
        &self.inputs[..self.inputs.len().saturating_sub(1)]
    }
}

/// `report.json`
#[derive(Deserialize, Serialize)]
pub struct Description {
    pub version: u32,
    pub id: String,
    pub summary: String,
    #[serde(flatten)]
    pub report: Report,
    pub command: Vec<String>,
    pub input_bytes: usize,
    pub original_bytes: usize,
    pub minimized: bool,
    #[serde(default)]
    pub earlier_inputs: usize,
    #[serde(default = "has_repeated")]
    pub repeats: Option<bool>,
    /// The memory signals that made its first input, or kept or made one of that input's ancestors.
    /// `None` unless a campaign has found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_ancestry: Option<Vec<String>>,
    #[serde(flatten)]
    pub history: History,
}

/// A description without the key is of a bug that a new process had shown.
fn has_repeated() -> Option<bool> {
    Some(true)
}

impl Description {
    pub(crate) fn of(finding: &Finding, target: &Target) -> Self {
        let command = std::iter::once(target.program.as_os_str())
            .chain(target.args.iter().map(|arg| arg.as_os_str()));
        Self {
            version: JSON_VERSION,
            id: Signature::of(&finding.report).id(),
            summary: title(&finding.report),
            report: finding.report.clone(),
            command: command.map(|word| word.to_string_lossy().into_owned()).collect(),
            input_bytes: finding.input().len(),
            original_bytes: finding.input().len(),
            minimized: false,
            earlier_inputs: finding.earlier().len(),
            repeats: finding.repeats,
            memory_ancestry: finding.memory_ancestry.clone(),
            history: History::default(),
        }
    }

    pub(crate) fn parse(json: &[u8], report_text: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(json)?;
        ensure!(json["version"] == JSON_VERSION, "it is from another version of MemRezz");
        let mut own: Self = serde_json::from_value(json)?;
        own.report.text = String::from_utf8_lossy(report_text).into_owned();
        Ok(own)
    }

    pub fn is_open(&self) -> bool {
        self.history.state == State::Open
    }

    /// By the program's name, since a checkout may be anywhere.
    pub fn was_found_by(&self, program: &Path) -> bool {
        self.command
            .first()
            .is_some_and(|finder| Path::new(finder).file_name() == program.file_name())
    }

    /// The id that a finding of it has today.
    pub(crate) fn present_id(&self) -> &str {
        self.history.moved_to.as_ref().unwrap_or(&self.id)
    }

    /// How much use it is to whoever must fix the bug.
    pub(crate) fn worth(&self) -> u8 {
        match self.repeats {
            None => 0,
            Some(false) => 1,
            Some(true) if self.earlier_inputs > 0 => 2,
            Some(true) => 3,
        }
    }
}

/// What to say after the summary of a bug that its input alone does not repeat.
pub fn repetition(repeats: Option<bool>, earlier_inputs: usize) -> String {
    match (repeats, earlier_inputs) {
        (Some(false), _) => ", which did not recur in a new process".to_owned(),
        (_, 0) => String::new(),
        (_, count) => format!(", after {}", counted(count, "earlier input")),
    }
}

#[derive(Clone, Debug)]
pub struct BugFolder(pub PathBuf);

impl BugFolder {
    /// Those in `parent`, in order of name.
    pub fn all_in(parent: &Path) -> Vec<Self> {
        let mut paths: Vec<_> =
            files::entries(parent).filter(|it| it.join(JSON).is_file()).collect();
        paths.sort();
        paths.into_iter().map(Self).collect()
    }

    /// The one that `file` is a part of.
    pub fn holding(file: &Path) -> Option<Self> {
        let parent = file.parent()?;
        let folder = if parent.ends_with(EARLIER) || parent.ends_with(VARIANTS) {
            parent.parent()?
        } else {
            parent
        };
        [SCRIPT, JSON].iter().all(|name| folder.join(name).is_file()).then(|| Self(folder.into()))
    }

    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn input_path(&self) -> PathBuf {
        self.0.join(INPUT)
    }

    pub fn report_path(&self) -> PathBuf {
        self.0.join(TEXT)
    }

    pub fn script_path(&self) -> PathBuf {
        self.0.join(SCRIPT)
    }

    pub fn description_path(&self) -> PathBuf {
        self.0.join(JSON)
    }

    pub(crate) fn symptoms(&self) -> PathBuf {
        self.0.join(SYMPTOMS)
    }

    /// Holds a folder for each other caller through which the bug has been reached.
    pub fn callers(&self) -> PathBuf {
        self.0.join(CALLERS)
    }

    /// With the report's text.
    pub fn read(&self) -> Result<Description> {
        Description::parse(
            &fs::read(self.description_path())?,
            &fs::read(self.report_path()).unwrap_or_default(),
        )
    }

    pub fn description(&self) -> Option<Description> {
        self.read().ok()
    }

    /// The earlier inputs, and then the input.
    pub fn inputs(&self) -> io::Result<Vec<Vec<u8>>> {
        let entries = fs::read_dir(self.0.join(EARLIER)).into_iter().flatten();
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        paths.into_iter().chain([self.input_path()]).map(fs::read).collect()
    }

    pub(crate) fn add_variant(&self, input: &[u8]) -> io::Result<()> {
        let variants = self.0.join(VARIANTS);
        files::create_folder(&variants)?;
        files::write_whole(&self.0, &variants.join(format!("{:016x}", xxh3_64(input))), input)
    }

    /// Its own inputs first. A fix that only stops those is not one.
    pub(crate) fn every_sequence(&self) -> io::Result<Vec<Vec<Vec<u8>>>> {
        let mut all = vec![self.inputs()?];
        all.extend(fs::read(self.0.join(ORIGINAL)).map(|input| vec![input]));
        all.dedup();
        for variant in files::entries(&self.0.join(VARIANTS)) {
            all.push(vec![fs::read(variant)?]);
        }
        for other in [self.callers(), self.symptoms()].iter().flat_map(|it| Self::all_in(it)) {
            all.push(other.inputs()?);
        }
        Ok(all)
    }
}

/// The files of a bug's folder, on the disk but not yet in their place.
pub(crate) struct Draft(TempDir);

impl Draft {
    /// `output` is outside the folder of bugs, where scripts expect nothing but bugs.
    pub fn new(output: &Path, finding: &Finding, description: &Description) -> Result<Self> {
        let draft =
            Self(cleanup::draft().permissions(Permissions::from_mode(0o700)).tempdir_in(output)?);
        draft.write(INPUT, finding.input())?;
        draft.write(TEXT, printable(&finding.report.text).as_bytes())?;
        // JSON escapes only some of the characters that a terminal obeys.
        draft.write(
            JSON,
            (printable(&serde_json::to_string_pretty(description)?) + "\n").as_bytes(),
        )?;
        if let Some(text) = &finding.first_report {
            draft.write(FIRST_TEXT, printable(text).as_bytes())?;
        }
        if !finding.earlier().is_empty() {
            let earlier = draft.0.path().join(EARLIER);
            files::create_folder(&earlier)?;
            write_sequence(&earlier, finding.earlier())?;
            // There may be thousands.
            nix::unistd::syncfs(File::open(earlier)?)?;
        }
        Ok(draft)
    }

    /// Minimising leaves this and the script as they are.
    pub fn with_original(self, finding: &Finding) -> io::Result<Self> {
        self.write(ORIGINAL, finding.input()).and(Ok(self))
    }

    pub fn with_variants(self, variants: &[Vec<u8>]) -> io::Result<Self> {
        for (number, input) in variants.iter().enumerate() {
            files::create_folder(&self.0.path().join(VARIANTS))?;
            self.write(&format!("{VARIANTS}/{number}"), input)?;
        }
        Ok(self)
    }

    pub fn with_script(self, script: &[u8]) -> io::Result<Self> {
        files::write(&self.0.path().join(SCRIPT), script, 0o700)?.sync_all().and(Ok(self))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        files::write(&self.0.path().join(name), bytes, 0o600)?.sync_all()
    }

    /// The folder appears whole or not at all. Returns false if another instance was quicker.
    pub fn create(self, folder: &BugFolder) -> io::Result<bool> {
        let parent = folder.0.with_file_name("");
        files::create_folder(&parent)?;
        flush_folder(self.0.path())?;
        match fs::rename(&self.0, &folder.0) {
            Err(_) if folder.0.exists() => Ok(false),
            renamed => renamed.and_then(|()| flush_folder(&parent)).map(|()| true),
        }
    }

    /// File by file, which spares what the user has added.
    pub fn update(self, folder: &BugFolder) -> io::Result<()> {
        let (new, old) = (|name| self.0.path().join(name), |name| folder.0.join(name));
        if old(EARLIER).exists() {
            fs::rename(old(EARLIER), new("replaced"))?;
        }
        if old(VARIANTS).exists() && new(VARIANTS).exists() {
            fs::rename(old(VARIANTS), new("outdated"))?;
        }
        let names =
            [EARLIER, VARIANTS, INPUT, ORIGINAL, SCRIPT, FIRST_TEXT, TEXT, JSON].into_iter();
        names
            .filter(|name| new(name).exists())
            .try_for_each(|name| fs::rename(new(name), old(name)))?;
        flush_folder(&folder.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_that_says_nothing_of_repeating_is_of_a_bug_that_repeats_alone() {
        let json = r#"{"version": 1, "id": "a", "summary": "b", "kind": "ABRT", "access": null,
            "frames": [], "command": [], "input_bytes": 1, "original_bytes": 2, "minimized": true}"#;
        let description: Description = serde_json::from_str(json).unwrap();
        assert_eq!((description.repeats, description.earlier_inputs), (Some(true), 0));
    }
}
