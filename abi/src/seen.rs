//! What a campaign has seen so far. The fuzzer writes it between runs; targets map it read-only
//! and report only what it lacks, so there is no memory map to clear or scan for each run.

use crate::bloom::Bloom;
use crate::channel::MAX_EDGES;
use crate::feature::{Feature, Kind};

/// Sites beyond this many share their state.
pub const MAX_SITES: usize = 1 << 21;

/// From this coarseness on, a site yields no offsets, only records.
pub const MUTED: u32 = 32;

/// Empty when zeroed.
#[repr(C)]
pub struct SeenFeatures {
    /// For each edge, the [`crate::edges::bucket`]s that kept inputs have reached.
    pub edges: [u8; MAX_EDGES],
    pub sites: [Site; MAX_SITES],
    /// The filter for loads, then the one for stores.
    pub filters: [Bloom; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Site {
    /// The record [`crate::feature::closeness`] to each end, or 0 before the first access.
    pub near_end: u32,
    pub near_start: u32,
    /// How many low bits the site drops from its offsets.
    pub coarseness: u32,
}

impl SeenFeatures {
    #[inline(always)]
    pub fn lacks(&self, feature: &Feature) -> bool {
        let site = &self.sites[feature.site()];
        match feature.kind() {
            Kind::NearEnd => feature.value > site.near_end.into(),
            Kind::NearStart => feature.value > site.near_start.into(),
            Kind::Address | Kind::Offset => {
                !self.filters[usize::from(feature.is_store())].contains(feature.key())
            }
        }
    }
}
