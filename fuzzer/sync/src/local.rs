//! Finds the inputs that other fuzzers have saved since the last look.

use memrezz_output::{Output, Subfolder};
use memrezz_target::inputs;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

/// Listing large queues is slow, so the wait for the next look grows with the time that one took.
pub fn rest_after_listing(took: Duration, campaign_age: Duration) -> Duration {
    (took * 200).max((campaign_age / 2).clamp(Duration::from_millis(200), Duration::from_secs(2)))
}

pub struct Offer {
    pub peer: String,
    /// In the peer's queue. Files from a foreign folder have none, nor do those that AFL++ names
    /// by their hash.
    pub number: Option<u32>,
    pub path: PathBuf,
}

pub struct LocalSync {
    output: Output,
    own_name: String,
    /// If there is one, only the instance of this name and its workers are peers.
    pub family: Option<String>,
    foreign_folders: Vec<PathBuf>,
    /// With their sizes, since a file may have been seen while it was being written.
    unnumbered: HashSet<(u64, PathBuf)>,
}

impl LocalSync {
    pub fn new(output: Output, own_name: String, foreign_folders: Vec<PathBuf>) -> Self {
        Self { output, own_name, family: None, foreign_folders, unnumbered: HashSet::new() }
    }

    /// `cursors` has, for each peer, the first number that has not been tried.
    pub fn offers(&mut self, cursors: &BTreeMap<String, u32>) -> Vec<Offer> {
        let mut offers = Vec::new();
        for member in self.output.members_of(self.family.as_deref()) {
            let peer = member.name();
            // This instance's own queue has such files if it resumes a campaign of AFL++.
            offers.extend(self.new_among(member.unnumbered_entries(), &peer));
            if peer == self.own_name {
                continue;
            }
            let untried = member
                .inputs_from(Subfolder::Queue, cursors.get(&peer).copied().unwrap_or(0))
                .into_iter();
            offers.extend(untried.map(|it| Offer {
                peer: peer.clone(),
                number: Some(it.number),
                path: it.path,
            }));
        }
        for index in 0..self.foreign_folders.len() {
            let files = inputs::list(&self.foreign_folders[index]).unwrap_or_default().files;
            offers.extend(self.new_among(files, &format!("foreign{index}")));
        }
        offers
    }

    fn new_among(&mut self, files: Vec<(u64, PathBuf)>, peer: &str) -> Vec<Offer> {
        let new = files.into_iter().filter(|file| self.unnumbered.insert(file.clone()));
        new.map(|(_, path)| Offer { peer: peer.to_owned(), number: None, path }).collect()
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
        let mut sync = LocalSync::new(Output::new(output.path()), "own".into(), Vec::new());
        let offers = |cursor| sync.offers(&[("peer".into(), cursor)].into()).len();
        assert_eq!([1, 2, 3].map(offers), [1, 0, 2]);
    }
}
