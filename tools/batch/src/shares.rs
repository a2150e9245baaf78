//! Decides which harness is fuzzed next, for how long, and on how many cores.

use std::time::Duration;

/// On average. A slice begins by running its queue again, so more would waste time.
const SLICES_PER_HARNESS: u32 = 4;
/// A slice lasts this many times as long as that takes, if the harness's part of the budget allows.
const SLICE_PER_LOADING: u32 = 6;
/// The harness that is finding most gets this many times the share of one that finds nothing.
const MOST_WEIGHT: f64 = 6.0;
/// One that reaches changed lines has this many times the part of another.
const CHANGED_WEIGHT: f64 = 12.0;
/// The others begin with this charge, so that they wait.
const HANDICAP: f64 = 0.9;
const SHORTEST_SLICE: Duration = Duration::from_secs(1);

pub struct Turn {
    pub harness: usize,
    pub seconds: u64,
    pub cores: usize,
    pub is_first: bool,
}

#[derive(Clone, Default)]
struct Account {
    /// Of the budget, if all harnesses find alike.
    part: Duration,
    loading: Duration,
    slices: u32,
    last_slice: Duration,
    /// How much of its part it has had, with each slice divided by the weight that it earned.
    charged: f64,
    finds_per_second: f64,
    cores_in_use: usize,
    has_failed: bool,
    /// Among those that reach changed lines.
    rank: Option<usize>,
}

impl Account {
    fn slice(&self) -> Duration {
        let slice =
            (SLICE_PER_LOADING * self.loading).clamp(self.part / SLICES_PER_HARNESS, self.part);
        slice.max(SHORTEST_SLICE)
    }
}

pub struct Shares {
    accounts: Vec<Account>,
    cores: usize,
}

impl Shares {
    /// `loading` is how long each harness takes to run its queue. `ranked` has those that reach
    /// changed lines, the best first.
    pub fn new(loading: &[Duration], ranked: &[usize], cores: usize, budget: Duration) -> Self {
        let others = (loading.len() - ranked.len()).div_ceil(cores) as f64;
        let unit = budget
            .div_f64((others + ranked.len().div_ceil(cores) as f64 * CHANGED_WEIGHT).max(1.0));
        let account = |(harness, &loading)| {
            let rank = ranked.iter().position(|&it| it == harness);
            let (weight, charged) = rank.map_or((1.0, HANDICAP), |_| (CHANGED_WEIGHT, 0.0));
            Account { part: unit.mul_f64(weight), loading, rank, charged, ..Account::default() }
        };
        Self { accounts: loading.iter().enumerate().map(account).collect(), cores }
    }

    /// `None` while no core is free, and once the time is up. Even then each gets its first slice.
    pub fn next(&mut self, left: Duration) -> Option<Turn> {
        let free = self.cores - self.accounts.iter().map(|it| it.cores_in_use).sum::<usize>();
        let first_slices = self.unfuzzed().map(|it| self.accounts[it].slice()).sum::<Duration>();
        let spare = left.saturating_sub(first_slices / self.cores as u32);
        // A slice that ends while its queue is loaded fuzzes nothing.
        let has_time = |it: &Account| spare >= (2 * it.loading).max(SHORTEST_SLICE / 2);
        let may_start = |it: &Account| {
            it.cores_in_use == 0 && !it.has_failed && (has_time(it) || it.slices == 0)
        };
        let waiting = self.accounts.iter().filter(|it| may_start(it));
        let (preferred, waiting) =
            (waiting.clone().filter(|it| it.rank.is_some()).count(), waiting.count());
        let is_alone = self.accounts.len() == 1;
        let (harness, account) = (self.accounts.iter_mut().enumerate())
            .filter(|(_, it)| free > 0 && may_start(it))
            .min_by(|(_, a), (_, b)| a.charged.total_cmp(&b.charged).then(a.rank.cmp(&b.rank)))?;
        let (is_first, sharers) =
            (account.slices == 0, account.rank.map_or(waiting, |_| preferred));
        let (wanted, most) =
            (if is_alone { left } else { account.slice() }, if is_first { left } else { spare });
        account.last_slice = wanted.min(most).max(SHORTEST_SLICE);
        (account.cores_in_use, account.slices) = (free.div_ceil(sharers), account.slices + 1);
        let seconds = account.last_slice.as_secs_f64().round() as u64;
        Some(Turn { harness, seconds, cores: account.cores_in_use, is_first })
    }

    /// With no rate, the harness has failed.
    pub fn note_end(&mut self, harness: usize, finds_per_second: Option<f64>, loading: Duration) {
        self.accounts[harness].finds_per_second = finds_per_second.unwrap_or(0.0);
        let best = self.accounts.iter().map(|it| it.finds_per_second).fold(f64::EPSILON, f64::max);
        let account = &mut self.accounts[harness];
        // The root keeps a small harness that still finds from being starved by a large one.
        let weight = 1.0 + (MOST_WEIGHT - 1.0) * (account.finds_per_second / best).sqrt();
        account.charged += account.last_slice.div_duration_f64(account.part) / weight;
        (account.cores_in_use, account.has_failed) = (0, finds_per_second.is_none());
        account.loading = loading;
    }

    pub fn unfuzzed(&self) -> impl Iterator<Item = usize> {
        (0..self.accounts.len()).filter(|&harness| self.accounts[harness].slices == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each slice's harness and seconds, on one core.
    fn slices(
        rates: &[Option<f64>],
        loading: u64,
        ranked: &[usize],
        seconds: u64,
    ) -> Vec<(usize, u64)> {
        let (mut left, loading) = (Duration::from_secs(seconds), Duration::from_secs(loading));
        let (mut shares, mut slices) =
            (Shares::new(&vec![loading; rates.len()], ranked, 1, left), Vec::new());
        while let Some(turn) = shares.next(left) {
            left = left.saturating_sub(Duration::from_secs(turn.seconds));
            shares.note_end(turn.harness, rates[turn.harness], loading);
            slices.push((turn.harness, turn.seconds));
        }
        slices
    }

    fn totals<const N: usize>(slices: &[(usize, u64)]) -> [u64; N] {
        std::array::from_fn(|harness| {
            slices.iter().filter(|it| it.0 == harness).map(|it| it.1).sum()
        })
    }

    #[test]
    fn time_goes_to_the_harness_that_finds_but_none_is_left_out() {
        let [idle, busy, broken] = totals(&slices(&[Some(0.0), Some(9.0), None], 0, &[], 120));
        assert!(idle >= 20 && busy >= 3 * idle && broken == 10, "{idle} {busy} {broken}");
        assert_eq!(totals(&slices(&[Some(1.0); 5], 0, &[], 2)), [1; 5]);
    }

    #[test]
    fn a_long_queue_gets_fewer_and_longer_slices() {
        assert_eq!(slices(&[Some(1.0); 3], 4, &[], 60), [(0, 20), (1, 20), (2, 20)]);
    }

    #[test]
    fn those_that_reach_changes_go_first_and_get_most() {
        let slices = slices(&[Some(1.0); 4], 0, &[3, 1], 104);
        assert_eq!(slices[..3], [(3, 12), (1, 12), (3, 12)]);
        let [first, second, third, fourth] = totals(&slices);
        assert!([first, third] == [1, 1] && second + fourth == 102, "{slices:?}");
    }

    #[test]
    fn spare_cores_are_shared_out_and_go_to_those_that_reach_changes() {
        let time = Duration::from_secs(60);
        let cores = |ranked| {
            let mut shares = Shares::new(&[Duration::ZERO; 3], ranked, 8, time);
            std::iter::from_fn(|| shares.next(time)).map(|turn| turn.cores).collect::<Vec<_>>()
        };
        assert_eq!([cores(&[]), cores(&[2])], [vec![3, 3, 2], vec![8]]);
    }
}
