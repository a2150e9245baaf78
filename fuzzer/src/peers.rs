//! Finds the inputs that other fuzzers have saved since the last look.

use crate::inputs;
use crate::options::Options;
use crate::output::{Shelf, numbered_files};
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

/// Listing large queues is slow, so the wait for the next look grows with the time that one took.
pub fn rest_after_listing(took: Duration) -> Duration {
    (took * 200).max(Duration::from_secs(2))
}

pub struct Offer {
    pub peer: String,
    /// In the peer's queue. Files from a foreign folder have none.
    pub number: Option<u32>,
    pub path: PathBuf,
}

pub struct Peers<'a> {
    options: &'a Options,
    own_name: String,
    /// For each peer, the first number that has not been tried.
    pub cursors: BTreeMap<String, u32>,
    /// With their sizes, since a file may have been seen while it was being written.
    foreign_files: HashSet<(u64, PathBuf)>,
}

impl<'a> Peers<'a> {
    pub fn new(options: &'a Options, own_name: String, cursors: BTreeMap<String, u32>) -> Self {
        Self { options, own_name, cursors, foreign_files: HashSet::new() }
    }

    pub fn offers(&mut self) -> Vec<Offer> {
        let mut offers = Vec::new();
        let folders = std::fs::read_dir(&self.options.output).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            folders.filter_map(|f| f.file_name().into_string().ok()).collect();
        names.sort();
        for peer in names.into_iter().filter(|name| *name != self.own_name) {
            let queue = self.options.output.join(&peer).join(Shelf::Queue.name());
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
            for file in inputs::list(folder).unwrap_or_default().files {
                if self.foreign_files.insert(file.clone()) {
                    offers.push(Offer {
                        peer: format!("foreign{index}"),
                        number: None,
                        path: file.1,
                    });
                }
            }
        }
        offers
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
