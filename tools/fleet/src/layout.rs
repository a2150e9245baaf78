//! The names and the formats of a store's objects. `docs/clusters.md` describes them.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const BATCHES: &str = "inputs";
pub const CORPUS: &str = "corpus";
pub const CORPUS_INDEX: &str = "corpus.json";
pub const MOST_EDGES: &str = "edges.json";
pub const HOSTS: &str = "hosts";
/// In the order of [`memrezz_output::Output::bugs_and_hangs`].
pub const FINDINGS: [&str; 2] = ["bugs", "hangs"];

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
