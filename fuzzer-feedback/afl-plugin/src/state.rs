//! The corpus on disk, for a resume.
//!
//! AFL++ 4.40c resumes without running its queue again, so the corpus cannot be relearnt.

use crate::corpus::{Corpus, Entry};
use crate::say;
use anyhow::{Context, Result, ensure};
use memrezz_abi::channel::MAX_EDGES;
use memrezz_abi::domain::Domain;
use memrezz_abi::feature::Feature;
use memrezz_fuzzer_feedback::{Hit, Run};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

const FILE_NAME: &str = "memrezz_state";
const FORMAT: u32 = 1;
const LEAST_INTERVAL: Duration = Duration::from_secs(5);
/// The next save waits this many times as long as the last one took.
const REST_FACTOR: u32 = 500;

/// Trouble with it is reported, but never ends a campaign.
pub struct StateFile {
    path: PathBuf,
    identity: u64,
    next_save: Instant,
}

impl StateFile {
    /// `identity` stands for the target and the settings.
    pub fn new(folder: &Path, identity: u64) -> Self {
        Self { path: folder.join(FILE_NAME), identity, next_save: Instant::now() }
    }

    /// Fills an empty corpus, and returns how many marks are used.
    pub fn resume(&self, corpus: &mut Corpus) -> u32 {
        let used_marks = load(&self.path, self.identity, corpus);
        match &used_marks {
            Ok(_) => say(format_args!("resuming with {} inputs", corpus.entries.len())),
            Err(error) => say(format_args!(
                "cannot use {}: {error}; memory features will be learnt again",
                self.path.display()
            )),
        }
        used_marks.unwrap_or(0)
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_save
    }

    pub fn keep(&mut self, corpus: &mut Corpus, used_marks: u32) {
        let started = Instant::now();
        match save(&self.path, self.identity, corpus, used_marks) {
            Ok(()) => corpus.is_unsaved = false,
            Err(error) => say(format_args!("cannot write {}: {error}", self.path.display())),
        }
        self.next_save = started + LEAST_INTERVAL.max(started.elapsed() * REST_FACTOR);
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct State {
    identity: u64,
    used_marks: u32,
    entries: Vec<SavedEntry>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SavedEntry {
    input_hash: u64,
    mark: Option<u32>,
    hits: Vec<(u32, u8)>,
    /// Each as its domain, its site, whether it is a store's, and its value.
    features: Vec<(u8, u32, bool, u64)>,
}

impl SavedEntry {
    fn of(entry: &Entry) -> Self {
        let feature = |it: &Feature| (it.domain() as u8, it.site() as u32, it.is_store(), it.value);
        Self {
            input_hash: entry.input_hash,
            mark: entry.mark,
            hits: entry.finds.hits.iter().map(|hit| (hit.edge, hit.count)).collect(),
            features: entry.finds.features.iter().map(feature).collect(),
        }
    }

    fn run(&self) -> Run {
        let hit = |&(edge, count)| Hit { edge: edge % MAX_EDGES as u32, count };
        let feature = |&(domain, site, is_store, value): &(u8, _, _, _)| {
            Feature::new(Domain::from_number(domain.into()), site, is_store, value)
        };
        Run {
            hits: self.hits.iter().map(hit).collect(),
            features: self.features.iter().map(feature).collect(),
        }
    }
}

fn save(path: &Path, identity: u64, corpus: &Corpus, used_marks: u32) -> Result<()> {
    let entries = corpus.entries.iter().map(SavedEntry::of).collect();
    let (bytes, draft) =
        (encode(&State { identity, used_marks, entries })?, path.with_extension("new"));
    let written = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path));
    Ok(written.inspect_err(|_| _ = fs::remove_file(&draft))?)
}

fn load(path: &Path, identity: u64, corpus: &mut Corpus) -> Result<u32> {
    let state = decode(&fs::read(path)?)?;
    ensure!(state.identity == identity, "it is for another build, strategy or number of slots");
    for entry in state.entries {
        corpus.admit(entry.input_hash, entry.mark, &entry.run());
    }
    Ok(state.used_marks)
}

/// A checksum ends the file, since most damage to packed numbers gives other valid numbers.
fn encode(state: &State) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_allocvec(&(FORMAT, state))?;
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<State> {
    const DAMAGED: &str = "it is damaged";
    let whole = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body).to_le_bytes() == **sum);
    let (format, rest) =
        postcard::take_from_bytes::<u32>(whole.context(DAMAGED)?.0).context(DAMAGED)?;
    ensure!(format == FORMAT, "another version of MemRezz wrote it");
    postcard::from_bytes(rest).context(DAMAGED)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn corpus() -> Corpus {
        // SAFETY: `SeenFeatures` is valid, and empty, when zeroed.
        let seen = Box::leak(unsafe { Box::new_zeroed().assume_init() });
        Corpus::new(seen, "hybrid".parse().unwrap())
    }

    #[test]
    fn a_loaded_corpus_has_its_marks_and_records_and_suits_one_identity() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut saved) = (folder.path().join(FILE_NAME), corpus());
        for closeness in 1..3 {
            let features = vec![Feature::new(Domain::NearEnd, 7, true, closeness)];
            saved.admit(closeness, Some(closeness as u32), &Run { features, hits: Vec::new() });
        }
        save(&path, 1, &saved, 3).unwrap();

        let mut loaded = corpus();
        assert!(load(&path, 2, &mut loaded).is_err());
        assert_eq!(load(&path, 1, &mut loaded).unwrap(), 3);
        let entries = loaded.entries.iter().map(|entry| (entry.mark, entry.is_replaced));
        assert!(entries.eq([(Some(1), true), (Some(2), false)]));
        assert_eq!(loaded.find(2), Some(1));
    }

    #[test]
    fn the_state_of_the_first_release_loads_whole() {
        let stored = "../../tests/stored/d8e8f87/afl/default";
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(stored).join(FILE_NAME);
        let (state, mut loaded) = (decode(&fs::read(&path).unwrap()).unwrap(), corpus());
        assert_eq!(load(&path, state.identity, &mut loaded).unwrap(), state.used_marks);
        assert_eq!(loaded.entries.len(), 4);
        assert_eq!(loaded.entries.iter().map(SavedEntry::of).collect::<Vec<_>>(), state.entries);
    }

    /// With few sites, so that entries compete for their records.
    fn states() -> impl Strategy<Value = State> {
        let value = prop_oneof![0..9_u64, any::<u64>()];
        let feature = (any::<u8>(), 0..3_u32, any::<bool>(), value);
        let entry =
            (any::<(u64, Option<u32>)>(), vec(any::<(u32, u8)>(), 0..2), vec(feature, 0..6))
                .prop_map(|((input_hash, mark), hits, features)| SavedEntry {
                    input_hash,
                    mark,
                    hits,
                    features,
                });
        (any::<(u64, u32)>(), vec(entry, 0..8))
            .prop_map(|((identity, used_marks), entries)| State { identity, used_marks, entries })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_state_reads_back_unless_it_is_changed_or_cut(state in states(), at: u16, bit in 0..8) {
            let mut bytes = encode(&state).unwrap();
            prop_assert_eq!(decode(&bytes).unwrap(), state);
            let at = usize::from(at) % bytes.len();
            prop_assert!(decode(&bytes[..at]).is_err());
            bytes[at] ^= 1_u8 << bit;
            prop_assert!(decode(&bytes).is_err());
        }

        #[test]
        fn any_entries_make_a_consistent_corpus(state in states()) {
            let mut corpus = corpus();
            for entry in state.entries {
                corpus.admit(entry.input_hash, entry.mark, &entry.run());
            }
            let entries = &corpus.entries;
            prop_assert_eq!(corpus.has_holders(), entries.iter().any(|it| it.holds_record));
            prop_assert!(!entries.iter().any(|it| it.is_replaced && it.holds_record));
        }
    }
}
