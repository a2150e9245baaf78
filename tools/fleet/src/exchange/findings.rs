//! Bugs and hangs travel as one object each, named by their ids. So the store has each once.

use super::{Joined, Member};
use crate::layout::{FINDINGS, is_plain};
use crate::note::note;
use crate::pack::{pack, unpack};
use crate::store::Store;
use anyhow::Result;
use memrezz_output::Output;
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64;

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
                let hash = xxh3_64(&std::fs::read(folder.description_path()).unwrap_or_default());
                if self.progress.compared_findings.get(&path) == Some(&hash) {
                    continue;
                }
                // It may be moving or changing, and is then sent in the next round.
                let (Some(bug), Ok(parts)) = (folder.description(), folder.export()) else {
                    continue;
                };
                let theirs = copies.get(&folder.id()).description();
                let is_own = !member.is_apart || bug.was_found_by(&member.program);
                if is_own && theirs.is_none_or(|it| bug.supersedes(&it)) {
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
}
