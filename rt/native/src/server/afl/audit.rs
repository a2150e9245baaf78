//! Checks now and then that a snapshot run ends as a forked one does, since AFL++ will not.

use crate::edge_map;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Audits come at doubling intervals, up to this many runs.
const LONGEST_INTERVAL: u64 = 1 << 15;
/// One departure may be chance, in a target that reads the time of day.
const MOST_DEPARTURES: u32 = 2;

pub enum Verdict {
    Finish,
    ForkAgain,
    GiveUpSnapshots,
}

#[derive(Clone, Copy)]
enum Stage {
    Off,
    /// With a digest of the snapshot run.
    FirstFork(u64),
    /// With a digest of the first forked run, which differed. A second shows whether by chance.
    SecondFork(u64),
}

pub struct Audit {
    is_wanted: bool,
    runs: u64,
    departures: u32,
    stage: Stage,
}

impl Audit {
    pub fn new(is_wanted: bool) -> Self {
        Self { is_wanted, runs: 0, departures: 0, stage: Stage::Off }
    }

    pub fn abandon(&mut self) {
        self.stage = Stage::Off;
    }

    /// After a run in a restored worker. Returns whether to make it again in a forked one.
    pub fn begins(&mut self, exit_code: u8) -> bool {
        self.runs += 1;
        let is_due = self.is_wanted
            && (self.runs.is_power_of_two() || self.runs.is_multiple_of(LONGEST_INTERVAL));
        if is_due {
            self.stage = Stage::FirstFork(digest(exit_code));
        }
        is_due
    }

    pub fn after_forked_run(&mut self, exit_code: u8) -> Verdict {
        match core::mem::replace(&mut self.stage, Stage::Off) {
            Stage::FirstFork(restored) if restored != digest(exit_code) => {
                self.stage = Stage::SecondFork(digest(exit_code));
                return Verdict::ForkAgain;
            }
            Stage::SecondFork(forked) if forked == digest(exit_code) => {
                (self.departures, self.runs) = (self.departures + 1, 0);
                if self.departures >= MOST_DEPARTURES {
                    return Verdict::GiveUpSnapshots;
                }
            }
            _ => {}
        }
        Verdict::Finish
    }
}

fn digest(exit_code: u8) -> u64 {
    xxh3_64_with_seed(edge_map::counters(), exit_code.into())
}
