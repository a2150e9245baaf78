//! Gathers the campaign's statistics, for the display and for its folder.

use crate::events::Event;
use crate::meter::Meter;
use crate::state::State;
use anyhow::Result;
use memrezz_output::closest_sites::Tracker;
use memrezz_output::history;
use memrezz_output::stats::Stats;
use memrezz_target::site_table::SiteTable;
use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

const DISPLAY_INTERVAL: Duration = Duration::from_millis(250);
const DISPLAYS_PER_SAVE: u64 = 4;
const DISPLAYS_PER_PLOT: u64 = 20;
/// The recent speed is that of the last minute.
const SPEED_WINDOW: Duration = Duration::from_secs(60);
/// After this many runs with nothing new, the target probably never sees its input.
const SUSPICIOUS_RUNS: u64 = 100_000;
const DEAF: &str = "no input has changed anything yet; check that the target reads @@ or stdin";
const SCRIBBLED: &str =
    "warning: a run wrote over the memory that it shares with the fuzzer; such runs are left out";

pub struct Reporter {
    next: Instant,
    count: u64,
    next_sample: Instant,
    recent_runs: VecDeque<(Instant, u64)>,
    given_notes: HashSet<&'static str>,
    pub has_taken_turn: bool,
    pub closest_sites: Tracker,
}

impl Reporter {
    pub fn new(sites: SiteTable) -> Self {
        Self {
            next: Instant::now(),
            count: 0,
            next_sample: Instant::now(),
            recent_runs: VecDeque::new(),
            given_notes: HashSet::new(),
            has_taken_turn: false,
            closest_sites: Tracker::new(sites),
        }
    }

    pub fn report_if_due(&mut self, state: &State, meter: &Meter) -> Result<()> {
        let (now, count, totals) = (Instant::now(), self.count, &state.stats.totals);
        if now < self.next {
            return Ok(());
        }
        (self.next, self.count) = (now + DISPLAY_INTERVAL, count + 1);
        state.programs.ensure_unchanged()?;
        let seems_deaf = meter.runs > SUSPICIOUS_RUNS && totals.found + totals.crashes == 0;
        let is_scribbled = meter.executor.usage().was_scribbled_on;
        for (holds, note) in
            [(is_scribbled, SCRIBBLED), (seems_deaf && state.events.instance == 0, DEAF)]
        {
            if holds && self.given_notes.insert(note) {
                state.events.note(note);
            }
        }
        let [saves, plots] =
            [DISPLAYS_PER_SAVE, DISPLAYS_PER_PLOT].map(|it| count.is_multiple_of(it));
        self.report(state, meter, [saves, plots, now >= self.next_sample])
    }

    pub fn report_loaded(&mut self, state: &State, meter: &Meter) {
        state.events.send(Event::Loaded(Box::new(self.stats(state, meter))));
    }

    pub fn report_finally(&mut self, state: &State, meter: &Meter) -> Result<()> {
        self.report(state, meter, [true; 3])
    }

    fn report(
        &mut self,
        state: &State,
        meter: &Meter,
        [saves, plots, samples]: [bool; 3],
    ) -> Result<()> {
        let (stats, folder) = (self.stats(state, meter), &state.folder);
        if saves {
            folder.save(&stats)?;
        }
        if plots {
            folder.extend_plot(&stats)?;
            let name_of = |id: usize| {
                Some(&state.corpus.entries[id])
                    .filter(|it| !it.is_retired)
                    .map(|it| it.file.name().to_owned())
            };
            if let Some(sites) = self.closest_sites.closest_if_changed(name_of) {
                folder.save_closest_sites(sites)?;
            }
        }
        // Until a resume has run its queue, the edges would seem to have been lost.
        if samples && (self.has_taken_turn || !state.options.resumes()) {
            folder.extend_history(&stats)?;
            self.next_sample = Instant::now() + history::interval(stats.totals.milliseconds);
        }
        state.events.send(Event::Stats(Box::new(stats)));
        Ok(())
    }

    fn recent_speed(&mut self, runs: u64) -> f64 {
        let now = Instant::now();
        while self.recent_runs.pop_front_if(|(then, _)| now - *then > SPEED_WINDOW).is_some() {}
        self.recent_runs.push_back((now, runs));
        let (then, earlier_runs) = self.recent_runs[0];
        (runs - earlier_runs) as f64 / (now - then).as_secs_f64().max(f64::EPSILON)
    }

    fn stats(
        &mut self,
        State { corpus, features, dictionary, stats, .. }: &State,
        meter: &Meter,
    ) -> Stats {
        let (executor, usage, mut stats) = (&meter.executor, meter.executor.usage(), stats.clone());
        stats.totals.milliseconds += meter.clock.age().as_millis() as u64;
        stats.totals.runs += meter.runs;
        stats.totals.logged_runs += meter.logged_runs;
        stats.totals.heap_reruns += usage.heap_reruns;
        Stats {
            build: executor.target().program.display().to_string(),
            sanitizer: executor.sanitizer().name(),
            heap_gib: usage.heap_gib,
            executor: executor.kind().name(),
            strategy: features.strategy().to_string(),
            recent_runs_per_second: self.recent_speed(meter.runs),
            corpus: corpus.count(),
            favoured: corpus.edges.favoured,
            waiting: corpus.edges.waiting,
            waiting_favoured: corpus.edges.waiting_favoured,
            edges: features.edges(),
            total_edges: executor.hello().edges as usize,
            unstable_edges: features.unstable_edges(),
            filters: features.fullness(),
            records: features.records(),
            elements: features.elements(),
            coarsened_sites: features.coarsened_sites(),
            muted_sites: features.muted_sites(),
            timeout: meter.timeout_for(corpus.edges.usual_cost()),
            peak_resident_kib: usage.peak_resident_kib,
            escapes: usage.escapes,
            words: dictionary.len(),
            given_words: dictionary.given_len(),
            ..stats
        }
    }
}
