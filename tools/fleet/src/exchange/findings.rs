//! Bugs and hangs travel as one object each, named by their ids. So the store has each once.

use super::{Joined, Member};
use crate::layout::{FINDINGS, is_plain};
use crate::note::note;
use crate::pack::{pack, unpack};
use crate::store::Store;
use anyhow::Result;
use memrezz_output::Output;
use memrezz_output::bugs::{BugFolder, Description};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Brings `copies` up to date. Returns the paths of the objects that have come damaged.
pub async fn fetch(
    store: &Store,
    copies: &Output,
    fetched: &mut BTreeMap<String, (u64, u64)>,
) -> Result<Vec<String>> {
    let mut damaged = Vec::new();
    for (folder, bugs) in FINDINGS.into_iter().zip(copies.bugs_and_hangs()) {
        for entry in store.list(folder, "").await? {
            let (path, stamp) =
                (format!("{folder}/{}", entry.name), (entry.milliseconds, entry.size));
            if fetched.get(&path) == Some(&stamp) {
                continue;
            }
            let parts = store.get(&path).await?.and_then(|it| unpack(&it).ok());
            if !bugs.import(&entry.name, parts.unwrap_or_default())? {
                damaged.push(path.clone());
            }
            fetched.insert(path, stamp);
        }
    }
    Ok(damaged)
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
                let is_own = !member.is_apart || bug.was_found_by(&member.program);
                let has_more_inputs = || copy.export().is_ok_and(|it| it.len() < parts.len());
                let tells_more = |theirs: Description| match [bug.is_open(), theirs.is_open()] {
                    [true, true] => bug.supersedes(&theirs) || has_more_inputs(),
                    [false, false] => false,
                    // A build from before the report may lack the bug's cause, or its fix.
                    _ => is_newer,
                };
                if is_own && copy.description().is_none_or(tells_more) {
                    match pack(&parts) {
                        Ok(object) => self.store.put(&path, object).await?,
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
