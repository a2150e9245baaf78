//! Compares runs with a campaign's [`SeenFeatures`], and is the only writer of it.

use crate::filter::{FilterKeys, Fullness};
use crate::records::Records;
use crate::run::{Hit, Run};
use crate::scheduler::worth;
use crate::site_budget::SiteBudgets;
use crate::strategy::Strategy;
use memrezz_abi::channel::MAX_ELEMENTS;
use memrezz_abi::domain::Storage;
use memrezz_abi::feature::Feature;
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::DerefMut;

/// What an input added to the campaign's seen features.
#[derive(Clone, Debug, Default)]
pub struct Finds {
    pub signals: Signals,
    /// Whether its edges are a reason to keep it: some are new, and the strategy looks at edges.
    pub for_edges: bool,
    /// How many of `hits` are edges that no kept input had taken at all.
    pub first_edges: usize,
    pub hits: Vec<Hit>,
    pub features: Vec<Feature>,
    /// Inputs whose last record this one has beaten.
    pub beaten: Vec<usize>,
    /// Those of `beaten` that were kept only for records.
    pub replaced: Vec<usize>,
}

impl Finds {
    /// The part that a [`crate::search::Search`] looks at, if there is any.
    pub fn for_searches(&self) -> Option<Self> {
        let is_wanted = |it: &Feature| it.is_inline() || it.is_record() && self.first_edges > 0;
        let features: Vec<_> = self.features.iter().copied().filter(is_wanted).collect();
        let has_any = self.first_edges > 0 || !features.is_empty();
        has_any.then(|| Self { first_edges: self.first_edges, features, ..Self::default() })
    }

    /// To the scheduler.
    pub fn worth(&self) -> f64 {
        match self.first_edges {
            _ if !self.for_edges => 0.0,
            0 => worth::HIT_COUNT,
            _ => worth::EDGE,
        }
    }
}

/// `K` points to the seen features, in shared memory or in a box. They must start empty.
pub struct FeatureSet<K> {
    seen: K,
    strategy: Strategy,
    filter_keys: [FilterKeys; 2],
    budgets: SiteBudgets,
    records: Records,
    /// The inputs that were kept only for records, and still hold one.
    replaceable: HashSet<usize>,
    edges: usize,
    elements: usize,
    unstable: HashSet<u32>,
}

impl<K: DerefMut<Target = SeenFeatures>> FeatureSet<K> {
    pub fn new(seen: K, strategy: Strategy) -> Self {
        Self {
            seen,
            strategy,
            filter_keys: Default::default(),
            budgets: SiteBudgets::default(),
            records: Records::default(),
            replaceable: HashSet::new(),
            edges: 0,
            elements: 0,
            unstable: HashSet::new(),
        }
    }

    pub fn strategy(&self) -> &Strategy {
        &self.strategy
    }

    /// Changes nothing, so what a discarded run showed stays new.
    pub fn novelty(&self, run: &Run) -> Signals {
        let has_edge = run.hits.iter().any(|&hit| self.lacks_hit(hit));
        let features = run.features.iter().filter(|feature| self.lacks_feature(feature));
        let of_edges = if has_edge { Signals::EDGE } else { Signals::NONE };
        features.fold(of_edges, |novelty, feature| novelty | feature.signal())
    }

    /// Whether the run took an edge that no kept input has taken at all.
    pub fn has_first_edge(&self, run: &Run) -> bool {
        run.hits.iter().any(|hit| self.seen.edges[hit.edge as usize] == 0)
    }

    pub fn has_taken(&self, edge: u32) -> bool {
        self.seen.edges.get(edge as usize).is_some_and(|&buckets| buckets != 0)
    }

    pub fn is_new(&self, run: &Run) -> bool {
        self.strategy.accepts(self.novelty(run))
    }

    /// Learns all that the run of a kept input showed. `input` is any number that is unique to it.
    pub fn admit(&mut self, run: &Run, input: usize) -> Finds {
        let mut finds = Finds::default();
        for &hit in &run.hits {
            if self.lacks_hit(hit) {
                finds.first_edges += usize::from(self.learn_buckets(hit.edge, hit.bucket()));
                finds.signals |= Signals::EDGE;
                finds.hits.push(hit);
            }
        }
        finds.for_edges = !finds.hits.is_empty() && self.strategy.uses(Signals::EDGE);

        // With the highest values first, a record that is listed twice is won once.
        let mut features = run.features.clone();
        features.sort_by_key(|feature| Reverse(feature.value));
        for feature in features {
            if self.lacks_feature(&feature) {
                self.learn_feature(&feature);
                if feature.is_record() {
                    finds.beaten.extend(self.records.award(&feature, input));
                }
                finds.signals |= feature.signal();
                finds.features.push(feature);
            }
        }
        finds.replaced =
            finds.beaten.iter().copied().filter(|loser| self.replaceable.remove(loser)).collect();

        if !finds.for_edges || !self.strategy.accepts(Signals::EDGE) {
            self.charge_sites(&finds.features);
        }
        let has_only_records = finds.features.iter().all(Feature::is_record);
        if !finds.for_edges && !finds.features.is_empty() && has_only_records {
            self.replaceable.insert(input);
        }
        finds
    }

    /// Stops an edge whose count varies between runs of one input from ever being new again.
    pub fn mark_unstable(&mut self, edge: u32) {
        self.learn_buckets(edge, u8::MAX);
        self.unstable.insert(edge);
    }

    pub fn is_unstable(&self, edge: u32) -> bool {
        self.unstable.contains(&edge)
    }

    pub fn edges(&self) -> usize {
        self.edges
    }

    pub fn elements(&self) -> usize {
        self.elements
    }

    pub fn unstable_edges(&self) -> usize {
        self.unstable.len()
    }

    pub fn records(&self) -> usize {
        self.records.len()
    }

    pub fn coarsened_sites(&self) -> usize {
        self.budgets.coarsened
    }

    pub fn muted_sites(&self) -> usize {
        self.budgets.muted
    }

    /// Of the filter for loads, then the one for stores.
    pub fn fullness(&self) -> [Fullness; 2] {
        [0, 1].map(|index| self.filter_keys[index].fullness(&self.seen.filters[index]))
    }

    fn lacks_hit(&self, hit: Hit) -> bool {
        hit.bucket() & !self.seen.edges[hit.edge as usize] != 0
    }

    /// A record beyond 32 bits comes from corrupted memory. It cannot be stored, so it is never new.
    fn lacks_feature(&self, feature: &Feature) -> bool {
        self.seen.lacks(feature) && (!feature.is_record() || feature.value <= u32::MAX.into())
    }

    /// Returns whether the edge was unknown.
    fn learn_buckets(&mut self, edge: u32, buckets: u8) -> bool {
        let seen = &mut self.seen.edges[edge as usize];
        let is_first = *seen == 0;
        *seen |= buckets;
        self.edges += usize::from(is_first);
        is_first
    }

    fn learn_feature(&mut self, feature: &Feature) {
        if let Some(index) = feature.domain().record_index() {
            self.seen.sites[feature.site()].records[index] = feature.value as u32;
        } else if feature.is_inline() {
            self.seen.elements[feature.value as usize % MAX_ELEMENTS] = 1;
            self.elements += 1;
        } else {
            let index = usize::from(feature.is_store());
            self.filter_keys[index].insert(&mut self.seen.filters[index], feature.key());
        }
    }

    fn charge_sites(&mut self, features: &[Feature]) {
        let members = features.iter().filter(|it| it.domain().storage() == Storage::SiteSet);
        let mut sites: Vec<usize> = members.map(Feature::site).collect();
        sites.sort_unstable();
        sites.dedup();
        for site in sites {
            self.budgets.charge(site, &mut self.seen.sites[site]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::domain::Domain;
    use memrezz_abi::feature::{closeness, offset_class};
    use memrezz_abi::seen::MUTED;

    fn feature_set(strategy: &str) -> FeatureSet<Box<SeenFeatures>> {
        // SAFETY: `SeenFeatures` is valid, and empty, when zeroed.
        FeatureSet::new(unsafe { Box::new_zeroed().assume_init() }, strategy.parse().unwrap())
    }

    fn taking(edge: u32, count: u8) -> Run {
        Run { hits: vec![Hit { edge, count }], features: Vec::new() }
    }

    fn storing(domain: Domain, site: u32, value: u64) -> Run {
        Run { hits: Vec::new(), features: vec![Feature::new(domain, site, true, value)] }
    }

    fn approaching(site: u32, distance: usize) -> Run {
        storing(Domain::NearEnd, site, closeness(distance).into())
    }

    #[test]
    fn only_kept_runs_count_as_seen() {
        let mut feature_set = feature_set("e&s");
        let store = storing(Domain::Offset, 1, 5);
        assert!(!feature_set.is_new(&store));
        let both = Run { hits: taking(7, 1).hits, features: store.features.clone() };
        assert!(feature_set.is_new(&both));
        assert_eq!(feature_set.admit(&both, 0).signals, Signals::EDGE | Signals::STORE);
        assert_eq!(feature_set.novelty(&both), Signals::NONE);
    }

    #[test]
    fn a_new_bucket_is_novelty_until_its_edge_proves_unstable() {
        let mut feature_set = feature_set("e");
        assert_eq!(feature_set.admit(&taking(7, 4), 0).first_edges, 1);
        assert!(!feature_set.is_new(&taking(7, 5)) && feature_set.is_new(&taking(7, 8)));
        feature_set.mark_unstable(7);
        assert!(!feature_set.is_new(&taking(7, 8)));
        assert_eq!((feature_set.edges(), feature_set.unstable_edges()), (1, 1));
    }

    #[test]
    fn a_holder_is_replaced_when_it_has_lost_every_record() {
        let mut feature_set = feature_set("hybrid");
        let mut two_records = approaching(1, 9);
        two_records.features.extend(approaching(2, 9).features);
        feature_set.admit(&two_records, 0);
        assert!(!feature_set.is_new(&approaching(1, 9)));
        assert!(feature_set.admit(&approaching(1, 8), 1).replaced.is_empty());
        assert_eq!(feature_set.admit(&approaching(2, 8), 2).replaced, [0]);
    }

    #[test]
    fn a_holder_with_a_new_edge_is_never_replaced() {
        let mut feature_set = feature_set("hybrid");
        feature_set.admit(&Run { hits: taking(7, 1).hits, ..approaching(1, 9) }, 0);
        let finds = feature_set.admit(&approaching(1, 0), 1);
        assert_eq!((finds.beaten, finds.replaced), (vec![0], vec![]));
    }

    #[test]
    fn an_impossible_record_is_not_novelty_and_shuts_out_no_real_one() {
        let (mut feature_set, spoilt) = (feature_set("s"), storing(Domain::NearEnd, 1, u64::MAX));
        assert!(!feature_set.is_new(&spoilt) && feature_set.admit(&spoilt, 0).features.is_empty());
        assert!(feature_set.is_new(&approaching(1, 9)));
    }

    #[test]
    fn a_site_with_endless_offsets_is_coarsened_and_then_muted() {
        let mut feature_set = feature_set("s");
        let mut levels = Vec::new();
        for input in 0..10_000 {
            let coarseness = feature_set.seen.sites[1].coarseness;
            levels.push(coarseness);
            let value = offset_class(0, coarseness) + input as u64;
            feature_set.admit(&storing(Domain::Offset, 1, value), input);
        }
        levels.dedup();
        assert_eq!(levels, [0, 2, 4, 6, MUTED]);
        assert_eq!((feature_set.coarsened_sites(), feature_set.muted_sites()), (1, 1));
    }

    #[test]
    fn a_filter_grows_before_it_saturates_and_forgets_nothing() {
        let mut feature_set = feature_set("s");
        let address = |number| storing(Domain::Address, 0, number);
        for number in 0..50_000 {
            feature_set.admit(&address(number), number as usize);
            assert!(feature_set.fullness()[1].percent() <= 100.0);
        }
        let forgotten = (0..50_000).filter(|&number| feature_set.is_new(&address(number)));
        let mistaken = (50_000..100_000).filter(|&number| !feature_set.is_new(&address(number)));
        // Only a key that was a false positive when it came can be missing.
        assert!(forgotten.count() < 50 && mistaken.count() < 50);
        assert_eq!(feature_set.fullness()[0].keys, 0);
    }
}
