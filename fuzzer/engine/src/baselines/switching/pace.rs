//! When to sample the builds. Times count from the start of the campaign.

use std::time::Duration;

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
}

impl Pace {
    pub fn new() -> Self {
        Self { interval: FIRST_INTERVAL, last: None, next_input: Duration::ZERO }
    }

    pub fn is_due(&self, now: Duration, entries: usize) -> bool {
        let Some((then, earlier_entries)) = self.last else { return true };
        let has_grown = entries > earlier_entries + earlier_entries / GROWTH_DIVISOR;
        now >= then + if has_grown { FIRST_INTERVAL } else { self.interval }
    }

    /// Holds `count` times in each interval.
    pub fn takes_input(&mut self, now: Duration, count: usize) -> bool {
        let is_due = now >= self.next_input;
        if is_due {
            self.next_input = now + self.interval / count as u32;
        }
        is_due
    }

    pub fn note_sampling(&mut self, ended: Duration, entries: usize, has_switched: bool) {
        let is_unsettled = has_switched || self.last.is_none();
        self.interval =
            if is_unsettled { FIRST_INTERVAL } else { LAST_INTERVAL.min(2 * self.interval) };
        (self.last, self.next_input) = (Some((ended, entries)), ended);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many samplings an hour has.
    fn samplings(switches: bool, entries_at: fn(u64) -> usize) -> u64 {
        let (mut pace, mut count) = (Pace::new(), 0);
        for tick in (0..3_600_000).step_by(50) {
            let now = Duration::from_millis(tick);
            if pace.is_due(now, entries_at(tick)) {
                pace.note_sampling(now, entries_at(tick), switches);
                count += 1;
            }
        }
        count
    }

    #[test]
    fn it_backs_off_until_the_choice_changes_or_the_corpus_grows() {
        let settled = samplings(false, |_| 100);
        assert!((60..70).contains(&settled), "{settled}");
        assert!(samplings(true, |_| 100) > 100 * settled);
        assert!(samplings(false, |tick| tick as usize / 100) > settled + 10);
    }
}
