//! One instance's folder, in AFL++'s layout. It may be in use.

use crate::closest_sites::{self, ClosestSite};
use crate::files;
use crate::history::{self, Sample};
use crate::invocation::{self, Invocation};
use crate::names::{GAP, INBOX_ENDING, SavedInput, field};
use crate::saved_state::SavedState;
use crate::status::Status;
use anyhow::{Context, Result};
use memrezz_target::inputs;
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) const PLOT_FILE: &str = "plot_data";
pub(crate) const STATE_FILE: &str = "state.json";
/// How many files [`Instance::export_figures`] gives.
pub const FIGURE_FILES: usize = 3;
pub(crate) const AFL_NOTE: &str = "README.txt";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subfolder {
    Queue,
    Crashes,
    Hangs,
}

impl Subfolder {
    pub(crate) const ALL: [Self; 3] = [Self::Queue, Self::Crashes, Self::Hangs];

    pub fn name(self) -> &'static str {
        ["queue", "crashes", "hangs"][self as usize]
    }

    /// AFL++ renames `crashes` to `crashes.DATE` when it resumes.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| name.split('.').next() == Some(own.name()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instance(pub(crate) PathBuf);

impl Instance {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().display().to_string()
    }

    pub fn is_inbox(&self) -> bool {
        self.name().ends_with(INBOX_ENDING)
    }

    pub fn subfolder(&self, subfolder: Subfolder) -> PathBuf {
        self.0.join(subfolder.name())
    }

    pub fn stats_path(&self) -> PathBuf {
        self.0.join("fuzzer_stats")
    }

    /// Whether MemRezz or AFL++ has begun a campaign here.
    pub(crate) fn has_begun(&self) -> bool {
        self.subfolder(Subfolder::Queue).is_dir()
            && (self.stats_path().is_file() || self.0.join(PLOT_FILE).is_file())
    }

    /// Whether it is one of AFL++ that reads the others' queues. It keeps its cursors there.
    pub fn is_syncing_afl(&self) -> bool {
        self.0.join(".synced").is_dir()
    }

    /// The numbered ones, in order.
    pub fn inputs(&self, subfolder: Subfolder) -> Vec<SavedInput> {
        let mut inputs = self.inputs_and_gaps(subfolder);
        inputs.retain(|input| !input.has(GAP));
        inputs
    }

    /// Those from a reader's `cursor` on, with none missing before the last.
    pub fn inputs_from(&self, subfolder: Subfolder, cursor: u32) -> Vec<SavedInput> {
        let mut inputs = self.inputs(subfolder);
        let end = inputs.last().map_or(0, |input| input.number + 1);
        // A queue that has become shorter is that of a new campaign under the old name.
        let wanted = if cursor <= end { cursor..end } else { 0..end };
        inputs.retain(|input| wanted.contains(&input.number));
        // A listing may miss a file that is made meanwhile, and yet have a later one.
        if inputs.len() < wanted.len() {
            inputs = self.inputs(subfolder);
            inputs.retain(|input| wanted.contains(&input.number));
        }
        inputs
    }

    pub(crate) fn inputs_and_gaps(&self, subfolder: Subfolder) -> Vec<SavedInput> {
        let mut inputs: Vec<_> =
            files::entries(&self.subfolder(subfolder)).filter_map(SavedInput::at).collect();
        inputs.sort_unstable();
        inputs
    }

    pub fn next_number(&self, subfolder: Subfolder) -> u32 {
        self.inputs(subfolder).last().map_or(0, |input| input.number + 1)
    }

    /// With their sizes, smallest first. `AFL_SHA1_FILENAMES` makes such a queue.
    pub fn unnumbered_entries(&self) -> Vec<(u64, PathBuf)> {
        let is_unnumbered =
            |path: &PathBuf| !files::name(path).starts_with('.') && field(path, "id").is_none();
        let with_size =
            |path: PathBuf| Some((path.metadata().ok().filter(|it| it.is_file())?.len(), path));
        let paths = files::entries(&self.subfolder(Subfolder::Queue)).filter(is_unnumbered);
        let mut entries: Vec<_> = paths.filter_map(with_size).collect();
        entries.sort();
        entries
    }

    /// Whatever their names, and also those from before AFL++ resumed.
    pub fn files(&self, subfolder: Subfolder) -> Vec<PathBuf> {
        let is_wanted = |folder: &PathBuf| Subfolder::named(files::name(folder)) == Some(subfolder);
        let folders = files::entries(&self.0).filter(is_wanted);
        let all = folders.flat_map(|folder| inputs::list(&folder).unwrap_or_default().files);
        all.map(|(_, file)| file).filter(|file| files::name(file) != AFL_NOTE).collect()
    }

    pub fn status(&self) -> Result<Status> {
        // Unlike a process id, the lock that an instance holds on its folder ends with it.
        let is_running = File::open(&self.0)
            .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)));
        self.status_if(is_running)
    }

    /// For a copy of an instance that may be running on another host.
    pub fn status_if(&self, is_running: bool) -> Result<Status> {
        let read = || {
            let (mut file, mut bytes) = (File::open(self.stats_path())?, Vec::new());
            file.read_to_end(&mut bytes)?;
            let (text, written) = (String::from_utf8_lossy(&bytes), file.metadata()?.modified()?);
            anyhow::Ok(Status::parse(&text, self.name(), is_running, written))
        };
        read().with_context(|| format!("cannot read {}", self.stats_path().display()))
    }

    pub fn invocation(&self) -> Option<Invocation> {
        Invocation::parse(&fs::read(self.0.join(invocation::FILE_NAME)).ok()?)
    }

    /// As [`SavedState::peers`].
    pub fn sync_cursors(&self) -> BTreeMap<String, u32> {
        let state = SavedState::parse(&fs::read(self.0.join(STATE_FILE)).unwrap_or_default());
        state.unwrap_or_default().peers
    }

    fn figure_paths(&self) -> [PathBuf; FIGURE_FILES] {
        [self.0.join(history::FILE_NAME), self.0.join(closest_sites::FILE_NAME), self.stats_path()]
    }

    /// What `status` and `report` read, for another host. A command line may hold secrets.
    pub fn export_figures(&self) -> [Vec<u8>; FIGURE_FILES] {
        let [history, sites, stats] =
            self.figure_paths().map(|path| fs::read(path).unwrap_or_default());
        let rows = stats
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|it| !it.starts_with(b"command_line"));
        [history, sites, rows.flatten().copied().collect()]
    }

    pub fn import_figures(&self, figures: &[Vec<u8>; FIGURE_FILES]) -> Result<()> {
        let mut all = self.figure_paths().into_iter().zip(figures);
        files::create_folder(&self.0)
            .and_then(|()| {
                all.try_for_each(|(path, bytes)| files::write_whole(&self.0, &path, bytes))
            })
            .with_context(|| files::cannot_write(&self.0))
    }

    /// In order of time.
    pub fn history(&self) -> Vec<Sample> {
        history::parse(&fs::read(self.0.join(history::FILE_NAME)).unwrap_or_default())
    }

    /// Best first.
    pub fn closest_sites(&self) -> Vec<ClosestSite> {
        closest_sites::parse(&fs::read(self.0.join(closest_sites::FILE_NAME)).unwrap_or_default())
    }
}
