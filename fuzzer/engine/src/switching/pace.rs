//! When to sample the builds. Times count from the start of the campaign.

use crate::cost::{Allowance, MILLISECOND};
use std::ops::Range;
use std::time::Duration;

const ALLOWANCE: Allowance = Allowance::new(0.01, 10 * MILLISECOND);
/// The time between samplings doubles from the first to the last, while the choice stands.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);
const LAST_INTERVAL: Duration = Duration::from_secs(60);
/// A corpus that has grown by this part of itself may behave in new ways.
const GROWTH_DIVISOR: usize = 4;

pub struct Pace {
    interval: Duration,
    /// When the last sampling ended, and how many entries there were.
    last: Option<(Duration, usize)>,
    next_input: Duration,
    allowance: Allowance,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            interval: FIRST_INTERVAL,
            last: None,
            next_input: Duration::ZERO,
            allowance: ALLOWANCE,
        }
    }

    pub fn is_due(&self, now: Duration, entries: usize) -> bool {
        let Some((then, earlier_entries)) = self.last else { return true };
        let has_grown = entries > earlier_entries + earlier_entries / GROWTH_DIVISOR;
        now >= then + if has_grown { FIRST_INTERVAL } else { self.interval }
            && self.allowance.allows(now.as_nanos() as u64)
    }

    /// Holds `count` times in each interval.
    pub fn takes_input(&mut self, now: Duration, count: usize) -> bool {
        let is_due = now >= self.next_input;
        if is_due {
            self.next_input = now + self.interval / count as u32;
        }
        is_due
    }

    pub fn note_sampling(&mut self, time: Range<Duration>, entries: usize, has_switched: bool) {
        self.allowance.spend((time.end - time.start).as_nanos() as u64);
        let is_unsettled = has_switched || self.last.is_none();
        self.interval =
            if is_unsettled { FIRST_INTERVAL } else { LAST_INTERVAL.min(2 * self.interval) };
        (self.last, self.next_input) = (Some((time.end, entries)), time.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many samplings, each of `cost` milliseconds, an hour has.
    fn samplings(cost: u64, switches: bool, entries_at: fn(u64) -> usize) -> u64 {
        let (mut pace, mut count) = (Pace::new(), 0);
        for tick in (0..3_600_000).step_by(50) {
            let now = Duration::from_millis(tick);
            if pace.is_due(now, entries_at(tick)) {
                pace.note_sampling(
                    now..now + Duration::from_millis(cost),
                    entries_at(tick),
                    switches,
                );
                count += 1;
            }
        }
        count
    }

    #[test]
    fn it_backs_off_until_the_choice_changes_or_the_corpus_grows() {
        let settled = samplings(1, false, |_| 100);
        assert!((60..70).contains(&settled), "{settled}");
        assert!(samplings(1, true, |_| 100) > 100 * settled);
        assert!(samplings(1, false, |tick| tick as usize / 100) > settled + 10);
    }

    #[test]
    fn sampling_takes_a_hundredth_of_the_time_at_most() {
        assert!(samplings(100, true, |tick| tick as usize) * 100 <= 36_200);
    }
}
