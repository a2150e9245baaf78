//! Follows the inputs that AFL++ runs, and gives the target an order for each run.

use crate::candidate::{Candidate, Purpose};
use crate::corpus::Corpus;
use crate::deep::{self, DeepRuns};
use crate::marks::Marks;
use crate::novelty::Novelty;
use crate::say;
use crate::schedule::Schedule;
use crate::searches::Searches;
use crate::settings::Settings;
use crate::state::StateFile;
use anyhow::Result;
use memrezz_abi::channel::flags;
use memrezz_abi::feature::Feature;
use memrezz_abi::module::Feedback;
use memrezz_abi::plugin::{Condition, MAX_REQUIRED, RequiredEdge};
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::Connection;
use memrezz_fuzzer_feedback::search::{self, Observation, Outcome};
use std::path::Path;
use std::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Trimming a marked input further saves no time, and takes away the bytes that further progress
/// needs: AFL++ 4.04c hardly ever appends to an input.
const SHORTEST_TRIMMED: usize = 32;

pub struct Plugin {
    target: Connection,
    needs_mark: Condition,
    corpus: Corpus,
    schedule: Schedule,
    marks: Marks,
    /// The mark in the order, if there is one.
    ordered_mark: Option<u32>,
    started: Instant,
    candidate: Option<Candidate>,
    /// For other mutators: a first run's new signals, whether it was logged, and its new features.
    last_run: (Signals, bool, Vec<Feature>),
    state: Option<StateFile>,
    deep: DeepRuns,
    searches: Searches,
    /// Whether the last run was a search's, which that pays for.
    was_offer: bool,
    /// The candidate's.
    input: Vec<u8>,
    /// Whether edges alone could carry the campaign. If not, a search's runs are logged like all others.
    edge_suffices: bool,
}

impl Plugin {
    pub fn start(
        settings: Settings,
        target: Connection,
        seen: &'static mut SeenFeatures,
    ) -> Result<Self> {
        let Settings { strategy, slots, folder, resumes, seed } = settings;
        let feedback = target.vet_target()?;
        let edge_suffices = strategy.edge_suffices();
        target.order.hides_edges = (!edge_suffices).into();
        let needs_mark = Condition::from_fn(|novelty| {
            strategy.accepts(novelty) && !(edge_suffices && novelty == Signals::EDGE)
        });
        let settings = format!("{:?} {slots}", Condition::from_fn(|it| strategy.accepts(it)));
        let identity = xxh3_64_with_seed(settings.as_bytes(), *target.identity);
        say(format_args!("strategy {strategy}, with {slots} slots of the map"));

        let searches = Searches::new(search::all(&strategy, feedback == Feedback::Tuned, seed));
        let mut corpus = Corpus::new(seen, strategy);
        let deep = DeepRuns::new(folder.as_ref().map(|folder| folder.join("queue")));
        let state = folder.map(|folder| StateFile::new(&folder, identity));
        let used = state.as_ref().filter(|_| resumes).map_or(0, |state| state.resume(&mut corpus));
        let mut plugin = Self {
            target,
            needs_mark,
            corpus,
            schedule: Schedule::new(edge_suffices && feedback == Feedback::Tuned),
            marks: Marks { slots, used },
            ordered_mark: None,
            started: Instant::now(),
            candidate: None,
            last_run: Default::default(),
            state,
            deep,
            searches,
            was_offer: false,
            input: Vec::new(),
            edge_suffices,
        };
        plugin.fall_back_if_out_of_marks();
        plugin.save();
        Ok(plugin)
    }

    pub fn before_run(&mut self, input: &[u8]) {
        self.collect();
        let (now, input_hash) = (self.now(), xxh3_64(input));
        if self.deep.end_run(now) | std::mem::take(&mut self.was_offer) {
            self.schedule.skip_to(now);
        }
        self.schedule.note_run(now, self.target.order.flags & flags::LOGS != 0);
        if self.deep.begins_entry(now) {
            self.end_candidate();
            return self.give_order(deep::FLAGS, Condition::NEVER, None);
        }
        if self.candidate.as_ref().is_some_and(|last| last.input_hash == input_hash) {
            return self.order_repeat();
        }
        self.end_candidate();
        input.clone_into(&mut self.input);
        let offer = self.searches.begin_run(now).map(|offer| (offer.flags, offer.is_hidden));
        let known = if self.schedule.is_seeding() { self.corpus.find(input_hash) } else { None };
        let purpose = if let Some((flags, is_hidden)) = offer {
            self.order_offer(flags, is_hidden);
            Purpose::Offer(now)
        } else if let Some(entry) = known {
            self.searches.see_entry(input, None, &self.corpus.entries[entry].finds);
            self.give_order(0, Condition::ALWAYS, self.corpus.entries[entry].mark);
            Purpose::Known
        } else if self.schedule.is_trimming_to(input, &mut self.corpus) {
            self.order_trimming(input.len());
            Purpose::Trimming
        } else {
            match self.affordable_log_flags() {
                0 => self.give_order(self.element_flags(), Condition::NEVER, None),
                flags => self.give_order(flags, self.needs_mark, Some(self.marks.used)),
            }
            if !self.schedule.is_seeding() && self.deep.begins_sample(now) {
                self.target.order.flags |= deep::FLAGS;
            }
            Purpose::Mutant
        };
        self.candidate = Some(Candidate { input_hash, purpose, ..Candidate::default() });
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// How many inputs of the plugin's own AFL++ is to ask for in this turn.
    pub fn inputs_due(&mut self) -> u32 {
        self.deep.entries_due(self.now()) + self.searches.offers_due(self.now())
    }

    pub fn next_input(&mut self, max_len: usize) -> Result<&[u8]> {
        self.collect();
        self.end_candidate();
        let now = self.now();
        if self.deep.has_entry_due() {
            Ok(self.deep.next_entry())
        } else {
            self.searches.next_offer(max_len, now)
        }
    }

    /// AFL++ 4.04c does not say so of an input from a peer; its calibration tells.
    pub fn last_input_was_kept(&mut self, path: &Path) {
        if let Some(candidate) = &mut self.candidate {
            (candidate.is_kept, candidate.path) = (true, Some(path.to_owned()));
        }
    }

    pub fn allows_turn(&mut self, path: &Path) -> bool {
        self.end_turn();
        let has_changed = self.schedule.picks_without_run == 0 && self.corpus.is_unsaved;
        if has_changed && self.state.as_ref().is_some_and(StateFile::is_due) {
            self.save();
        }
        self.schedule.allows_turn(path, &self.corpus)
    }

    pub fn finish(&mut self) {
        self.end_turn();
        self.save();
        let for_memory = self.corpus.entries.iter().filter(|entry| entry.is_for_memory());
        say(format_args!("{} inputs were kept for loads and stores alone", for_memory.count()));
        if let waiting @ 1.. = self.deep.count_waiting() {
            say(format_args!(
                "{waiting} inputs have had no deep checks; give the queue to `memrezz replay`"
            ));
        }
    }

    pub fn novelty(&mut self) -> Novelty {
        self.collect();
        let (signals, was_logged, ref features) = self.last_run;
        Novelty {
            signals: signals.bits().into(),
            was_logged: was_logged.into(),
            features: features.as_ptr(),
            feature_count: features.len(),
        }
    }

    fn affordable_log_flags(&self) -> u32 {
        let may_log = self.schedule.affords_memory() && self.marks.are_left();
        if may_log { self.target.log_flags } else { 0 }
    }

    /// For a run that is not logged. What it finds in tables needs no place in AFL++'s queue.
    fn element_flags(&self) -> u32 {
        let is_wanted =
            self.target.log_flags & flags::ELEMENTS != 0 && self.target.channel.hello.elements > 0;
        if is_wanted { flags::ELEMENTS | flags::INSPECT } else { 0 }
    }

    fn order_offer(&mut self, flags: u32, is_hidden: bool) {
        if flags == 0 && !is_hidden && !self.edge_suffices {
            self.give_order(self.affordable_log_flags(), self.needs_mark, Some(self.marks.used));
        } else {
            self.give_order(flags | flags::INSPECT | self.element_flags(), Condition::NEVER, None);
        }
        (self.target.order.hides_run, self.was_offer) = (is_hidden.into(), true);
    }

    fn give_order(&mut self, flags: u32, condition: Condition, number: Option<u32>) {
        let (order, mark) = (&mut *self.target.order, number.and_then(|it| self.marks.mark(it)));
        self.ordered_mark = mark.and(number);
        (order.flags, order.hides_run) = (flags, 0);
        order.condition = if mark.is_some() { condition } else { Condition::NEVER };
        order.mark = mark.unwrap_or_default();
        order.required_edges.clear();
        order.required_features.clear();
    }

    /// A repeat has the mark of the first run, so marks cost no stability.
    fn order_repeat(&mut self) {
        let affordable = self.affordable_log_flags();
        let Some(candidate) = &mut self.candidate else { return };
        candidate.repeat();
        // Otherwise a mutant of this input would be kept for the features that it inherits.
        let flags = if candidate.is_kept && !candidate.was_logged { affordable } else { 0 };
        let mark = candidate.mark;
        self.give_order(flags, Condition::ALWAYS, mark);
    }

    /// AFL++ accepts a shorter input if its map is the same, mark and all.
    fn order_trimming(&mut self, len: usize) {
        let parent = self.schedule.parent().filter(|_| len >= SHORTEST_TRIMMED);
        let mark = parent.and_then(|parent| self.corpus.entries[parent].mark);
        self.give_order(0, Condition::ALWAYS, mark);
        let Some(parent) = mark.and(parent) else { return };
        let (order, finds) = (&mut *self.target.order, &self.corpus.entries[parent].finds);
        let needs_hits = finds.for_edges && order.hides_edges != 0;
        let hits = if needs_hits { &finds.hits[..] } else { &[] };
        if hits.len().max(finds.features.len()) <= MAX_REQUIRED {
            order.flags = self.target.log_flags | flags::LIST_KNOWN;
            for hit in hits {
                order.required_edges.push(RequiredEdge { edge: hit.edge, bucket: hit.bucket() });
            }
            order.required_features.extend(&finds.features);
        } else if needs_hits || !finds.for_edges {
            // AFL++ guards the edges that it sees. Any other entry had better stay whole.
            order.condition = Condition::NEVER;
        }
    }

    /// Takes the report of the last run, if that has finished and has not been taken.
    fn collect(&mut self) {
        let (Some(report), Some(candidate)) = (self.target.take_report(), &mut self.candidate)
        else {
            return;
        };
        let (is_mutant, flags) = (candidate.is_new(), self.target.order.flags);
        let is_logged = flags & flags::LOG_ACCESSES != 0 && is_mutant;
        let has_features = is_logged || flags & flags::ELEMENTS != 0 && is_mutant;
        let features = if has_features { self.target.channel.features.as_slice() } else { &[] };
        // Calibration would hide from other mutators what the input was kept for.
        if candidate.repeats == 0 {
            self.last_run = (Signals::from_bits(report.novelty), is_logged, features.to_vec());
        }
        candidate.was_logged |= is_logged;
        if has_features {
            features.clone_into(&mut candidate.run.features);
        }
        if candidate.run.hits.is_empty() {
            self.target.read_hits(report, &mut candidate.run);
        }
        if let (Purpose::Offer(began), 0) = (candidate.purpose, candidate.repeats) {
            let distances = self.target.channel.distances.as_slice().to_vec();
            let comparisons = self.target.channel.comparisons.as_slice().to_vec();
            let cost = self.started.elapsed().as_nanos() as u64 - began;
            let observation =
                Observation { run: candidate.run.clone(), distances, comparisons, cost };
            self.searches.finish_run(
                Outcome::Finished(observation),
                self.corpus.has_first_edge(&candidate.run),
            );
        }
        if report.is_marked != 0 && candidate.repeats == 0 {
            candidate.mark = self.ordered_mark;
            self.marks.used += u32::from(is_mutant);
        }
    }

    fn end_candidate(&mut self) {
        let Some(last) = self.candidate.take() else { return };
        if last.is_kept {
            let number = self.corpus.admit(last.input_hash, last.mark, &last.run);
            self.schedule.add_entry(number, &self.corpus.entries[number], last.path.as_deref());
            self.searches.see_entry(
                &self.input,
                last.path.clone(),
                &self.corpus.entries[number].finds,
            );
        } else if self.edge_suffices && !last.run.features.is_empty() {
            self.searches.see_entry(&self.input, None, &self.corpus.admit_elements(&last.run));
        }
        if last.mark.is_some() && last.is_new() {
            self.fall_back_if_out_of_marks();
        }
    }

    fn end_turn(&mut self) {
        self.collect();
        self.end_candidate();
        self.schedule.end_turn(&mut self.corpus);
    }

    fn fall_back_if_out_of_marks(&mut self) {
        if !self.marks.are_left() {
            self.target.order.hides_edges = 0;
            say(format_args!(
                "all {} slots are used up, so only edges guide the campaign from here; \
                 MEMREZZ_AFL_SLOTS gives a new campaign more",
                self.marks.slots
            ));
        }
    }

    fn save(&mut self) {
        if let Some(state) = &mut self.state {
            state.keep(&mut self.corpus, self.marks.used);
        }
    }
}
