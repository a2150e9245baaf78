//! What `fuzzer_stats` says of an instance, of MemRezz or of AFL++.

use crate::signals::{self, Yield};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

#[derive(Serialize)]
pub struct Status {
    pub name: String,
    pub is_running: bool,
    pub target: String,
    pub executor: String,
    pub strategy: String,
    pub stability: String,
    /// `None` with a single build.
    pub switching: Option<Switching>,
    pub companions: Option<Companions>,
    /// Those that have had any time.
    pub signals: BTreeMap<&'static str, Yield>,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip)]
    pub logged_runs: u64,
    /// When the file was written, which is more exact than its whole seconds.
    #[serde(skip)]
    pub written: SystemTime,
}

#[derive(Serialize)]
pub struct Switching {
    /// The one in use.
    pub build: String,
    pub sanitizer: String,
    pub switches: u64,
    pub sampling_share: String,
}

#[derive(Serialize)]
pub struct Companions {
    pub runs: u64,
    pub backlog: u64,
    pub share: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub seconds: u64,
    pub runs: u64,
    /// Over the last minute while it runs, and over its whole time once it has stopped.
    pub runs_per_second: u64,
    pub edges: u64,
    pub total_edges: u64,
    pub corpus: u64,
    pub edge_finds: u64,
    pub store_finds: u64,
    pub load_finds: u64,
    pub crashes: u64,
    pub hangs: u64,
    pub ooms: u64,
    /// In seconds since 1970, or 0 for never.
    pub last_find: u64,
}

impl Status {
    pub(crate) fn parse(stats: &str, name: String, is_running: bool, written: SystemTime) -> Self {
        let rows = stats.lines().filter_map(|line| line.split_once(':'));
        let values: HashMap<_, _> = rows.map(|(key, value)| (key.trim(), value.trim())).collect();
        let text = |key: &str| values.get(key).copied().unwrap_or_default().to_owned();
        let number = |key: &str| text(key).parse::<f64>().map_or(0, |number| number as u64);
        Self {
            name,
            is_running,
            target: text("afl_banner"),
            executor: text("executor"),
            strategy: text("strategy"),
            stability: text("stability"),
            switching: (number("samplings") > 0).then(|| Switching {
                build: text("build"),
                sanitizer: text("sanitizer"),
                switches: number("build_switches"),
                sampling_share: text("sampling_share"),
            }),
            companions: (number("companion_execs") > 0).then(|| Companions {
                runs: number("companion_execs"),
                backlog: number("companion_backlog"),
                share: text("companion_share"),
            }),
            signals: signals::ALL
                .into_iter()
                .map(|signal| (signal, Yield::from_rows(signal, number)))
                .filter(|(_, it)| *it != Yield::default())
                .collect(),
            figures: Figures {
                seconds: number("run_time"),
                runs: number("execs_done"),
                runs_per_second: number(if is_running {
                    "execs_ps_last_min"
                } else {
                    "execs_per_sec"
                }),
                edges: number("edges_found"),
                total_edges: number("total_edges"),
                corpus: number("corpus_count"),
                edge_finds: number("edge_finds"),
                store_finds: number("store_finds"),
                load_finds: number("load_finds"),
                crashes: number("saved_crashes"),
                hangs: number("saved_hangs"),
                ooms: number("saved_ooms"),
                last_find: number("last_find"),
            },
            logged_runs: number("logged_execs"),
            written,
        }
    }
}
