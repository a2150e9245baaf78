//! The folder that a campaign or a triage gets after `-o`.

use crate::bugs::{Bugs, Description, Known};
use crate::files::{self, cannot_write};
use crate::instance::{Instance, Subfolder};
use crate::names::{INBOX_ENDING, SavedInput, field_value};
use anyhow::{Context, Result};
use memrezz_target::inputs::cannot_read;
use memrezz_target::verdict::Report;
use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// Where `memrezz triage` keeps the inputs that did not crash.
pub(crate) const UNCONFIRMED_FOLDER: &str = "unconfirmed";
/// A campaign labels its own crashes. For those of another fuzzer, this has a line with each hash.
const TRIAGED_LIST: &str = ".triaged";

pub(crate) const KEY_FILE: &str = "sync.key";
/// Its presence says that the instances fuzz different programs.
const BATCH_MARK: &str = ".batch";

#[derive(Clone)]
pub struct Output {
    path: PathBuf,
    bugs: Bugs,
    hangs: Bugs,
}

impl Output {
    pub fn new(path: &Path) -> Self {
        let [bugs, hangs] =
            [Bugs::FOLDER_NAME, Bugs::HANGS_FOLDER_NAME].map(|name| Bugs::new(path, name));
        Self { path: path.to_owned(), bugs, hangs }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn instance(&self, name: &str) -> Instance {
        Instance(self.path.join(name))
    }

    /// Whatever may have inputs to share, with `worker2` before `worker10`.
    pub fn members(&self) -> Vec<Instance> {
        let mut folders: Vec<_> = files::entries(&self.path).collect();
        folders.sort_by_key(|folder| (folder.as_os_str().len(), folder.clone()));
        folders.into_iter().map(Instance).collect()
    }

    /// With a `family`, only the instance of that name, its workers and its inbox.
    pub fn members_of(&self, family: Option<&str>) -> Vec<Instance> {
        let is_of_family = |member: &Instance| {
            let name = member.name();
            family.is_none()
                || name.trim_end_matches(INBOX_ENDING).split("-worker").next() == family
        };
        self.members().into_iter().filter(is_of_family).collect()
    }

    /// The members that have statistics.
    pub fn instances(&self) -> Vec<Instance> {
        self.members().into_iter().filter(|member| member.stats_path().is_file()).collect()
    }

    pub fn mark_as_batch(&self) -> std::io::Result<()> {
        fs::write(self.path.join(BATCH_MARK), "")
    }

    pub fn is_batch(&self) -> bool {
        self.path.join(BATCH_MARK).exists()
    }

    pub fn bugs(&self) -> Bugs {
        self.bugs.clone()
    }

    /// With the runs over the memory limit.
    pub fn hangs(&self) -> Bugs {
        self.hangs.clone()
    }

    pub fn bugs_and_hangs(&self) -> [Bugs; 2] {
        [self.bugs(), self.hangs()]
    }

    /// Of those two, the one where `report` belongs.
    pub fn place_for(&self, report: &Report) -> Bugs {
        if report.is_crash() { self.bugs() } else { self.hangs() }
    }

    /// How many open bugs it holds that are not `known`, with the hangs of these kinds.
    pub fn failures(&self, kinds: &[&str], known: Option<&Known>) -> usize {
        let counts =
            |it: &Description| it.is_open() && !known.is_some_and(|known| known.excuses(it));
        let bugs = self
            .bugs
            .all()
            .into_iter()
            .filter(|it| it.description().is_none_or(|bug| counts(&bug)));
        let hangs = self.hangs.descriptions().into_iter().filter(counts);
        bugs.count() + hangs.filter(|it| kinds.contains(&it.report.kind.as_str())).count()
    }

    /// The file with the key for other hosts, and its text. If there is none, `make` gives one.
    pub fn sync_key(&self, make: impl FnOnce() -> String) -> Result<(PathBuf, String)> {
        let path = self.path.join(KEY_FILE);
        if !path.exists() {
            files::create_folder(&self.path)
                .and_then(|()| files::write_durably(&self.path, &path, (make() + "\n").as_bytes()))
                .with_context(|| cannot_write(&path))?;
        }
        let text = fs::read_to_string(&path).with_context(|| cannot_read(&path))?;
        Ok((path, text))
    }

    pub fn unconfirmed_folder(&self) -> PathBuf {
        self.path.join(UNCONFIRMED_FOLDER)
    }

    /// The hash keeps apart crashes of one name, such as those of two instances.
    pub fn keep_unconfirmed(&self, crash: &Path, input: &[u8], label: &str) -> Result<()> {
        let folder = self.unconfirmed_folder();
        let name = field_value(&crash.file_name().unwrap_or_default().to_string_lossy());
        let copy = folder.join(format!("{label},{:016x},{name}", xxh3_64(input)));
        if copy.exists() {
            return Ok(());
        }
        files::create_folder(&folder)
            .and_then(|()| files::write_durably(&folder, &copy, input))
            .with_context(|| cannot_write(&copy))
    }

    pub fn note_triaged(&self, inputs: impl Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        let (mut known, mut lines, list) =
            (self.triaged(), String::new(), self.path.join(TRIAGED_LIST));
        for input in inputs {
            let hash = xxh3_128(&input?);
            lines.extend(known.insert(hash).then(|| format!("{hash:032x}\n")));
        }
        files::open_lines(&list)
            .and_then(|mut file| file.write_all(lines.as_bytes()))
            .with_context(|| cannot_write(&list))
    }

    /// The crashes that have had no verdict.
    pub fn untriaged_crashes(&self) -> Vec<PathBuf> {
        let known = self.triaged();
        let is_untriaged = |crash: &PathBuf| {
            SavedInput::at(crash.clone()).and_then(|crash| crash.label()).is_none()
                && fs::read(crash).is_ok_and(|input| !known.contains(&xxh3_128(&input)))
        };
        let instances = self.instances().into_iter();
        instances.flat_map(|it| it.files(Subfolder::Crashes)).filter(is_untriaged).collect()
    }

    fn triaged(&self) -> HashSet<u128> {
        let list = fs::read_to_string(self.path.join(TRIAGED_LIST)).unwrap_or_default();
        list.lines().filter_map(|line| u128::from_str_radix(line, 16).ok()).collect()
    }
}

/// Whether an instance may have this folder.
pub fn is_instance_name(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    let is_taken = [Bugs::FOLDER_NAME, Bugs::HANGS_FOLDER_NAME, UNCONFIRMED_FOLDER].contains(&name);
    (1..=64).contains(&name.len()) && is_plain && !is_taken
}
