//! Shows progress: a panel that is redrawn on a terminal, and plain lines elsewhere.

use crate::events::{Audience, Event};
use crate::options::Options;
use memrezz_output::bugs::Bug;
use memrezz_output::stats::Stats;
use memrezz_target::Target;
use memrezz_target::terminal::{clock, counted, printable};
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Display<'a> {
    options: &'a Options,
    title: String,
    is_terminal: bool,
    instances: BTreeMap<usize, Box<Stats>>,
    bugs: usize,
    has_shown_report: bool,
    /// How many lines of the panel are on the screen.
    panel_height: usize,
    shown_at: Instant,
}

impl Audience for Display<'_> {
    fn show(&mut self, instance: usize, event: Event) {
        match event {
            Event::Note(text) if self.options.jobs > 1 => {
                self.print(&format!("{}: {text}\n", self.options.instance_name(instance)));
            }
            Event::Note(text) => self.print(&(text + "\n")),
            // Start-up has run the stored bugs, and may have closed some.
            Event::Loaded(_) => self.bugs = self.options.output().bugs().count_open(),
            Event::Entry { .. } => {}
            Event::Bug { bug, is_final, .. } => self.show_bug(&bug, is_final),
            Event::Stats(stats) => {
                self.instances.insert(instance, stats);
                let interval = if self.is_terminal { REDRAW_INTERVAL } else { LINE_INTERVAL };
                if self.shown_at.elapsed() >= interval {
                    self.shown_at = Instant::now();
                    self.print(&if self.is_terminal { String::new() } else { self.line() });
                }
            }
        }
    }
}

impl<'a> Display<'a> {
    pub fn new(options: &'a Options, target: &Target) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            options,
            title: target.program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_terminal: std::io::stdout().is_terminal() && !is_dumb,
            instances: BTreeMap::new(),
            bugs: options.output().bugs().count_open(),
            has_shown_report: false,
            panel_height: 0,
            shown_at: Instant::now(),
        }
    }

    pub fn finish(mut self) {
        self.bugs = self.options.output().bugs().count_open();
        let summary = format!("finished: {}", self.line());
        self.instances.clear();
        self.print(&summary);
    }

    fn show_bug(&mut self, bug: &Bug, is_final: bool) {
        self.bugs = self.options.output().bugs().count_open();
        let shows_report = is_final && !self.has_shown_report;
        if shows_report {
            self.has_shown_report = true;
            self.print(&format!("\n{}\n", bug.report.text));
        }
        if bug.is_new || bug.new_caller.is_some() || shows_report {
            let remark = if self.options.knows(&bug.report) { " (known)" } else { "" };
            self.print(&(bug.announcement(remark) + "\n"));
        }
    }

    /// Prints `text` above the panel. A closed stdout is no reason to end a campaign.
    fn print(&mut self, text: &str) {
        let mut screen = printable(text);
        if self.is_terminal {
            let panel = printable(&self.panel());
            let rise = "\x1b[A".repeat(self.panel_height);
            // The panel is drawn without wrapping, or its height would be unknown.
            screen = format!("\r{rise}\x1b[J{screen}\x1b[?7l{panel}\x1b[?7h");
            self.panel_height = panel.lines().count();
        }
        let mut stdout = std::io::stdout().lock();
        let _ = stdout.write_all(screen.as_bytes()).and_then(|()| stdout.flush());
    }

    fn sum(&self, of: fn(&Stats) -> u64) -> u64 {
        self.instances.values().map(|stats| of(stats)).sum()
    }

    fn most(&self, of: fn(&Stats) -> u64) -> u64 {
        self.instances.values().map(|stats| of(stats)).max().unwrap_or(0)
    }

    fn line(&self) -> String {
        let ooms = match self.sum(|stats| stats.saved_ooms) {
            0 => String::new(),
            ooms => format!("{ooms} over the memory limit, "),
        };
        format!(
            "{} s, {} runs ({}/s), {} edges, {} (finds: {} edge, {} store, {} load), {}, {}, {ooms}{}\n",
            self.most(Stats::seconds),
            self.sum(|stats| stats.totals.runs),
            self.sum(|stats| stats.runs_per_second() as u64),
            self.most(|stats| stats.edges as u64),
            counted(self.most(|stats| stats.corpus as u64) as usize, "input"),
            self.sum(|stats| stats.totals.edge_finds),
            self.sum(|stats| stats.totals.store_finds),
            self.sum(|stats| stats.totals.load_finds),
            counted(self.sum(|stats| stats.saved_crashes) as usize, "crash"),
            counted(self.sum(|stats| stats.saved_hangs) as usize, "hang"),
            counted(self.bugs, "bug"),
        )
    }

    /// The runs and failures are those of all instances, and the rest is the first one's.
    fn panel(&self) -> String {
        let Some(first) = self.instances.values().next() else { return String::new() };
        let (seconds, totals) = (self.most(Stats::seconds), &first.totals);
        let runs = self.sum(|stats| stats.totals.runs);
        let logged = 100 * self.sum(|stats| stats.totals.logged_runs) / runs.max(1);
        let [loads, stores] = first.filters.map(|filter| filter.percent());
        let mut rows = vec![
            format!(
                "MemRezz   {}, {} executor, strategy {}",
                self.title, first.executor, first.strategy
            ),
            format!(
                "time      {}, last find {} s ago",
                clock(seconds),
                first.seconds_without_finds()
            ),
            format!(
                "runs      {runs} at {}/s, {logged}% logged, instances: {}",
                self.sum(|stats| stats.recent_runs_per_second as u64),
                self.instances.len()
            ),
            format!(
                "edges     {} of {}, {:.1}% stable",
                first.edges,
                first.total_edges,
                first.stability()
            ),
            format!(
                "corpus    {}; finds: {} edge, {} store, {} load",
                counted(first.corpus, "input"),
                totals.edge_finds,
                totals.store_finds,
                totals.load_finds
            ),
            format!(
                "filters   loads {loads:.0}% full, stores {stores:.0}% full; {} records",
                first.records
            ),
            format!(
                "failures  {}, {}, {}, {} over the memory limit",
                counted(self.bugs, "bug"),
                counted(self.sum(|stats| stats.saved_crashes) as usize, "crash"),
                counted(self.sum(|stats| stats.saved_hangs) as usize, "hang"),
                self.sum(|stats| stats.saved_ooms)
            ),
        ];
        if !self.options.builds.is_empty() {
            rows.push(format!(
                "build     {}, after {} switches; sampling takes {:.1}% of the time",
                first.sanitizer,
                totals.switches,
                first.share(totals.sampling_nanoseconds)
            ));
        }
        if let Some(waiting) = first.companion_backlog {
            rows.push(format!(
                "companion {} inputs in {:.1}% of the time; {waiting} of the corpus wait",
                self.sum(|stats| stats.totals.companion_runs),
                first.share(totals.companion_nanoseconds)
            ));
        }
        rows.join("\n") + "\n"
    }
}
