//! Finds a bug's folder by its signature, without reading every folder each time.

use super::folder::BugFolder;

use crate::files;
use memrezz_target::verdict::Signature;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Entry {
    /// The id that a finding of the bug has today.
    present_id: String,
    signature: Signature,
    is_open: bool,
}

#[derive(Default)]
pub struct Index(BTreeMap<PathBuf, Entry>);

impl Index {
    /// Takes in the folders that other instances have added, and drops those that are gone.
    pub fn refresh(&mut self, parent: &Path) {
        let read = |path: &Path| {
            let bug = BugFolder(path.to_owned()).description()?;
            let (present_id, is_open) = (bug.present_id().to_owned(), bug.is_open());
            Some(Entry { present_id, signature: Signature::of(&bug.report), is_open })
        };
        let entry =
            |path: PathBuf| self.0.remove(&path).or_else(|| read(&path)).map(|it| (path, it));
        self.0 = files::entries(parent).filter_map(entry).collect();
    }

    /// For one that has been rewritten.
    pub fn forget(&mut self, folder: &BugFolder) {
        self.0.remove(&folder.0);
    }

    /// The folder of a bug, or else a name for it. A bug that has moved on may hold the plain one.
    pub fn place(&self, parent: &Path, id: &str) -> BugFolder {
        let holders = self.0.iter().filter(|(_, entry)| entry.present_id == id);
        let own = holders.min_by_key(|(_, entry)| !entry.is_open).map(|(path, _)| path.clone());
        let names = [id.to_owned()].into_iter().chain((2..).map(|number| format!("{id}-{number}")));
        let mut free =
            names.map(|name| parent.join(name)).filter(|path| !self.0.contains_key(path));
        BugFolder(own.or_else(|| free.next()).expect("the names never end"))
    }

    /// The open bugs whose signatures pass `test`.
    pub fn open(&self, test: impl Fn(&Signature) -> bool) -> Vec<(BugFolder, Signature)> {
        let entries = self.0.iter().filter(|(_, entry)| entry.is_open && test(&entry.signature));
        entries.map(|(path, entry)| (BugFolder(path.clone()), entry.signature.clone())).collect()
    }
}
