//! The ledger on disk, for a resume.
//!
//! AFL++ 4.40c resumes without running its queue again, so the ledger cannot be relearnt.

use crate::ledger::{Entry, Ledger};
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

    /// Fills an empty ledger, and returns how many marks are used.
    pub fn resume(&self, ledger: &mut Ledger) -> u32 {
        let used_marks = load(&self.path, self.identity, ledger);
        match &used_marks {
            Ok(_) => say(format_args!("resuming with {} inputs", ledger.entries.len())),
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

    pub fn keep(&mut self, ledger: &mut Ledger, used_marks: u32) {
        let started = Instant::now();
        match save(&self.path, self.identity, ledger, used_marks) {
            Ok(()) => ledger.is_unsaved = false,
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
    features: Vec<SavedFeature>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SavedFeature {
    domain: u8,
    site: u32,
    is_store: bool,
    value: u64,
}

impl SavedEntry {
    fn of(entry: &Entry) -> Self {
        let feature = |feature: &Feature| SavedFeature {
            domain: feature.domain() as u8,
            site: feature.site() as u32,
            is_store: feature.is_store(),
            value: feature.value,
        };
        Self {
            input_hash: entry.input_hash,
            mark: entry.mark,
            hits: entry.finds.hits.iter().map(|hit| (hit.edge, hit.count)).collect(),
            features: entry.finds.features.iter().map(feature).collect(),
        }
    }

    fn run(&self) -> Run {
        let hit = |&(edge, count)| Hit { edge: edge % MAX_EDGES as u32, count };
        let feature = |saved: &SavedFeature| {
            let domain = Domain::from_number(saved.domain.into());
            Feature::new(domain, saved.site, saved.is_store, saved.value)
        };
        Run {
            hits: self.hits.iter().map(hit).collect(),
            features: self.features.iter().map(feature).collect(),
        }
    }
}

fn save(path: &Path, identity: u64, ledger: &Ledger, used_marks: u32) -> Result<()> {
    let entries = ledger.entries.iter().map(SavedEntry::of).collect();
    let (bytes, draft) =
        (encode(&State { identity, used_marks, entries })?, path.with_extension("new"));
    let written = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path));
    Ok(written.inspect_err(|_| _ = fs::remove_file(&draft))?)
}

fn load(path: &Path, identity: u64, ledger: &mut Ledger) -> Result<u32> {
    let state = decode(&fs::read(path)?)?;
    ensure!(state.identity == identity, "it is for another build, strategy or number of slots");
    for entry in state.entries {
        ledger.admit(entry.input_hash, entry.mark, &entry.run());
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

    fn ledger() -> Ledger {
        // SAFETY: zeroed seen features is valid, and empty.
        let seen = Box::leak(unsafe { Box::new_zeroed().assume_init() });
        Ledger::new(seen, "hybrid".parse().unwrap())
    }

    #[test]
    fn a_loaded_ledger_has_its_marks_and_records_and_suits_one_identity() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut saved) = (folder.path().join(FILE_NAME), ledger());
        for closeness in 1..3 {
            let features = vec![Feature::new(Domain::NearEnd, 7, true, closeness)];
            saved.admit(closeness, Some(closeness as u32), &Run { features, hits: Vec::new() });
        }
        save(&path, 1, &saved, 3).unwrap();

        let mut loaded = ledger();
        assert!(load(&path, 2, &mut loaded).is_err());
        assert_eq!(load(&path, 1, &mut loaded).unwrap(), 3);
        let entries = loaded.entries.iter().map(|entry| (entry.mark, entry.is_replaced));
        assert!(entries.eq([(Some(1), true), (Some(2), false)]));
        assert_eq!(loaded.find(2), Some(1));
    }

    /// With few sites, so that entries compete for their records.
    fn states() -> impl Strategy<Value = State> {
        let value = prop_oneof![0..9_u64, any::<u64>()];
        let feature = (any::<u8>(), 0..3_u32, any::<bool>(), value).prop_map(
            |(domain, site, is_store, value)| SavedFeature { domain, site, is_store, value },
        );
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
        fn any_entries_make_a_consistent_ledger(state in states()) {
            let mut ledger = ledger();
            for entry in state.entries {
                ledger.admit(entry.input_hash, entry.mark, &entry.run());
            }
            let entries = &ledger.entries;
            prop_assert_eq!(ledger.has_holders(), entries.iter().any(|it| it.holds_record));
            prop_assert!(!entries.iter().any(|it| it.is_replaced && it.holds_record));
        }
    }
}
