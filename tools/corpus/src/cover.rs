//! Chooses few and small inputs that together show all that a corpus shows.

use memrezz_abi::domain::Domain;
use memrezz_abi::feature::Feature;
use memrezz_fuzzer_feedback::Run;
use rustc_hash::FxHashMap;

/// One thing that a run can show.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Mark {
    Edge { edge: u32, bucket: u8 },
    Access { is_store: bool, key: u64 },
    Record { site: usize, end: Domain, closeness: u64 },
}

impl Mark {
    fn of(feature: &Feature) -> Self {
        if feature.is_record() {
            Self::Record { site: feature.site(), end: feature.domain(), closeness: feature.value }
        } else {
            Self::Access { is_store: feature.is_store(), key: feature.key() }
        }
    }
}

/// Numbers the marks, so that a large corpus fits in memory.
#[derive(Default)]
pub struct Marks {
    numbers: FxHashMap<Mark, u32>,
    records: FxHashMap<(usize, Domain), u64>,
}

impl Marks {
    /// The numbers of what `run` shows.
    pub fn add(&mut self, run: &Run) -> Vec<u32> {
        let edges = run.hits.iter().map(|hit| Mark::Edge { edge: hit.edge, bucket: hit.bucket() });
        let marks = edges.chain(run.features.iter().map(Mark::of));
        let mut numbers: Vec<u32> = marks.map(|mark| self.number(mark)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    fn number(&mut self, mark: Mark) -> u32 {
        if let Mark::Record { site, end, closeness } = mark {
            let best = self.records.entry((site, end)).or_default();
            *best = closeness.max(*best);
        }
        let next = self.numbers.len() as u32;
        *self.numbers.entry(mark).or_insert(next)
    }

    /// Of a site's approaches to an end, only the closest counts.
    fn counts(&self, mark: Mark) -> bool {
        !matches!(mark, Mark::Record { site, end, closeness } if closeness < self.records[&(site, end)])
    }

    /// The indices, in order, of inputs that show every mark, and of which none can be spared.
    /// `inputs` holds the marks of each, smallest input first. What the `present` show is not needed.
    pub fn cover(&self, inputs: &[&[u32]], present: &[&[u32]]) -> Vec<usize> {
        let mut holders = vec![0u32; self.numbers.len()];
        let mut smallest = vec![0; self.numbers.len()];
        for (index, marks) in inputs.iter().enumerate().rev() {
            for &mark in *marks {
                holders[mark as usize] += 1;
                smallest[mark as usize] = index;
            }
        }
        // The inputs that rare marks force on us bring most of the common ones along.
        let mut wanted: Vec<_> =
            self.numbers.iter().filter(|(mark, _)| self.counts(**mark)).collect();
        wanted.sort_unstable_by_key(|&(mark, &number)| (holders[number as usize], mark));
        // How many chosen inputs show each mark that counts.
        let mut shown: Vec<Option<u32>> = vec![None; self.numbers.len()];
        wanted.iter().for_each(|&(_, &number)| shown[number as usize] = Some(0));
        present.iter().copied().flatten().for_each(|&mark| shown[mark as usize] = None);
        let tally = |shown: &mut [Option<u32>], index: usize, change| {
            for &mark in inputs[index] {
                shown[mark as usize] =
                    shown[mark as usize].map(|n| n.saturating_add_signed(change));
            }
        };

        let mut chosen = Vec::new();
        for (_, &number) in wanted {
            if shown[number as usize] == Some(0) {
                chosen.push(smallest[number as usize]);
                tally(&mut shown, smallest[number as usize], 1);
            }
        }
        chosen.sort_unstable_by(|a, b| b.cmp(a));
        chosen.retain(|&index| {
            let is_needed = inputs[index].iter().any(|&mark| shown[mark as usize] == Some(1));
            if !is_needed {
                tally(&mut shown, index, -1);
            }
            is_needed
        });
        chosen.reverse();
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memrezz_fuzzer_feedback::Hit;

    fn cover(runs: &[Run]) -> Vec<usize> {
        let mut marks = Marks::default();
        let inputs: Vec<_> = runs.iter().map(|run| marks.add(run)).collect();
        marks.cover(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), &[])
    }

    fn taking(edges: &[u32]) -> Run {
        Run { hits: edges.iter().map(|&edge| Hit { edge, count: 1 }).collect(), features: vec![] }
    }

    #[test]
    fn the_smaller_of_equals_is_kept_unless_a_needed_input_has_its_edges() {
        let runs = [&[1][..], &[2], &[2], &[1, 3]].map(taking);
        assert_eq!(cover(&runs), [1, 3]);
    }

    #[test]
    fn an_input_that_later_choices_make_needless_is_dropped() {
        let runs = [&[1][..], &[1, 2], &[2, 3], &[3]].map(taking);
        assert_eq!(cover(&runs).len(), 2);
    }

    #[test]
    fn only_the_closest_approach_is_kept() {
        let approach = |closeness| Run {
            features: vec![Feature::new(Domain::NearEnd, 7, true, closeness)],
            ..Run::default()
        };
        assert_eq!(cover(&[3, 9, 5].map(approach)), [1]);
    }
}
