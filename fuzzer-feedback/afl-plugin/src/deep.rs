//! Which of AFL++'s runs get the deep checks.
//!
//! AFL++ drops an entry that crashes while it is calibrated. So each entry is handed back to it
//! later as if it were a mutant, and a finding is then saved as a crash while the entry stays.

use memrezz_abi::channel::flags;
use memrezz_abi::deep::{Checks, Role};
use memrezz_fuzzer_feedback::scheduler::{Account, MILLISECOND, Scheduler, Terms};
use std::path::PathBuf;

pub const FLAGS: u32 = flags::deep(Checks::ALL, Role::Whole);

const ENTRIES: Terms = Terms::fixed(0.035, 100 * MILLISECOND);
const MUTANTS: Terms = Terms::fixed(0.005, 0);
/// AFL++ does not tell of every entry, so its queue is listed, at most this often.
const LISTING_INTERVAL: u64 = 500 * MILLISECOND;
const MOST_PER_TURN: u64 = 64;

pub struct DeepRuns {
    scheduler: Scheduler,
    entries: Account,
    mutants: Account,
    queue: Option<PathBuf>,
    /// The first to be checked comes last.
    waiting: Vec<PathBuf>,
    /// How many of them are still to be offered in this turn.
    due: u32,
    next_id: u32,
    next_listing: u64,
    /// The entry that AFL++ has just been given. It borrows the bytes.
    offered: Vec<u8>,
    is_offering: bool,
    /// The account of the run that is under way, and when that began.
    running: Option<(Account, u64)>,
    usual_cost: u64,
}

impl DeepRuns {
    pub fn new(queue: Option<PathBuf>) -> Self {
        let mut scheduler = Scheduler::default();
        Self {
            entries: scheduler.open(ENTRIES),
            mutants: scheduler.open(MUTANTS),
            scheduler,
            queue,
            waiting: Vec::new(),
            due: 0,
            next_id: 0,
            next_listing: 0,
            offered: Vec::new(),
            is_offering: false,
            running: None,
            usual_cost: 2 * MILLISECOND,
        }
    }

    /// Call before each run. Returns whether the last one had the deep checks.
    pub fn end_run(&mut self, now: u64) -> bool {
        self.scheduler.advance_to(now);
        let Some((account, started)) = self.running.take() else { return false };
        self.scheduler.charge(account, now - started);
        self.usual_cost = (7 * self.usual_cost + (now - started)) / 8;
        true
    }

    /// How many entries AFL++ is to ask for in this turn.
    pub fn entries_due(&mut self, now: u64) -> u32 {
        if self.waiting.is_empty() && now >= self.next_listing {
            self.next_listing = now + LISTING_INTERVAL;
            self.list_queue();
        }
        let affordable = self.scheduler.left(self.entries).div_ceil(self.usual_cost.max(1));
        self.due = affordable.min(MOST_PER_TURN).min(self.waiting.len() as u64) as u32;
        self.due
    }

    pub fn count_waiting(&mut self) -> usize {
        self.list_queue();
        self.waiting.len()
    }

    fn list_queue(&mut self) {
        let files = self.queue.iter().flat_map(|queue| queue.read_dir()).flatten().flatten();
        let with_id = |path: PathBuf| {
            let name = path.file_name()?.to_str()?.strip_prefix("id:")?;
            Some((name.split(',').next()?.parse::<u32>().ok()?, path))
        };
        let mut new: Vec<_> =
            files.filter_map(|it| with_id(it.path())).filter(|it| it.0 >= self.next_id).collect();
        new.sort();
        self.next_id = new.last().map_or(self.next_id, |(id, _)| id + 1);
        self.waiting.extend(new.into_iter().rev().map(|(_, path)| path));
    }

    pub fn has_entry_due(&self) -> bool {
        self.due > 0
    }

    /// Empty if the file has gone, which makes AFL++ pass it over.
    pub fn next_entry(&mut self) -> &[u8] {
        self.due -= 1;
        self.offered =
            self.waiting.pop().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        self.is_offering = !self.offered.is_empty();
        &self.offered
    }

    /// Whether the run that begins now is that of the entry which has just been offered.
    pub fn begins_entry(&mut self, now: u64) -> bool {
        self.running = std::mem::take(&mut self.is_offering).then_some((self.entries, now));
        self.running.is_some()
    }

    /// Whether the mutant that begins now is one of the sample.
    pub fn begins_sample(&mut self, now: u64) -> bool {
        self.running = self.scheduler.allows(self.mutants).then_some((self.mutants, now));
        self.running.is_some()
    }
}
