//! The names and the formats of a store's objects. `docs/clusters.md` describes them.

use crate::identity::Identity;
use crate::store::{Refusal, Store};
use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::{SecureRandom, SystemRandom};
use memrezz_sync::address::MARKER;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const VERSION: u32 = 1;

pub const BATCHES: &str = "inputs";
pub const CORPUS: &str = "corpus";
pub const CORPUS_INDEX: &str = "corpus.json";
pub const HOSTS: &str = "hosts";
/// In the order of [`memrezz_output::Output::bugs_and_hangs`].
pub const FINDINGS: [&str; 2] = ["bugs", "hangs"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    version: u32,
    /// Tells a store from an earlier one in the same place.
    pub id: String,
    /// `None` for a batch, which has a store for each harness below its own.
    pub program: Option<Identity>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub harnesses: BTreeSet<String>,
}

impl Marker {
    pub fn new(program: Option<Identity>) -> Self {
        Self { version: VERSION, id: random_text::<8>(), program, harnesses: BTreeSet::new() }
    }

    pub fn with_program(&self, program: &Identity) -> Self {
        Self { program: Some(program.clone()), ..self.clone() }
    }

    pub async fn read(store: &Store) -> Result<Option<Self>> {
        let Some(bytes) = store.get(MARKER).await? else { return Ok(None) };
        let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        ensure!(
            json["version"].as_u64().is_none_or(|version| version == u64::from(VERSION)),
            Refusal(format!(
                "{store} is in format {}, from a later MemRezz; upgrade this host",
                json["version"]
            ))
        );
        let damaged =
            || Refusal(format!("{store}/{MARKER} is damaged; remove it, and it is written again"));
        Ok(Some(serde_json::from_value(json).map_err(|_| damaged())?))
    }

    /// Refuses what this store is not for.
    pub fn admit(&self, program: Option<&Identity>, store: &Store) -> Result<()> {
        let refusal = match (&self.program, program) {
            (Some(theirs), Some(own)) if !theirs.is_same_program(own) => {
                format!(
                    "{store} has the campaign of another program, {theirs}, and this target is {own}"
                )
            }
            (Some(theirs), None) => {
                format!("{store} has the campaign of {theirs}, and not a batch")
            }
            (None, Some(_)) => {
                format!("{store} has a batch; to join one harness, add its name to the URL")
            }
            _ => return Ok(()),
        };
        Err(Refusal(format!("{refusal}; nothing has been shared")).into())
    }
}

/// How far a host has read the batches. Their names begin with the time, but one may appear a while
/// after a later one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// Every batch with a name up to this has been read.
    pub after: String,
    /// So have these later ones, at these sizes.
    pub read: BTreeMap<String, u64>,
}

/// A corpus that stands for all the batches up to a cursor.
#[derive(Serialize, Deserialize)]
pub struct CorpusIndex {
    pub cursor: Cursor,
    pub packs: Vec<String>,
}

/// The first item in a host's object. Each instance's files follow.
#[derive(Serialize, Deserialize)]
pub struct HostHeader {
    /// With whether each is running.
    pub instances: Vec<(String, bool)>,
    /// After this long without a newer object, the host is taken to have died.
    pub valid_seconds: u64,
}

/// What the names of the batches from that time on come after.
pub fn time_name(milliseconds: u64) -> String {
    format!("{milliseconds:013}")
}

pub fn pack_name(milliseconds: u64, pack: &[u8]) -> String {
    format!("{}-{}", time_name(milliseconds), content_name(pack))
}

pub fn is_name_of(name: &str, pack: &[u8]) -> bool {
    name.ends_with(&content_name(pack))
}

fn content_name(pack: &[u8]) -> String {
    hex::encode(&digest(&SHA256, pack).as_ref()[..16])
}

/// Whether it is safe as one part of a path. Objects with other names are passed over.
pub fn is_plain(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=200).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_allowed)
}

pub fn random_text<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).expect("the kernel has random numbers");
    hex::encode(bytes)
}
