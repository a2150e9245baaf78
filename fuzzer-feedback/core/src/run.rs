//! What one run did.

use memrezz_abi::edges::{bucket, taken};
use memrezz_abi::feature::Feature;

/// An edge that a run took, and how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    pub edge: u32,
    pub count: u8,
}

impl Hit {
    #[inline]
    pub fn bucket(self) -> u8 {
        bucket(self.count)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// In order of edge.
    pub hits: Vec<Hit>,
    pub features: Vec<Feature>,
}

impl Run {
    /// Replaces the hits with those in `counters`, and zeroes the counters.
    pub fn drain_counters(&mut self, counters: &mut [u8]) {
        self.hits.clear();
        let (blocks, rest) = counters.as_chunks_mut::<64>();
        let mut last = [0; 64];
        last[..rest.len()].swap_with_slice(rest);
        for (block, first) in blocks.iter_mut().chain([&mut last]).zip((0..).step_by(64)) {
            // A comparison of arrays would call `memcmp`.
            if block.iter().fold(0, |any, count| any | count) != 0 {
                self.push_block(block, first);
                *block = [0; 64];
            }
        }
    }

    /// Steps from one non-zero counter to the next: a branch on each would be mispredicted.
    fn push_block(&mut self, counts: &[u8; 64], first_edge: u32) {
        let mut left = taken(counts);
        self.hits.extend((0..left.count_ones()).map(|_| {
            let index = left.trailing_zeros() % 64;
            left &= left - 1;
            Hit { edge: first_edge + index, count: counts[index as usize] }
        }));
    }

    /// The hit-count bucket of `edge`, or 0 if the run did not take it.
    pub fn bucket_of(&self, edge: u32) -> u8 {
        let found = self.hits.binary_search_by_key(&edge, |hit| hit.edge);
        found.map_or(0, |index| self.hits[index].bucket())
    }

    /// The edges whose buckets differ between the two runs, in order.
    pub fn differing_edges(&self, other: &Self) -> Vec<u32> {
        if self.hits == other.hits {
            return Vec::new();
        }
        let (mut edges, mut others) = (Vec::new(), other.hits.iter().peekable());
        for hit in &self.hits {
            while let Some(missing) = others.next_if(|it| it.edge < hit.edge) {
                edges.push(missing.edge);
            }
            if others.next_if(|it| it.edge == hit.edge).is_none_or(|it| it.bucket() != hit.bucket())
            {
                edges.push(hit.edge);
            }
        }
        edges.extend(others.map(|missing| missing.edge));
        edges
    }

    /// Whether the run has `feature`, or for a record, one at least as close.
    pub fn shows(&self, feature: &Feature) -> bool {
        self.features.iter().any(|own| own.covers(feature))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_abi::domain::Domain;

    fn run_of(counts: &[(usize, u8)]) -> Run {
        let mut counters = [0; 200];
        counts.iter().for_each(|&(edge, count)| counters[edge] = count);
        let mut run = Run::default();
        run.drain_counters(&mut counters);
        assert_eq!(counters, [0; 200]);
        run
    }

    #[test]
    fn runs_differ_by_bucket_and_not_by_count() {
        let first = run_of(&[(1, 4), (70, 1), (199, 1)]);
        let second = run_of(&[(0, 1), (1, 7), (70, 2)]);
        assert_eq!(first.differing_edges(&second), [0, 70, 199]);
    }

    #[test]
    fn a_closer_approach_shows_a_record_but_another_offset_is_another_feature() {
        let feature = |domain, value| Feature::new(domain, 3, true, value);
        let features = vec![feature(Domain::NearEnd, 9), feature(Domain::Offset, 9)];
        let run = Run { features, ..Run::default() };
        assert!(run.shows(&feature(Domain::NearEnd, 8)) && run.shows(&feature(Domain::Offset, 9)));
        assert!(
            !run.shows(&feature(Domain::NearEnd, 10)) && !run.shows(&feature(Domain::Offset, 8))
        );
    }
}
