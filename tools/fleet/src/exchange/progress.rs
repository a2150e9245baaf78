//! What has been sent to one store and taken from it. Without this file, all of that is done again.

use crate::layout::{Cursor, random_text};
use anyhow::Result;
use memrezz_output::names::field_value;
use memrezz_output::{Inbox, Instance, Subfolder};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    version: u32,
    store_id: String,
    /// The name of this output folder among the store's hosts.
    pub host: String,
    pub cursor: Cursor,
    /// By the subfolders' paths from the output folder: the first number that has not been sent.
    pub sent: BTreeMap<String, u32>,
    /// By instance: the first number in its queue that may have come from this store.
    pub first_numbers: BTreeMap<String, u32>,
    /// How many inputs the store has, as far as this host has seen, that its corpus does not stand for.
    pub undistilled: usize,
    /// Of any host, as last read.
    pub most_edges: u64,
    /// The packs of the last corpus that it knows of.
    pub corpus: Vec<String>,
    /// By their paths in the store: the times and sizes of the findings that have been fetched.
    pub fetched_findings: BTreeMap<String, (u64, u64)>,
    /// The same: a hash of each own description, when it was last compared with the store's.
    pub compared_findings: BTreeMap<String, u64>,
    #[serde(skip)]
    saved: Vec<u8>,
}

impl Progress {
    pub fn load(inbox: &Inbox, store_id: &str, instances: &[Instance]) -> Self {
        let saved = serde_json::from_slice::<Self>(&inbox.progress()).ok();
        saved.filter(|it| it.version == VERSION && it.store_id == store_id).unwrap_or_else(|| {
            let machine =
                nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
            let machine = field_value(machine.split('.').next().unwrap_or_default());
            Self {
                version: VERSION,
                store_id: store_id.to_owned(),
                host: format!("{machine}-{}", random_text::<3>()),
                first_numbers: instances
                    .iter()
                    .map(|it| (it.name(), it.next_number(Subfolder::Queue)))
                    .collect(),
                ..Self::default()
            }
        })
    }

    pub fn save(&mut self, inbox: &Inbox) -> Result<()> {
        let bytes = serde_json::to_vec(self)?;
        if bytes != self.saved {
            inbox.save_progress(&bytes)?;
            self.saved = bytes;
        }
        Ok(())
    }
}
