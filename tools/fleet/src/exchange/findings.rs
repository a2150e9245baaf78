//! Bugs and hangs travel as one object each, named by their ids. So the store has each once.

use super::{Joined, Member};
use crate::layout::{FINDINGS, is_plain};
use crate::note::note;
use crate::pack::{pack, unpack};
use crate::store::Store;
use anyhow::Result;
use memrezz_output::Output;
use memrezz_output::bugs::BugFolder;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Brings `copies` up to date, but for those at the `spared` paths. `fetched` then has the paths that
/// the store has. Returns those of the objects that have come damaged.
pub async fn fetch(
    store: &Store,
    copies: &Output,
    fetched: &mut BTreeMap<String, (u64, u64)>,
    spared: &BTreeSet<String>,
) -> Result<Vec<String>> {
    let (mut damaged, mut listed) = (Vec::new(), BTreeSet::new());
    for (folder, bugs) in FINDINGS.into_iter().zip(copies.bugs_and_hangs()) {
        for entry in store.list(folder, "").await? {
            let (path, stamp) =
                (format!("{folder}/{}", entry.name), (entry.milliseconds, entry.size));
            listed.insert(path.clone());
            if fetched.get(&path) == Some(&stamp) || spared.contains(&path) {
                continue;
            }
            let parts = store.get(&path).await?.and_then(|it| unpack(&it).ok());
            if !bugs.import(&entry.name, parts.unwrap_or_default())? {
                damaged.push(path.clone());
            }
            fetched.insert(path, stamp);
        }
    }
    fetched.retain(|path, _| listed.contains(path));
    Ok(damaged)
}

/// Removes the copies whose paths in the store are not to be kept.
pub fn prune(copies: &Output, keeps: impl Fn(&str) -> bool) -> io::Result<()> {
    for (kind, bugs) in FINDINGS.into_iter().zip(copies.bugs_and_hangs()) {
        for folder in bugs.all().iter().filter(|it| !keeps(&format!("{kind}/{}", it.id()))) {
            // A reader finds it whole or not at all.
            let bin = tempfile::tempdir_in(copies.path())?;
            fs::rename(&folder.0, bin.path().join(kind))?;
        }
    }
    Ok(())
}

impl Joined {
    /// Those that have changed here, and tell more than the store's.
    pub(super) async fn send_findings(&mut self, member: &Member) -> Result<()> {
        let both =
            self.output.bugs_and_hangs().into_iter().zip(self.inbox.findings().bugs_and_hangs());
        for (kind, (own, copies)) in FINDINGS.into_iter().zip(both) {
            for folder in own.all().into_iter().filter(|it| is_plain(&it.id())) {
                let path = format!("{kind}/{}", folder.id());
                let is_newer = self.is_built_since(&path, &member.program);
                let seed =
                    2 * BugFolder::all_in(&folder.callers()).len() as u64 + u64::from(is_newer);
                let hash = xxh3_64_with_seed(
                    &fs::read(folder.description_path()).unwrap_or_default(),
                    seed,
                );
                if self.progress.compared_findings.get(&path) == Some(&hash) {
                    continue;
                }
                // It may be moving or changing, and is then sent in the next round.
                let (Some(bug), Ok(parts)) = (folder.description(), folder.export()) else {
                    continue;
                };
                let copy = copies.get(&folder.id());
                // In a batch, the bug may be another harness's. This one's store then only learns of a fix.
                let is_own = !member.is_apart || bug.was_found_by(&member.program);
                let has_more_inputs = || copy.export().is_ok_and(|it| it.len() < parts.len());
                // A build from before the report may lack the bug's cause, or its fix.
                let tells_more = match copy.description() {
                    None => is_own,
                    Some(theirs) => match [bug.is_open(), theirs.is_open()] {
                        [true, true] => is_own && (bug.supersedes(&theirs) || has_more_inputs()),
                        [true, false] => {
                            is_own
                                && (is_newer || bug.history.build_hash == theirs.history.build_hash)
                        }
                        // The campaign is yet to run the store's inputs.
                        [false, true] if is_newer && !folder.covers(&copy) => continue,
                        [false, true] => is_newer,
                        [false, false] => false,
                    },
                };
                if tells_more {
                    match pack(&parts) {
                        Ok(object) => {
                            self.store.put(&path, object).await?;
                            // The last round fetches nothing, and must know what this one has said.
                            copies.import(&folder.id(), parts)?;
                        }
                        Err(error) => note(&format!("warning: cannot share {path}: {error}")),
                    }
                }
                self.progress.compared_findings.insert(path, hash);
            }
        }
        Ok(())
    }

    fn is_built_since(&self, path: &str, program: &Path) -> bool {
        let reported =
            self.progress.fetched_findings.get(path).map_or(0, |&(milliseconds, _)| milliseconds);
        let built = program.metadata().and_then(|it| it.modified());
        built.is_ok_and(|it| it >= SystemTime::UNIX_EPOCH + Duration::from_millis(reported))
    }
}
