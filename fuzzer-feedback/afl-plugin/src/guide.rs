//! Follows what AFL++ is doing, and gives the target an order for each run.

use crate::ledger::{Entry, Ledger};
use crate::marks::Marks;
use crate::news::News;
use crate::ration::Ration;
use crate::rota::Rota;
use crate::settings::Settings;
use crate::state::StateFile;
use crate::trial::{Purpose, Trial};
use crate::turn::Turn;
use crate::{link, say};
use anyhow::Result;
use memrezz_abi::channel::{Channel, MAX_EDGES, flags};
use memrezz_abi::feature::Feature;
use memrezz_abi::module::Feedback;
use memrezz_abi::plugin::{Condition, Link, MAX_REQUIRED, Order, Report, RequiredEdge};
use memrezz_abi::signal::Signals;
use rustc_hash::FxHashMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Trimming a marked input further saves no time, and takes away the bytes that further progress
/// needs: AFL++ 4.04c hardly ever appends to an input.
const SHORTEST_TRIMMED: usize = 32;
/// AFL++ may have disabled every entry that deserves a turn.
const MOST_PICKS_PER_FILE: usize = 500;

struct QueueFile {
    path: Rc<Path>,
    entry: Option<usize>,
    had_turn: bool,
    is_paid: bool,
}

pub struct Guide {
    order: &'static mut Order,
    report: &'static mut Report,
    channel: &'static mut Channel,
    /// The flags of a logged run, or 0 if the strategy needs no log.
    log_flags: u32,
    needs_mark: Condition,
    is_rationed: bool,
    ledger: Ledger,
    marks: Marks,
    /// The mark in the order, if there is one.
    ordered_mark: Option<u32>,
    ration: Ration,
    rota: Rota,
    started: Instant,
    trial: Option<Trial>,
    /// `None` while AFL++ runs its seeds.
    turn: Option<Turn>,
    files: FxHashMap<OsString, QueueFile>,
    picks_without_run: usize,
    last_news: (Signals, bool),
    last_features: Vec<Feature>,
    state: Option<StateFile>,
}

impl Guide {
    pub fn start(settings: Settings, link: &'static mut Link) -> Result<Self> {
        let Settings { strategy, slots, folder, resumes } = settings;
        let feedback = link::vet_target(link, &strategy)?;
        let Link { order, report, channel, seen, target_identity, .. } = link;
        let log_flags = match strategy.log_flags() {
            0 => 0,
            logs => logs | flags::INSPECT,
        };
        let edge_suffices = strategy.edge_suffices();
        order.hides_edges = (!edge_suffices).into();
        let needs_mark = Condition::from_fn(|news| {
            strategy.accepts(news) && !(edge_suffices && news == Signals::EDGE)
        });
        let settings = format!("{:?} {slots}", Condition::from_fn(|news| strategy.accepts(news)));
        let identity = xxh3_64_with_seed(settings.as_bytes(), *target_identity);
        say(format_args!("strategy {strategy}, with {slots} slots of the map"));

        let (mut ledger, mut marks) =
            (Ledger::new(seen, strategy.clone()), Marks { slots, used: 0 });
        let state = folder.map(|folder| StateFile::new(&folder, identity));
        if resumes && let Some(state) = &state {
            marks.used = state.resume(&mut ledger);
        }
        let mut guide = Self {
            order,
            report,
            channel,
            log_flags,
            needs_mark,
            is_rationed: edge_suffices && feedback == Feedback::Tuned,
            ledger,
            marks,
            ordered_mark: None,
            ration: Ration::new(),
            rota: Rota::default(),
            started: Instant::now(),
            trial: None,
            turn: None,
            files: FxHashMap::default(),
            picks_without_run: 0,
            last_news: (Signals::NONE, false),
            last_features: Vec::new(),
            state,
        };
        guide.fall_back_if_out_of_marks();
        guide.save();
        Ok(guide)
    }

    pub fn before_run(&mut self, input: &[u8]) {
        self.collect();
        self.ration.note_run(self.started.elapsed().as_secs_f64(), self.order.flags != 0);
        let input_hash = xxh3_64(input);
        if self.trial.as_ref().is_some_and(|trial| trial.input_hash == input_hash) {
            return self.order_repeat();
        }
        self.end_trial();
        let known = if self.turn.is_none() { self.ledger.find(input_hash) } else { None };
        let purpose = if let Some(entry) = known {
            self.give_order(0, Condition::ALWAYS, self.ledger.entries[entry].mark);
            Purpose::Known
        } else if self.is_trimming_to(input) {
            self.order_trimming(input.len());
            Purpose::Trimming
        } else {
            let flags = self.affordable_log_flags();
            self.give_order(flags, self.needs_mark, Some(self.marks.used));
            Purpose::Mutant
        };
        self.trial = Some(Trial { input_hash, purpose, ..Trial::default() });
    }

    /// AFL++ 4.04c does not say so of an input from a peer; its calibration tells.
    pub fn last_input_was_kept(&mut self, path: &Path) {
        if let Some(trial) = &mut self.trial {
            (trial.is_kept, trial.path) = (true, Some(path.to_owned()));
        }
    }

    /// While edges still come, a first turn is paid for and never refused: AFL++ 4.04c would go on
    /// waiting for it, at the cost of its other favourites.
    pub fn allows_turn(&mut self, path: &Path) -> bool {
        self.end_turn();
        if self.picks_without_run == 0
            && self.ledger.is_unsaved
            && self.state.as_ref().is_some_and(StateFile::is_due)
        {
            self.save();
        }
        if !self.files.contains_key(path.as_os_str()) {
            let entry = fs::read(path).ok().and_then(|input| self.ledger.find(xxh3_64(&input)));
            self.add_file(path, entry, false);
        }
        let QueueFile { ref path, entry, had_turn, is_paid } = self.files[path.as_os_str()];
        let (path, is_first) = (path.clone(), !had_turn);
        self.turn = Some(Turn { path, entry, is_first, is_paid, began: None, untrimmed: None });
        self.picks_without_run += 1;
        is_paid
            || entry.is_none_or(|entry| self.deserves_turn(&self.ledger.entries[entry]))
            || self.picks_without_run > MOST_PICKS_PER_FILE * self.files.len()
    }

    pub fn finish(&mut self) {
        self.end_turn();
        self.save();
        let for_memory = self.ledger.entries.iter().filter(|entry| entry.is_for_memory());
        say(format_args!("{} inputs were kept for loads and stores alone", for_memory.count()));
    }

    pub fn news(&mut self) -> News {
        self.collect();
        News {
            signals: self.last_news.0.bits().into(),
            was_logged: self.last_news.1.into(),
            features: self.last_features.as_ptr(),
            feature_count: self.last_features.len(),
        }
    }

    fn add_file(&mut self, path: &Path, entry: Option<usize>, is_paid: bool) {
        let file = QueueFile { path: path.into(), entry, had_turn: false, is_paid };
        self.files.insert(path.into(), file);
    }

    fn deserves_turn(&self, entry: &Entry) -> bool {
        let is_next =
            entry.holds_record || self.rota.allows_the_rest() || !self.ledger.has_holders();
        !entry.is_for_memory() || is_next && !entry.is_replaced && self.is_affordable()
    }

    fn is_affordable(&self) -> bool {
        !self.is_rationed || self.turn.is_none() || self.ration.allows()
    }

    fn affordable_log_flags(&self) -> u32 {
        if self.is_affordable() && self.marks.are_left() { self.log_flags } else { 0 }
    }

    fn give_order(&mut self, flags: u32, condition: Condition, number: Option<u32>) {
        let mark = number.and_then(|number| self.marks.mark(number));
        self.ordered_mark = mark.and(number);
        self.order.flags = flags;
        self.order.condition = if mark.is_some() { condition } else { Condition::NEVER };
        self.order.mark = mark.unwrap_or_default();
        self.order.required_edges.clear();
        self.order.required_features.clear();
    }

    /// A repeat has the mark of the first run, so marks cost no stability.
    fn order_repeat(&mut self) {
        let affordable = self.affordable_log_flags();
        let Some(trial) = &mut self.trial else { return };
        trial.repeat();
        // Otherwise a mutant of this input would be kept for the features that it inherits.
        let flags = if trial.is_kept && !trial.was_logged { affordable } else { 0 };
        let mark = trial.mark;
        self.give_order(flags, Condition::ALWAYS, mark);
    }

    /// AFL++ accepts a shorter input if its map is the same, mark and all.
    fn order_trimming(&mut self, len: usize) {
        let Some(number) =
            self.turn.as_ref().and_then(|turn| turn.entry).filter(|_| len >= SHORTEST_TRIMMED)
        else {
            return self.give_order(0, Condition::NEVER, None);
        };
        self.give_order(0, Condition::ALWAYS, self.ledger.entries[number].mark);
        let entry = &self.ledger.entries[number];
        let needs_hits = entry.finds.for_edges && self.order.hides_edges != 0;
        let hits = if needs_hits { &entry.finds.hits[..] } else { &[] };
        if entry.mark.is_none() {
            return;
        }
        if hits.len().max(entry.finds.features.len()) > MAX_REQUIRED {
            // AFL++ guards the edges that it sees. Any other entry had better stay whole.
            if needs_hits || !entry.finds.for_edges {
                self.order.condition = Condition::NEVER;
            }
            return;
        }
        self.order.flags = self.log_flags | flags::LIST_KNOWN;
        for hit in hits {
            self.order.required_edges.push(RequiredEdge { edge: hit.edge, bucket: hit.bucket() });
        }
        entry.finds.features.iter().for_each(|&it| self.order.required_features.push(it));
    }

    fn is_trimming_to(&mut self, input: &[u8]) -> bool {
        let Some(turn) = &mut self.turn else { return false };
        if turn.began.is_none() {
            (turn.began, self.picks_without_run) = (Some(self.ration.now()), 0);
            turn.untrimmed = if turn.is_first { fs::read(&turn.path).ok() } else { None };
        }
        let is_trimming = turn.is_trimming_to(input);
        if !is_trimming {
            self.end_trimming();
        }
        is_trimming
    }

    fn end_trimming(&mut self) {
        if let Some(turn) = &mut self.turn
            && turn.untrimmed.take().is_some()
            && let (Some(entry), Ok(input)) = (turn.entry, fs::read(&turn.path))
        {
            self.ledger.set_input(entry, xxh3_64(&input));
        }
    }

    /// Takes the report of the last run, if that has finished and has not been taken.
    fn collect(&mut self) {
        let report = std::mem::take(self.report);
        let Some(trial) = self.trial.as_mut().filter(|_| report.is_finished != 0) else { return };
        let news = Signals::from_bits(report.novelty);
        let is_logged = self.order.flags != 0 && trial.purpose == Purpose::Mutant;
        let features = if is_logged { self.channel.features.as_slice() } else { &[] };
        // Calibration would hide from other mutators what the input was kept for.
        if trial.repeats == 0 {
            self.last_news = (news, is_logged);
            features.clone_into(&mut self.last_features);
        }
        if is_logged {
            trial.was_logged = true;
            features.clone_into(&mut trial.run.features);
        }
        if news != Signals::NONE && trial.run.hits.is_empty() {
            let edges = MAX_EDGES.min(self.channel.hello.edges as usize);
            trial.run.drain_counters(&mut self.channel.counters[..edges]);
        }
        if report.is_marked != 0 && trial.repeats == 0 {
            trial.mark = self.ordered_mark;
            if trial.purpose == Purpose::Mutant {
                self.marks.used += 1;
            }
        }
    }

    fn end_trial(&mut self) {
        let Some(trial) = self.trial.take() else { return };
        if trial.is_kept {
            let number = self.ledger.admit(trial.input_hash, trial.mark, &trial.run);
            let entry = &self.ledger.entries[number];
            if !entry.finds.hits.is_empty() {
                self.ration.note_edge();
            }
            let is_paid = entry.is_for_memory()
                && self.is_rationed
                && self.turn.is_some()
                && !self.ration.has_stalled();
            if is_paid {
                self.ration.pay_for_turn();
            }
            if let Some(path) = &trial.path {
                self.add_file(path, Some(number), is_paid);
            }
        }
        if trial.mark.is_some() && trial.purpose == Purpose::Mutant {
            self.fall_back_if_out_of_marks();
        }
    }

    fn end_turn(&mut self) {
        self.collect();
        self.end_trial();
        self.end_trimming();
        let Some(turn) = &mut self.turn else { return };
        let Some(began) = turn.began.take() else { return };
        let took = self.ration.now() - began;
        let entry = turn.entry.map(|entry| &self.ledger.entries[entry]);
        let for_memory = entry.filter(|entry| entry.is_for_memory());
        self.ration.note_turn(took, for_memory.is_some() && !turn.is_paid);
        if let Some(entry) = for_memory {
            self.rota.note_turn(took, entry.holds_record);
        }
        if let Some(file) = self.files.get_mut(turn.path.as_os_str()) {
            (file.had_turn, file.is_paid) = (true, false);
        }
    }

    fn fall_back_if_out_of_marks(&mut self) {
        if !self.marks.are_left() {
            self.order.hides_edges = 0;
            say(format_args!(
                "all {} slots are used up, so only edges guide the campaign from here; \
                 MEMREZZ_AFL_SLOTS gives a new campaign more",
                self.marks.slots
            ));
        }
    }

    fn save(&mut self) {
        if let Some(state) = &mut self.state {
            state.keep(&mut self.ledger, self.marks.used);
        }
    }
}
