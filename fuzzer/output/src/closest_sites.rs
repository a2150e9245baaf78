//! The sites that have come closest to the end of their object, and the file that lists them.

use memrezz_abi::domain::Domain;
use memrezz_abi::feature::{Feature, distance};
use memrezz_target::site_table::SiteTable;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

pub(crate) const FILE_NAME: &str = "records.json";
const VERSION: u32 = 1;
const MAX_LISTED: usize = 100;

#[derive(Serialize, Deserialize)]
struct List {
    version: u32,
    /// Best first.
    sites: Vec<ClosestSite>,
}

pub(crate) fn to_json(sites: Vec<ClosestSite>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec_pretty(&List { version: VERSION, sites })
}

pub(crate) fn parse(json: &[u8]) -> Vec<ClosestSite> {
    let list = serde_json::from_slice(json).ok().filter(|list: &List| list.version == VERSION);
    list.map_or(Vec::new(), |list| list.sites)
}

#[derive(Serialize, Deserialize)]
pub struct ClosestSite {
    pub function: String,
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
    #[serde(flatten)]
    pub gap: Gap,
    /// The file in the queue that set the record.
    pub input: String,
}

/// The bytes between a site's access and the end of the object.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Gap {
    pub is_store: bool,
    pub bytes_left: u64,
    /// In the first input that reached the site.
    pub bytes_left_at_first: u64,
}

impl Gap {
    /// Least is best. Many sites touch their object's last byte whatever the input, so those that
    /// inputs have moved come before them.
    pub fn rank(&self) -> impl Ord + use<> {
        let gained = self.bytes_left_at_first.saturating_sub(self.bytes_left);
        (gained == 0, self.bytes_left, !self.is_store, Reverse(gained))
    }
}

pub struct Tracker {
    table: SiteTable,
    /// By site, with the entry that holds the record.
    gaps: FxHashMap<usize, (Gap, usize)>,
    has_changed: bool,
}

impl Tracker {
    pub fn new(table: SiteTable) -> Self {
        Self { table, gaps: FxHashMap::default(), has_changed: false }
    }

    pub fn note(&mut self, entry: usize, new_features: &[Feature]) {
        for record in new_features.iter().filter(|feature| feature.domain() == Domain::NearEnd) {
            let bytes_left = distance(u32::try_from(record.value).unwrap_or(u32::MAX));
            let earlier = self.gaps.get(&record.site());
            let bytes_left_at_first =
                earlier.map_or(bytes_left, |(gap, _)| gap.bytes_left_at_first);
            let gap = Gap { is_store: record.is_store(), bytes_left, bytes_left_at_first };
            self.gaps.insert(record.site(), (gap, entry));
            self.has_changed = true;
        }
    }

    /// A site is left out if its entry has been removed. Inlining and unrolling make many sites of
    /// one access, so a line's loads are listed once, and so are its stores.
    pub fn closest_if_changed(
        &mut self,
        name_of: impl Fn(usize) -> Option<String>,
    ) -> Option<Vec<ClosestSite>> {
        std::mem::take(&mut self.has_changed).then_some(())?;
        let mut gaps: Vec<_> = self.gaps.iter().collect();
        gaps.sort_unstable_by_key(|&(&site, (gap, _))| (gap.rank(), site));
        let mut listed = FxHashSet::default();
        let sites = gaps.into_iter().filter_map(|(&site, &(gap, entry))| {
            let (place, input) = (self.table.place(site)?, name_of(entry)?);
            listed.insert((place, gap.is_store)).then(|| ClosestSite {
                function: place.function.to_string(),
                file: place.file.to_string(),
                line: place.line,
                gap,
                input,
            })
        });
        Some(sites.take(MAX_LISTED).collect())
    }
}
