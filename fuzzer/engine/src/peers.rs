//! Finds the inputs that other fuzzers have saved since the last look.

use crate::inputs;
use crate::options::Options;
use crate::output::{Shelf, field, numbered_files};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Listing large queues is slow, so the wait for the next look grows with the time that one took.
pub fn rest_after_listing(took: Duration) -> Duration {
    (took * 200).max(Duration::from_secs(2))
}

pub struct Offer {
    pub peer: String,
    /// In the peer's queue. Files from a foreign folder have none, nor do those that AFL++ names
    /// by their hash.
    pub number: Option<u32>,
    pub path: PathBuf,
}

pub struct Peers<'a> {
    options: &'a Options,
    own_name: String,
    /// For each peer, the first number that has not been tried.
    pub cursors: BTreeMap<String, u32>,
    /// With their sizes, since a file may have been seen while it was being written.
    unnumbered: HashSet<(u64, PathBuf)>,
}

impl<'a> Peers<'a> {
    pub fn new(options: &'a Options, own_name: String, cursors: BTreeMap<String, u32>) -> Self {
        Self { options, own_name, cursors, unnumbered: HashSet::new() }
    }

    pub fn offers(&mut self) -> Vec<Offer> {
        let mut offers = Vec::new();
        let folders = std::fs::read_dir(&self.options.output).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            folders.filter_map(|f| f.file_name().into_string().ok()).collect();
        names.sort();
        for peer in names {
            let queue = self.options.output.join(&peer).join(Shelf::Queue.name());
            // This instance's own queue has such files if it resumes a campaign of AFL++.
            offers.extend(self.new_among(unnumbered_files(&queue), &peer));
            if peer == self.own_name {
                continue;
            }
            let files = numbered_files(&queue);
            let end = files.last().map_or(0, |(number, _)| number + 1);
            // A queue that has become shorter is that of a new campaign under the old name.
            let cursor = self.cursors.get(&peer).copied().filter(|&cursor| cursor <= end);
            let files = files.into_iter().filter(|(number, _)| *number >= cursor.unwrap_or(0));
            offers.extend(files.map(|(number, name)| Offer {
                peer: peer.clone(),
                number: Some(number),
                path: queue.join(name),
            }));
        }
        for (index, folder) in self.options.foreign_folders.iter().enumerate() {
            let files = inputs::list(folder).unwrap_or_default().files;
            offers.extend(self.new_among(files, &format!("foreign{index}")));
        }
        offers
    }

    fn new_among(&mut self, files: Vec<(u64, PathBuf)>, peer: &str) -> Vec<Offer> {
        let new = files.into_iter().filter(|file| self.unnumbered.insert(file.clone()));
        new.map(|(_, path)| Offer { peer: peer.to_owned(), number: None, path }).collect()
    }

    /// Whether AFL++ shares the output folder. It keeps its own cursors in `.synced`.
    pub fn include_afl(&self) -> bool {
        let mut folders = std::fs::read_dir(&self.options.output).into_iter().flatten().flatten();
        folders.any(|folder| folder.path().join(".synced").is_dir())
    }

    pub fn note_tried(&mut self, offer: Offer) {
        if let Some(number) = offer.number {
            self.cursors.insert(offer.peer, number + 1);
        }
    }
}

/// With their sizes, smallest first. `AFL_SHA1_FILENAMES` makes such a queue.
fn unnumbered_files(queue: &Path) -> Vec<(u64, PathBuf)> {
    let entries = std::fs::read_dir(queue).into_iter().flatten().flatten();
    let is_unnumbered = |name: &str| !name.starts_with('.') && field(name, "id").is_none();
    let paths =
        entries.filter(|it| is_unnumbered(&it.file_name().to_string_lossy())).map(|it| it.path());
    let with_size =
        |path: PathBuf| Some((path.metadata().ok().filter(|it| it.is_file())?.len(), path));
    let mut files: Vec<_> = paths.filter_map(with_size).collect();
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_that_has_begun_anew_is_read_from_its_start() {
        let output = tempfile::tempdir().unwrap();
        let queue = output.path().join("peer/queue");
        std::fs::create_dir_all(&queue).unwrap();
        for name in ["id:000000,a", "id:000001,b"] {
            std::fs::write(queue.join(name), "x").unwrap();
        }
        let line = ["memrezz-fuzz", "-o", output.path().to_str().unwrap(), "./target"];
        let options: Options = clap::Parser::parse_from(line);
        let offers = |cursor| {
            Peers::new(&options, "own".into(), [("peer".into(), cursor)].into()).offers().len()
        };
        assert_eq!([1, 2, 3].map(offers), [1, 0, 2]);
    }
}
