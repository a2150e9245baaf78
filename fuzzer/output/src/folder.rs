//! The folder that a campaign or a triage gets after `-o`.

use crate::bugs::store::Bugs;
use crate::files::{self, cannot_write};
use crate::instance::{Instance, Subfolder};
use crate::names::{SavedInput, field_value};
use anyhow::{Context, Result};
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

#[derive(Clone)]
pub struct Output(PathBuf);

impl Output {
    pub fn new(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn instance(&self, name: &str) -> Instance {
        Instance(self.0.join(name))
    }

    /// Whatever may have inputs to share, with `worker2` before `worker10`.
    pub fn members(&self) -> Vec<Instance> {
        let mut folders: Vec<_> = files::entries(&self.0).collect();
        folders.sort_by_key(|folder| (folder.as_os_str().len(), folder.clone()));
        folders.into_iter().map(Instance).collect()
    }

    /// The members that have statistics.
    pub fn instances(&self) -> Vec<Instance> {
        self.members().into_iter().filter(|member| member.stats_path().is_file()).collect()
    }

    pub fn bugs(&self) -> Bugs {
        Bugs::new(&self.0, Bugs::FOLDER_NAME)
    }

    /// With the runs over the memory limit.
    pub fn hangs(&self) -> Bugs {
        Bugs::new(&self.0, Bugs::HANGS_FOLDER_NAME)
    }

    /// Of those two, the one where `report` belongs.
    pub fn place_for(&self, report: &Report) -> Bugs {
        if report.is_crash() { self.bugs() } else { self.hangs() }
    }

    /// How many bugs it holds, with the hangs of these kinds.
    pub fn failures(&self, kinds: &[&str]) -> usize {
        let hangs = self.hangs().descriptions().into_iter();
        self.bugs().count() + hangs.filter(|it| kinds.contains(&it.report.kind.as_str())).count()
    }

    pub fn unconfirmed_folder(&self) -> PathBuf {
        self.0.join(UNCONFIRMED_FOLDER)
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
            (self.triaged(), String::new(), self.0.join(TRIAGED_LIST));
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
        let list = fs::read_to_string(self.0.join(TRIAGED_LIST)).unwrap_or_default();
        list.lines().filter_map(|line| u128::from_str_radix(line, 16).ok()).collect()
    }
}
