//! Where the inputs of other hosts are put. It looks like an instance, so the real ones take them.

use crate::files::{self, cannot_write};
use crate::folder::Output;
use crate::instance::{Instance, Subfolder};
use crate::names::INBOX_ENDING;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::path::PathBuf;
use xxhash_rust::xxh3::xxh3_128;

/// These are hidden, so that no tool takes their files for inputs.
const FINDINGS: &str = ".findings";
const PROGRESS: &str = ".progress.json";
const STORE: &str = ".store";
/// Of the inputs that have been tried.
const KEPT: u32 = 1000;

pub struct Inbox {
    folder: Instance,
    next_number: u32,
    _lock: File,
}

impl Inbox {
    /// Each harness of a batch is a `family`, with an inbox of its own.
    pub fn open(output: &Output, family: Option<&str>) -> Result<Self> {
        let folder = Self::folder(output, family);
        let queue = folder.subfolder(Subfolder::Queue);
        let made =
            [output.path(), folder.path(), &queue].into_iter().try_for_each(files::create_folder);
        let lock = made.and_then(|()| File::open(&queue)).with_context(|| cannot_write(&queue))?;
        let shown = output.path().display();
        ensure!(
            !files::is_taken(&lock),
            "another instance syncs {shown} already, and one is enough"
        );
        Ok(Self { next_number: folder.next_number(Subfolder::Queue), folder, _lock: lock })
    }

    fn folder(output: &Output, family: Option<&str>) -> Instance {
        output.instance(&format!("{}{INBOX_ENDING}", family.unwrap_or("other")))
    }

    /// The bugs and hangs of other hosts, as those have described them.
    pub fn findings_in(output: &Output, family: Option<&str>) -> Output {
        Output::new(&Self::folder(output, family).path().join(FINDINGS))
    }

    pub fn findings(&self) -> Output {
        Output::new(&self.folder.path().join(FINDINGS))
    }

    /// The place for the store of a host that listens.
    pub fn served_store(output: &Output) -> Result<PathBuf> {
        Ok(Self::open(output, None)?.folder.path().join(STORE))
    }

    pub fn as_instance(&self) -> &Instance {
        &self.folder
    }

    pub fn add(&mut self, input: &[u8]) -> Result<()> {
        let name = format!("id:{:06},hash:{:032x}", self.next_number, xxh3_128(input));
        let path = self.folder.subfolder(Subfolder::Queue).join(name);
        files::write_whole(self.folder.path(), &path, input)
            .with_context(|| cannot_write(&path))?;
        self.next_number += 1;
        Ok(())
    }

    /// Removes the older inputs that each of `readers` has tried, which they would else list for ever.
    pub fn prune(&self, readers: &[Instance]) {
        // AFL++ cannot read past a gap.
        if readers.iter().any(Instance::is_syncing_afl) {
            return;
        }
        let running = readers.iter().filter(|it| it.status().is_ok_and(|it| it.is_running));
        let tried =
            running.map(|it| it.sync_cursors().get(&self.folder.name()).copied().unwrap_or(0));
        let end = tried.min().unwrap_or(0).saturating_sub(KEPT);
        if end > 0 {
            let old =
                self.folder.inputs(Subfolder::Queue).into_iter().take_while(|it| it.number < end);
            old.for_each(|input| _ = fs::remove_file(input.path));
        }
    }

    /// Empty if none has been saved.
    pub fn progress(&self) -> Vec<u8> {
        fs::read(self.folder.path().join(PROGRESS)).unwrap_or_default()
    }

    pub fn save_progress(&self, bytes: &[u8]) -> Result<()> {
        let path = self.folder.path().join(PROGRESS);
        files::write_whole(self.folder.path(), &path, bytes).with_context(|| cannot_write(&path))
    }
}
