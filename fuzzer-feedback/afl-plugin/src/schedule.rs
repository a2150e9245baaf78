//! Decides which of the queue files that AFL++ picks get a turn, and which runs may log.

use crate::budget::Budget;
use crate::corpus::{Corpus, Entry};
use memrezz_fuzzer_feedback::scheduler::{Account, Scheduler, Terms};
use rustc_hash::FxHashMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::rc::Rc;
use xxhash_rust::xxh3::xxh3_64;

/// AFL++ may have disabled every entry that deserves a turn.
const MOST_PICKS_PER_FILE: usize = 500;
/// The part of memory entries' time for those without a record. AFL++ favours every marked input
/// alike, so a flood of offsets would drown the few that are closing in on the end of an object.
const WITHOUT_RECORD: Terms = Terms::fixed(1.0 / 3.0, 0);

#[derive(Clone)]
struct QueueFile {
    path: Rc<Path>,
    /// In the corpus.
    entry: Option<usize>,
    had_turn: bool,
    is_prepaid: bool,
}

/// The runs that AFL++ spends on one queue file. A file's first turn begins with trimming.
struct Turn {
    file: QueueFile,
    is_for_memory: bool,
    /// `None` before the first run, which never comes if AFL++ skips the file.
    began: Option<u64>,
    /// The file's input, while it may be being trimmed.
    untrimmed: Option<Vec<u8>>,
}

impl Turn {
    fn is_charged(&self) -> bool {
        self.began.is_some() && self.is_for_memory && !self.file.is_prepaid
    }
}

pub struct Schedule {
    budget: Budget,
    /// False for a strategy or a build that needs a log of every run.
    obeys_budget: bool,
    /// Its clock is `memory_time`: how long memory entries have run while some held a record.
    memory_turns: Scheduler,
    memory_time: u64,
    without_record: Account,
    files: FxHashMap<OsString, QueueFile>,
    /// `None` while AFL++ runs its seeds.
    turn: Option<Turn>,
    pub picks_without_run: usize,
}

impl Schedule {
    pub fn new(obeys_budget: bool) -> Self {
        let mut memory_turns = Scheduler::default();
        Self {
            budget: Budget::new(),
            obeys_budget,
            without_record: memory_turns.open(WITHOUT_RECORD),
            memory_turns,
            memory_time: 0,
            files: FxHashMap::default(),
            turn: None,
            picks_without_run: 0,
        }
    }

    pub fn is_seeding(&self) -> bool {
        self.turn.is_none()
    }

    /// The entry whose turn it is.
    pub fn parent(&self) -> Option<usize> {
        self.turn.as_ref()?.file.entry
    }

    pub fn affords_memory(&self) -> bool {
        !self.obeys_budget || self.is_seeding() || self.budget.allows()
    }

    pub fn skip_to(&mut self, now: u64) {
        self.budget.skip_to(now);
    }

    pub fn note_run(&mut self, ended: u64, was_logged: bool) {
        self.budget.note_run(ended, was_logged, self.turn.as_ref().is_some_and(Turn::is_charged));
    }

    /// AFL++ 4.04c names no file for an input from a peer.
    pub fn add_entry(&mut self, number: usize, entry: &Entry, path: Option<&Path>) {
        let has_memory_parent = self.turn.as_ref().is_some_and(|turn| turn.is_for_memory);
        self.budget.note_finds(&entry.finds, has_memory_parent);
        let is_owed = entry.is_for_memory() && self.obeys_budget && !self.is_seeding();
        let is_prepaid = is_owed && self.budget.prepay_turn();
        if let Some(path) = path {
            self.add_file(path, Some(number), is_prepaid);
        }
    }

    fn add_file(&mut self, path: &Path, entry: Option<usize>, is_prepaid: bool) {
        let file = QueueFile { path: path.into(), entry, had_turn: false, is_prepaid };
        self.files.insert(path.into(), file);
    }

    /// A prepaid turn is never refused: AFL++ 4.04c would go on waiting for it, at the cost of its
    /// other favourites.
    pub fn allows_turn(&mut self, path: &Path, corpus: &Corpus) -> bool {
        if !self.files.contains_key(path.as_os_str()) {
            let entry = fs::read(path).ok().and_then(|input| corpus.find(xxh3_64(&input)));
            self.add_file(path, entry, false);
        }
        let file = self.files[path.as_os_str()].clone();
        let entry = file.entry.map(|it| &corpus.entries[it]).filter(|it| it.is_for_memory());
        self.picks_without_run += 1;
        let is_allowed = file.is_prepaid
            || entry.is_none_or(|entry| self.deserves_turn(entry, corpus))
            || self.picks_without_run > MOST_PICKS_PER_FILE * self.files.len();
        self.turn =
            Some(Turn { file, is_for_memory: entry.is_some(), began: None, untrimmed: None });
        is_allowed
    }

    fn deserves_turn(&self, memory_entry: &Entry, corpus: &Corpus) -> bool {
        let is_due = memory_entry.holds_record
            || !corpus.has_holders()
            || self.memory_turns.allows(self.without_record);
        is_due && !memory_entry.is_replaced && self.affords_memory()
    }

    /// No hook says that AFL++ is trimming, but its attempts only ever leave bytes out.
    pub fn is_trimming_to(&mut self, input: &[u8], corpus: &mut Corpus) -> bool {
        let Some(turn) = &mut self.turn else { return false };
        if turn.began.is_none() {
            (turn.began, self.picks_without_run) = (Some(self.budget.now), 0);
            turn.untrimmed = if turn.file.had_turn { None } else { fs::read(&turn.file.path).ok() };
        }
        let is_trimming = turn.untrimmed.as_ref().is_some_and(|untrimmed| {
            let mut rest = untrimmed.iter();
            input.len() < untrimmed.len() && input.iter().all(|byte| rest.any(|own| own == byte))
        });
        if !is_trimming {
            self.end_trimming(corpus);
        }
        is_trimming
    }

    fn end_trimming(&mut self, corpus: &mut Corpus) {
        if let Some(Turn { file, untrimmed, .. }) = &mut self.turn
            && untrimmed.take().is_some()
            && let (Some(entry), Ok(input)) = (file.entry, fs::read(&file.path))
        {
            corpus.set_input(entry, xxh3_64(&input));
        }
    }

    pub fn end_turn(&mut self, corpus: &mut Corpus) {
        self.end_trimming(corpus);
        let Some(turn @ &Turn { began: Some(began), .. }) = self.turn.as_ref() else { return };
        let took = self.budget.now - began;
        self.budget.note_turn(took, turn.is_charged());
        if let Some(entry) = turn.file.entry.filter(|_| turn.is_for_memory && corpus.has_holders())
        {
            self.memory_time += took;
            self.memory_turns.advance_to(self.memory_time);
            let cost = if corpus.entries[entry].holds_record { 0 } else { took };
            self.memory_turns.charge(self.without_record, cost);
        }
        if let Some(file) = self.files.get_mut(turn.file.path.as_os_str()) {
            (file.had_turn, file.is_prepaid) = (true, false);
        }
    }
}
