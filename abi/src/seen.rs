//! What a campaign has seen so far. The fuzzer writes it between runs; targets map it read-only
//! and report only what it lacks, so there is no memory map to clear or scan for each run.

use crate::bloom::Bloom;
use crate::channel::{MAX_EDGES, MAX_ELEMENTS};
use crate::domain::Domain;
use crate::feature::Feature;
use crate::sites::MAX_SITES;

/// From this coarseness on, a site adds nothing to its sets, and yields only records.
pub const MUTED: u32 = 32;

/// Empty when zeroed.
#[repr(C)]
pub struct SeenFeatures {
    /// For each edge, the [`crate::edges::bucket`]s that kept inputs have reached.
    pub edges: [u8; MAX_EDGES],
    /// 1 for each element that a kept input has loaded.
    pub elements: [u8; MAX_ELEMENTS],
    pub sites: [Site; MAX_SITES],
    /// The filter for loads, then the one for stores.
    pub filters: [Bloom; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Site {
    /// By [`Domain::record_index`]. Each is 0 until the site is first reached.
    pub records: [u32; Domain::RECORDS],
    /// How many low bits the site drops from the members of its sets.
    pub coarseness: u32,
}

impl SeenFeatures {
    #[inline(always)]
    pub fn lacks(&self, feature: &Feature) -> bool {
        let site = &self.sites[feature.site()];
        match feature.domain().record_index() {
            Some(index) => feature.value > site.records[index].into(),
            None if feature.is_inline() => {
                self.elements[feature.value as usize % MAX_ELEMENTS] == 0
            }
            None => !self.filters[usize::from(feature.is_store())].contains(feature.key()),
        }
    }
}
