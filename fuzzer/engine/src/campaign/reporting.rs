//! Gathers the campaign's statistics, for the display and for its folder.

use super::Campaign;
use crate::approaches::{self, Tracker};
use crate::client::Client;
use crate::events::Event;
use crate::history::{self, Sample};
use crate::programs::TARGET;
use crate::site_table::SiteTable;
use crate::stats::{Stats, Totals, time_of_day};
use anyhow::Result;
use libafl::corpus::{Corpus, CorpusId};
use libafl::state::HasCorpus;
use memrezz_abi::feature::Feature;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const DISPLAY_INTERVAL: Duration = Duration::from_millis(250);
const DISPLAYS_PER_SAVE: u64 = 4;
const DISPLAYS_PER_PLOT: u64 = 20;
/// The recent speed is that of the last minute.
const SPEED_WINDOW: Duration = Duration::from_secs(60);
/// After this many runs with nothing new, the target probably never sees its input.
const SUSPICIOUS_RUNS: u64 = 100_000;

pub struct Reports {
    started: Instant,
    /// How long the campaign fuzzed for, once it has stopped.
    took: Option<Duration>,
    start_time: u64,
    core: Option<usize>,
    next: Instant,
    count: u64,
    recent_runs: VecDeque<(Instant, u64)>,
    current_entry: u32,
    slowest_entry: u64,
    turns_in_cycle: usize,
    finds_before_cycle: u64,
    has_warned: bool,
    has_told_of_scribbling: bool,
    has_taken_turn: bool,
    next_sample: Instant,
    approaches: Tracker,
}

impl Reports {
    pub fn new(core: Option<usize>, client: &Client) -> Self {
        let started = Instant::now();
        Self {
            started,
            took: None,
            start_time: time_of_day(),
            core,
            next: started,
            count: 0,
            recent_runs: VecDeque::new(),
            current_entry: 0,
            slowest_entry: 0,
            turns_in_cycle: 0,
            finds_before_cycle: 0,
            has_warned: false,
            has_told_of_scribbling: false,
            has_taken_turn: false,
            next_sample: started,
            approaches: Tracker::new(SiteTable::read(client)),
        }
    }

    /// The replays that follow a campaign are no part of its time, nor of its runs.
    pub fn stop_clock(&mut self) {
        self.took = Some(self.started.elapsed());
    }

    pub fn note_entry(&mut self, id: CorpusId, cost: u64, new_features: &[Feature]) {
        self.approaches.note(id.0, new_features);
        self.slowest_entry = self.slowest_entry.max(cost);
    }

    fn recent_speed(&mut self, runs: u64) -> f64 {
        let now = Instant::now();
        while self.recent_runs.pop_front_if(|(then, _)| now - *then > SPEED_WINDOW).is_some() {}
        self.recent_runs.push_back((now, runs));
        let (then, earlier_runs) = self.recent_runs[0];
        (runs - earlier_runs) as f64 / (now - then).as_secs_f64().max(f64::EPSILON)
    }
}

impl Campaign<'_> {
    /// Since the campaign began, over every resume.
    pub(super) fn milliseconds(&self) -> u64 {
        self.totals.milliseconds
            + self.reports.took.unwrap_or_else(|| self.reports.started.elapsed()).as_millis() as u64
    }

    /// AFL++ goes round its queue. Here a cycle is as many turns as there are entries for edges.
    pub(super) fn count_turn(&mut self, id: CorpusId) {
        let (reports, totals) = (&mut self.reports, &mut self.totals);
        reports.current_entry = self.entries[id.0].number;
        reports.has_taken_turn = true;
        reports.turns_in_cycle += 1;
        if reports.turns_in_cycle >= self.schedule.edges.len() {
            let was_barren = totals.found == reports.finds_before_cycle;
            totals.cycles += 1;
            totals.barren_cycles = if was_barren { totals.barren_cycles + 1 } else { 0 };
            (reports.turns_in_cycle, reports.finds_before_cycle) = (0, totals.found);
        }
    }

    pub(super) fn report_if_due(&mut self) -> Result<()> {
        let now = Instant::now();
        if now < self.reports.next {
            return Ok(());
        }
        self.programs.stamps.check()?;
        if self.executor.client.was_scribbled_on && !self.reports.has_told_of_scribbling {
            self.reports.has_told_of_scribbling = true;
            self.events.note(
                "warning: a run wrote over the memory that it shares with the fuzzer; such runs are \
                 left out",
            );
        }
        let count = self.reports.count;
        (self.reports.next, self.reports.count) = (now + DISPLAY_INTERVAL, count + 1);
        let seems_deaf =
            self.executor.runs > SUSPICIOUS_RUNS && self.totals.found + self.totals.crashes == 0;
        if seems_deaf && !std::mem::replace(&mut self.reports.has_warned, true) {
            self.events.note_once(
                "no input has changed anything yet; check that the target reads @@ or stdin",
            );
        }
        self.report(
            count.is_multiple_of(DISPLAYS_PER_SAVE),
            count.is_multiple_of(DISPLAYS_PER_PLOT),
            now >= self.reports.next_sample,
        )
    }

    pub(super) fn report_finally(&mut self) -> Result<()> {
        self.report(true, true, true)
    }

    fn report(&mut self, saves: bool, plots: bool, samples: bool) -> Result<()> {
        let stats = self.stats();
        if saves {
            self.folder.save(&stats, &self.peers.cursors)?;
        }
        if plots {
            self.folder.plot(&stats)?;
            self.save_approaches()?;
        }
        // Until a resume has run its queue, the edges would seem to have been lost.
        let is_catching_up = self.options.resumes() && !self.reports.has_taken_turn;
        if samples && !is_catching_up {
            history::append(self.folder.root(), &Sample::of(&stats))?;
            self.reports.next_sample =
                Instant::now() + history::interval(stats.totals.milliseconds);
        }
        self.events.send(Event::Stats(Box::new(stats)));
        Ok(())
    }

    fn save_approaches(&mut self) -> Result<()> {
        let name_of = |entry: usize| self.entries[entry].name.clone();
        let Some(closest) = self.reports.approaches.closest_if_changed(name_of) else {
            return Ok(());
        };
        let path = self.folder.root().join(approaches::FILE_NAME);
        self.folder.write(&path, &serde_json::to_vec_pretty(&closest)?)
    }

    fn stats(&mut self) -> Stats {
        let recent_runs_per_second = self.reports.recent_speed(self.executor.runs);
        let (feature_set, client, edges) =
            (self.feature_set(), &self.executor.client, &self.schedule.edges);
        Stats {
            totals: Totals {
                milliseconds: self.milliseconds(),
                runs: self.totals.runs + self.executor.runs,
                logged_runs: self.totals.logged_runs + self.executor.logged_runs,
                heap_reruns: self.totals.heap_reruns
                    + client.heap_reruns()
                    + self.builds.heap_reruns(),
                ..self.totals.clone()
            },
            start_time: self.reports.start_time,
            target: self.programs.builds()[TARGET].program.display().to_string(),
            build: client.target().program.display().to_string(),
            sanitizer: client.sanitizer().name(),
            heap_gib: client.heap_gib(),
            companion_backlog: self.companions.as_ref().map(|own| own.backlog.waiting_entries()),
            executor: client.executor().name(),
            strategy: feature_set.strategy().to_string(),
            core: self.reports.core,
            recent_runs_per_second,
            corpus: self.state.corpus().count(),
            champions: edges.champions,
            waiting: edges.waiting,
            waiting_champions: edges.waiting_champions,
            current_entry: self.reports.current_entry,
            edges: feature_set.edges(),
            total_edges: client.hello().edges as usize,
            unstable_edges: feature_set.unstable_edges(),
            filters: feature_set.fullness(),
            records: feature_set.records(),
            coarsened_sites: feature_set.coarsened_sites(),
            muted_sites: feature_set.muted_sites(),
            memory_share: if self.logging.flags == 0 {
                0.0
            } else {
                self.schedule.memory_share(self.now())
            },
            logging_slowdown: self.logging.slowdown(),
            saved_crashes: self.failures.saved_crashes,
            saved_hangs: self.failures.saved_hangs,
            saved_ooms: self.failures.saved_ooms,
            timeout: self.timeout_for(0),
            slowest_entry: Duration::from_nanos(self.reports.slowest_entry),
            peak_resident_kib: client.peak_resident_kib(),
            escapes: client.escapes(),
            skipped_repeats: self.tried.repeats,
            words: self.dictionary.len(),
        }
    }
}
