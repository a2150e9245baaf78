//! An instance's statistics, and their AFL++ forms: `fuzzer_stats` and `plot_data`.

use crate::signals::Yield;
use memrezz_fuzzer_feedback::Fullness;
use memrezz_target::wall_clock::time_of_day;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

pub const PLOT_HEADER: &str = "# relative_time, cycles_done, cur_item, corpus_count, \
    pending_total, pending_favs, map_size, saved_crashes, saved_hangs, max_depth, execs_per_sec, \
    total_execs, edges_found, total_crashes, servers_count\n";

/// What a resumed campaign counts on from. Times of day are in seconds since 1970, or 0 for never.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub milliseconds: u64,
    pub runs: u64,
    pub logged_runs: u64,
    pub cycles: u64,
    pub barren_cycles: u64,
    pub found: u64,
    pub imported: u64,
    /// An input counts for each signal that was new in it.
    pub edge_finds: u64,
    pub store_finds: u64,
    pub load_finds: u64,
    pub replaced: u64,
    pub variable_entries: u64,
    pub trimmed_bytes: u64,
    pub max_depth: u32,
    pub crashes: u64,
    pub timeouts: u64,
    pub ooms: u64,
    pub runs_at_last_crash: u64,
    pub last_find: u64,
    pub last_crash: u64,
    pub last_hang: u64,
    pub switches: u64,
    pub samplings: u64,
    pub sampling_nanoseconds: u64,
    pub heap_reruns: u64,
    /// Inputs that went through the companions, and how many were offered for their pattern.
    pub companion_runs: u64,
    pub patterns: u64,
    pub companion_nanoseconds: u64,
    pub checked_entries: CheckedEntries,
    /// Inputs that have had the deep checks.
    pub deep_runs: u64,
    pub deep_nanoseconds: u64,
    pub deep_entries: CheckedEntries,
    /// By the names in [`crate::signals::ALL`].
    pub signals: BTreeMap<String, Yield>,
}

/// How far along the queue the companions or the deep checks have come, for a resume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckedEntries {
    /// Changes when a program or a check is added, removed or rebuilt.
    #[serde(rename = "companions")]
    identity: u64,
    below: u32,
}

impl CheckedEntries {
    /// Every entry with a lower number has been through the checks with this `identity`.
    pub fn below(&self, identity: u64) -> u32 {
        if identity == self.identity { self.below } else { 0 }
    }

    pub fn advance(&mut self, identity: u64, below: u32) {
        *self = Self { identity, below: below.max(self.below(identity)) };
    }
}

#[derive(Clone, Default)]
pub struct Stats {
    pub totals: Totals,
    /// See [`crate::SavedState::peers`].
    pub sync_cursors: BTreeMap<String, u32>,
    pub start_time: u64,
    pub target: String,
    /// The build in use.
    pub build: String,
    pub sanitizer: &'static str,
    pub heap_gib: Option<u32>,
    /// The entries that wait for the companions, if there are any companions.
    pub companion_backlog: Option<usize>,
    pub deep_backlog: usize,
    pub executor: &'static str,
    pub strategy: String,
    pub core: Option<usize>,
    pub recent_runs_per_second: f64,
    pub corpus: usize,
    pub favoured: usize,
    pub waiting: usize,
    pub waiting_favoured: usize,
    pub current_entry: u32,
    pub edges: usize,
    pub total_edges: usize,
    pub unstable_edges: usize,
    /// For loads, then for stores.
    pub filters: [Fullness; 2],
    pub records: usize,
    pub elements: usize,
    pub coarsened_sites: usize,
    pub muted_sites: usize,
    pub memory_share: f64,
    pub logging_slowdown: f64,
    pub saved_crashes: u64,
    pub saved_hangs: u64,
    pub saved_ooms: u64,
    pub timeout: Duration,
    pub slowest_entry: Duration,
    pub peak_resident_kib: u32,
    pub escapes: u64,
    pub skipped_repeats: u64,
    /// Those that have been recognised.
    pub checksums: usize,
    pub words: usize,
    /// Those of them that the user has given.
    pub given_words: usize,
}

impl Stats {
    pub fn seconds(&self) -> u64 {
        self.totals.milliseconds / 1000
    }

    pub fn runs_per_second(&self) -> f64 {
        1000.0 * self.totals.runs as f64 / self.totals.milliseconds.max(1) as f64
    }

    pub fn seconds_without_finds(&self) -> u64 {
        time_of_day().saturating_sub(self.totals.last_find.max(self.start_time))
    }

    pub fn stability(&self) -> f64 {
        100.0 - percent(self.unstable_edges, self.edges)
    }

    /// In percent of the campaign's time.
    pub fn share(&self, nanoseconds: u64) -> f64 {
        nanoseconds as f64 / 1e4 / self.totals.milliseconds.max(1) as f64
    }

    pub fn to_fuzzer_stats(&self) -> String {
        let totals = &self.totals;
        let [loads, stores] = self.filters;
        let command_line: Vec<_> =
            std::env::args_os().map(|arg| arg.display().to_string()).collect();
        let rows: &[(&str, &dyn Display)] = &[
            ("start_time", &self.start_time),
            ("last_update", &time_of_day()),
            ("run_time", &self.seconds()),
            ("fuzzer_pid", &std::process::id()),
            ("cycles_done", &totals.cycles),
            ("cycles_wo_finds", &totals.barren_cycles),
            ("time_wo_finds", &self.seconds_without_finds()),
            ("execs_done", &totals.runs),
            ("execs_per_sec", &format!("{:.2}", self.runs_per_second())),
            ("execs_ps_last_min", &format!("{:.2}", self.recent_runs_per_second)),
            ("corpus_count", &self.corpus),
            ("corpus_favored", &self.favoured),
            ("corpus_found", &totals.found),
            ("corpus_imported", &totals.imported),
            ("corpus_variable", &totals.variable_entries),
            ("max_depth", &totals.max_depth),
            ("cur_item", &self.current_entry),
            ("pending_favs", &self.waiting_favoured),
            ("pending_total", &self.waiting),
            ("stability", &format!("{:.2}%", self.stability())),
            ("bitmap_cvg", &format!("{:.2}%", percent(self.edges, self.total_edges))),
            ("saved_crashes", &self.saved_crashes),
            ("saved_hangs", &self.saved_hangs),
            ("total_tmout", &totals.timeouts),
            ("last_find", &totals.last_find),
            ("last_crash", &totals.last_crash),
            ("last_hang", &totals.last_hang),
            ("execs_since_crash", &totals.runs.saturating_sub(totals.runs_at_last_crash)),
            ("exec_timeout", &self.timeout.as_millis()),
            ("slowest_exec_ms", &self.slowest_entry.as_millis()),
            ("peak_rss_mb", &self.peak_resident_kib.div_ceil(1024)),
            ("cpu_affinity", &self.core.map_or(-1, |core| core as i64)),
            ("edges_found", &self.edges),
            ("total_edges", &self.total_edges),
            ("var_byte_count", &self.unstable_edges),
            ("auto_dict_entries", &self.words),
            ("afl_banner", &self.target),
            ("afl_version", &concat!("memrezz-", env!("CARGO_PKG_VERSION"))),
            ("target_mode", &self.executor),
            ("executor", &self.executor),
            ("strategy", &self.strategy),
            ("logged_execs", &totals.logged_runs),
            ("logging_slowdown", &format!("{:.2}", self.logging_slowdown)),
            ("memory_share", &format!("{:.2}%", 100.0 * self.memory_share)),
            ("edge_finds", &totals.edge_finds),
            ("store_finds", &totals.store_finds),
            ("load_finds", &totals.load_finds),
            ("load_features", &loads.keys),
            ("load_filter_full", &format!("{:.2}%", loads.percent())),
            ("store_features", &stores.keys),
            ("store_filter_full", &format!("{:.2}%", stores.percent())),
            ("records", &self.records),
            ("table_elements", &self.elements),
            ("corpus_replaced", &totals.replaced),
            ("coarsened_sites", &self.coarsened_sites),
            ("muted_sites", &self.muted_sites),
            ("trimmed_bytes", &totals.trimmed_bytes),
            ("skipped_repeats", &self.skipped_repeats),
            ("checksums", &self.checksums),
            ("snapshot_escapes", &self.escapes),
            ("total_crashes", &totals.crashes),
            ("saved_ooms", &self.saved_ooms),
            ("total_ooms", &totals.ooms),
            ("build", &self.build),
            ("sanitizer", &self.sanitizer),
            ("build_switches", &totals.switches),
            ("samplings", &totals.samplings),
            ("sampling_share", &format!("{:.2}%", self.share(totals.sampling_nanoseconds))),
            ("heap_gib", &self.heap_gib.unwrap_or(0)),
            ("heap_reruns", &totals.heap_reruns),
            ("companion_execs", &totals.companion_runs),
            ("companion_patterns", &totals.patterns),
            ("companion_backlog", &self.companion_backlog.unwrap_or(0)),
            ("companion_share", &format!("{:.2}%", self.share(totals.companion_nanoseconds))),
            ("deep_execs", &totals.deep_runs),
            ("deep_backlog", &self.deep_backlog),
            ("deep_share", &format!("{:.2}%", self.share(totals.deep_nanoseconds))),
        ];
        let of_signals = totals.signals.iter().flat_map(|(signal, it)| it.rows(signal));
        let rows = rows.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        rows.chain(of_signals.map(|(key, value)| (key, value.to_string())))
            .chain([("command_line".into(), command_line.join(" "))])
            .map(|(key, value)| format!("{key:<17} : {}\n", inert(&value)))
            .collect()
    }

    pub fn to_plot_line(&self) -> String {
        format!(
            "{}, {}, {}, {}, {}, {}, {:.2}%, {}, {}, {}, {:.2}, {}, {}, {}, 0\n",
            self.seconds(),
            self.totals.cycles,
            self.current_entry,
            self.corpus,
            self.waiting,
            self.waiting_favoured,
            percent(self.edges, self.total_edges),
            self.saved_crashes,
            self.saved_hangs,
            self.totals.max_depth,
            self.recent_runs_per_second,
            self.totals.runs,
            self.edges,
            self.totals.crashes,
        )
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// `afl-whatsup` puts each value in double quotes and hands it to a shell.
fn inert(value: &str) -> String {
    value.replace(|c: char| c.is_control() || "\"$`\\".contains(c), "_")
}
