//! Finds a bug's folder by its signature, without reading every folder each time.

use super::folder::BugFolder;

use crate::files;
use memrezz_target::verdict::Signature;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// More folders than this are listed for only a share of the time, or each new one would cost as much as all before.
const FEW: usize = 64;
const REST: u32 = 100;

struct Entry {
    /// The id that a finding of the bug has today.
    present_id: String,
    signature: Signature,
    is_open: bool,
}

impl Entry {
    fn read(path: &Path) -> Option<Self> {
        let bug = BugFolder(path.to_owned()).description()?;
        let (present_id, is_open) = (bug.present_id().to_owned(), bug.is_open());
        Some(Self { present_id, signature: Signature::of(&bug.report), is_open })
    }
}

#[derive(Default)]
pub struct Index {
    entries: BTreeMap<PathBuf, Entry>,
    next_listing: Option<Instant>,
}

impl Index {
    /// Takes in the folders that other instances have added, and drops those that are gone.
    pub fn refresh(&mut self, parent: &Path) {
        let started = Instant::now();
        if self.next_listing.is_some_and(|next| started < next) {
            return;
        }
        let entry = |path: PathBuf| {
            self.entries.remove(&path).or_else(|| Entry::read(&path)).map(|it| (path, it))
        };
        self.entries = files::entries(parent).filter_map(entry).collect();
        self.next_listing =
            (self.entries.len() > FEW).then(|| Instant::now() + REST * started.elapsed());
    }

    /// For one that this process has written or moved.
    pub fn reread(&mut self, folder: &BugFolder) {
        self.entries.remove(&folder.0);
        self.entries.extend(Entry::read(&folder.0).map(|entry| (folder.0.clone(), entry)));
    }

    /// The folder of a bug, or else a name for it. A bug that has moved on may hold the plain one.
    pub fn place(&self, parent: &Path, id: &str) -> BugFolder {
        let holders = self.entries.iter().filter(|(_, entry)| entry.present_id == id);
        let own = holders.min_by_key(|(_, entry)| !entry.is_open).map(|(path, _)| path.clone());
        let names = [id.to_owned()].into_iter().chain((2..).map(|number| format!("{id}-{number}")));
        let mut free =
            names.map(|name| parent.join(name)).filter(|path| !self.entries.contains_key(path));
        BugFolder(own.or_else(|| free.next()).expect("the names never end"))
    }

    /// The open bugs whose signatures pass `test`.
    pub fn open(&self, test: impl Fn(&Signature) -> bool) -> Vec<(BugFolder, Signature)> {
        let entries =
            self.entries.iter().filter(|(_, entry)| entry.is_open && test(&entry.signature));
        entries.map(|(path, entry)| (BugFolder(path.clone()), entry.signature.clone())).collect()
    }
}
