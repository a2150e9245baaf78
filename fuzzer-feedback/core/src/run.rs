//! What one run did.

use memrezz_abi::edges::bucket;
use memrezz_abi::feature::Feature;

/// An edge that a run took, and how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    pub edge: u32,
    pub count: u8,
}

impl Hit {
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
        for (block, first) in blocks.iter_mut().zip((0..).step_by(64)) {
            // A comparison of arrays would call `memcmp`.
            if block.iter().fold(0, |any, count| any | count) != 0 {
                let words = block.as_chunks::<8>().0.iter().zip((first..).step_by(8));
                words.for_each(|(word, first)| self.push_word(*word, first));
                *block = [0; 64];
            }
        }
        for (count, edge) in rest.iter_mut().zip(64 * blocks.len() as u32..) {
            self.push_word([std::mem::take(count), 0, 0, 0, 0, 0, 0, 0], edge);
        }
    }

    /// Steps from one non-zero counter to the next: a branch on each would be mispredicted.
    fn push_word(&mut self, counts: [u8; 8], first_edge: u32) {
        let mut left = u64::from_le_bytes(counts);
        while left != 0 {
            let index = left.trailing_zeros() / 8;
            self.hits.push(Hit { edge: first_edge + index, count: counts[index as usize] });
            left &= !(0xFF << (8 * index));
        }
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
        let changed = self.hits.iter().filter(|hit| other.bucket_of(hit.edge) != hit.bucket());
        let missing = other.hits.iter().filter(|hit| self.bucket_of(hit.edge) == 0);
        let mut edges: Vec<u32> = changed.chain(missing).map(|hit| hit.edge).collect();
        edges.sort_unstable();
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
