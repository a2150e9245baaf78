//! What a resume cannot learn by running the queue again.

use crate::stats::Totals;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const VERSION: u32 = 1;
/// No campaign counts this far, and counting on from more could overflow.
const MOST_COUNTED: u64 = 1 << 60;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    version: u32,
    pub totals: Totals,
    /// For each peer, the first number in its queue that has not been tried.
    pub peers: BTreeMap<String, u32>,
}

impl SavedState {
    pub fn new(totals: Totals, peers: BTreeMap<String, u32>) -> Self {
        Self { version: VERSION, totals, peers }
    }

    pub fn is_of_other_version(bytes: &[u8]) -> bool {
        let json: Value = serde_json::from_slice(bytes).unwrap_or_default();
        json["version"].as_u64().is_some_and(|version| version != u64::from(VERSION))
    }

    /// `None` if it is damaged.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let json: Value = serde_json::from_slice(bytes).ok()?;
        let mut counts = json["totals"].as_object()?.values().filter_map(Value::as_u64);
        let is_sound = json["version"] == VERSION && counts.all(|count| count <= MOST_COUNTED);
        is_sound.then(|| serde_json::from_value(json).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn states() -> impl Strategy<Value = SavedState> {
        let peers = btree_map(".{0,8}", any::<u32>(), 0..3);
        (0..=MOST_COUNTED, any::<(u64, u32)>(), peers).prop_map(
            |(runs, (companions, below), peers)| {
                let mut totals = Totals { runs, ..Totals::default() };
                totals.checked_entries.advance(companions, below);
                SavedState::new(totals, peers)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_state_reads_back_unless_it_is_cut(state in states(), at: u16) {
            let bytes = serde_json::to_vec_pretty(&state).unwrap();
            prop_assert_eq!(SavedState::parse(&bytes), Some(state));
            let cut = &bytes[..usize::from(at) % bytes.len()];
            prop_assert!(SavedState::parse(cut).is_none() && !SavedState::is_of_other_version(cut));
        }

        #[test]
        fn no_damage_yields_a_count_that_could_overflow(
            state in states(),
            edits in vec((0..120_usize, "[0-9]{1,19}|[-.e\"{}:,]"), 1..3),
        ) {
            let mut bytes = serde_json::to_vec(&state).unwrap();
            for (at, text) in edits {
                bytes.splice(at..at, text.bytes());
            }
            if let Some(SavedState { totals, .. }) = SavedState::parse(&bytes) {
                prop_assert!(totals.milliseconds.max(totals.runs) <= MOST_COUNTED);
            }
        }
    }

    #[test]
    fn an_impossible_count_is_damage() {
        let state =
            SavedState::new(Totals { runs: u64::MAX, ..Totals::default() }, BTreeMap::new());
        assert_eq!(SavedState::parse(&serde_json::to_vec(&state).unwrap()), None);
    }
}
