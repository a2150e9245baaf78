//! Decides which harness is fuzzed next, for how long, and on how many cores.

use std::time::Duration;

/// On average. A slice begins by running its queue again, so more would waste time.
const SLICES_PER_HARNESS: u32 = 4;
/// The harness that is finding most gets this many times the share of one that finds nothing.
const MOST_WEIGHT: f64 = 6.0;
/// One that reaches changed lines gets this many times the share that it has earned.
const CHANGED_WEIGHT: f64 = 12.0;
/// The others begin with this charge, so that they wait for its first few slices.
const HANDICAP: f64 = 0.2;
const SHORTEST_SLICE: Duration = Duration::from_secs(1);

pub struct Turn {
    pub harness: usize,
    pub seconds: u64,
    pub cores: usize,
    pub is_first: bool,
}

#[derive(Clone, Default)]
struct Account {
    slices: u32,
    /// Its slices, each divided by the weight that it earned.
    charged: f64,
    finds_per_second: f64,
    cores_in_use: usize,
    has_failed: bool,
    /// Among those that reach changed lines.
    rank: Option<usize>,
}

pub struct Shares {
    accounts: Vec<Account>,
    cores: usize,
    slice: Duration,
}

impl Shares {
    pub fn new(harnesses: usize, cores: usize, budget: Duration) -> Self {
        let turns = (harnesses.div_ceil(cores) as u32 * SLICES_PER_HARNESS).max(1);
        let slice = if harnesses == 1 { budget } else { budget / turns };
        Self { accounts: vec![Account::default(); harnesses], cores, slice }
    }

    /// The harnesses that reach changed lines, the best first.
    pub fn prefer(&mut self, ranked: &[usize]) {
        for (harness, account) in self.accounts.iter_mut().enumerate() {
            account.rank = ranked.iter().position(|&it| it == harness);
            account.charged = if account.rank.is_some() { 0.0 } else { HANDICAP };
        }
    }

    /// `None` while no core is free, and once the time is up. Even then each gets its first slice.
    pub fn next(&mut self, left: Duration) -> Option<Turn> {
        let free = self.cores - self.accounts.iter().map(|it| it.cores_in_use).sum::<usize>();
        let has_time = left >= SHORTEST_SLICE / 2;
        let may_start =
            |it: &Account| it.cores_in_use == 0 && !it.has_failed && (has_time || it.slices == 0);
        let waiting = self.accounts.iter().filter(|it| may_start(it));
        let (preferred, waiting) =
            (waiting.clone().filter(|it| it.rank.is_some()).count(), waiting.count());
        let (harness, account) = (self.accounts.iter_mut().enumerate())
            .filter(|(_, it)| free > 0 && may_start(it))
            .min_by(|(_, a), (_, b)| a.charged.total_cmp(&b.charged).then(a.rank.cmp(&b.rank)))?;
        let waiting = if account.rank.is_some() { preferred } else { waiting };
        (account.cores_in_use, account.slices) = (free.div_ceil(waiting), account.slices + 1);
        let seconds = self.slice.min(left).max(SHORTEST_SLICE).as_secs_f64().round() as u64;
        Some(Turn { harness, seconds, cores: account.cores_in_use, is_first: account.slices == 1 })
    }

    /// With no rate, the harness has failed.
    pub fn note_end(&mut self, harness: usize, finds_per_second: Option<f64>) {
        self.accounts[harness].finds_per_second = finds_per_second.unwrap_or(0.0);
        let best = self.accounts.iter().map(|it| it.finds_per_second).fold(f64::EPSILON, f64::max);
        let account = &mut self.accounts[harness];
        // The root keeps a small harness that still finds from being starved by a large one.
        let weight = 1.0 + (MOST_WEIGHT - 1.0) * (account.finds_per_second / best).sqrt();
        account.charged += 1.0 / weight / account.rank.map_or(1.0, |_| CHANGED_WEIGHT);
        (account.cores_in_use, account.has_failed) = (0, finds_per_second.is_none());
    }

    pub fn unfuzzed(&self) -> impl Iterator<Item = usize> {
        (0..self.accounts.len()).filter(|&harness| self.accounts[harness].slices == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many slices each gets, on one core.
    fn slices(rates: &[Option<f64>], seconds: u64) -> Vec<u32> {
        let mut left = Duration::from_secs(seconds);
        let mut shares = Shares::new(rates.len(), 1, left);
        while let Some(turn) = shares.next(left) {
            left = left.saturating_sub(Duration::from_secs(turn.seconds));
            shares.note_end(turn.harness, rates[turn.harness]);
        }
        shares.accounts.iter().map(|it| it.slices).collect()
    }

    #[test]
    fn time_goes_to_the_harness_that_finds_but_none_is_left_out() {
        let [idle, busy, broken] = slices(&[Some(0.0), Some(9.0), None], 120)[..] else { panic!() };
        assert!(idle >= 2 && busy >= 3 * idle && broken == 1, "{idle} {busy} {broken}");
        assert_eq!(slices(&[Some(1.0); 5], 2), [1; 5]);
    }

    #[test]
    fn those_that_reach_changes_go_first_with_every_core_and_get_most() {
        let mut left = Duration::from_secs(160);
        let (mut shares, mut order) = (Shares::new(4, 1, left), Vec::new());
        shares.prefer(&[3, 1]);
        while let Some(turn) = shares.next(left) {
            left = left.saturating_sub(Duration::from_secs(turn.seconds));
            shares.note_end(turn.harness, Some(0.0));
            order.push(turn.harness);
        }
        assert_eq!(order[..4], [3, 1, 3, 1]);
        assert_eq!(shares.accounts.iter().map(|it| it.slices).collect::<Vec<_>>(), [1, 7, 1, 7]);

        let mut shares = Shares::new(4, 3, left);
        shares.prefer(&[2]);
        assert_eq!(shares.next(left).map(|turn| (turn.harness, turn.cores)), Some((2, 3)));
    }

    #[test]
    fn spare_cores_are_shared_out() {
        let time = Duration::from_secs(60);
        let mut shares = Shares::new(3, 8, time);
        let cores: Vec<_> =
            std::iter::from_fn(|| shares.next(time)).map(|turn| turn.cores).collect();
        assert_eq!(cores, [3, 3, 2]);
    }
}
