//! Reads a campaign's output folder, which may be in use.

use crate::bug::Bug;
use crate::text::counted;
use anyhow::{Context, Result, ensure};
use memrezz_fuzzer::triaged::untriaged_crashes;
use memrezz_triage::Bugs;
use serde::Serialize;
use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

const STATS_FILE: &str = "fuzzer_stats";

pub struct Campaign {
    pub instances: Vec<Instance>,
    pub bugs: Vec<Bug>,
    /// With the runs over the memory limit, grouped by their stacks.
    pub hangs: Vec<Bug>,
    /// The crashes that have had no verdict.
    pub untriaged: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Instance {
    pub name: String,
    pub is_running: bool,
    pub target: String,
    pub executor: String,
    pub strategy: String,
    pub stability: String,
    /// `None` with a single build.
    pub switching: Option<Switching>,
    pub companions: Option<Companions>,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip)]
    pub folder: PathBuf,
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

impl Campaign {
    /// The output of `memrezz triage` reads as a campaign without instances.
    pub fn read(output: &Path) -> Result<Self> {
        let (shown, bugs) = (output.display(), output.join(Bugs::FOLDER_NAME));
        let hangs = Bug::read_all(Bugs::hangs_within(output).all())?;
        fs::read_dir(output).with_context(|| format!("cannot read {shown}; check the path"))?;
        let instances = instance_folders(output).into_iter().map(Instance::read);
        let instances = instances.collect::<Result<Vec<_>>>()?;
        ensure!(
            !instances.is_empty() || bugs.is_dir() || !hangs.is_empty(),
            "{shown} holds no campaign; name the folder that memrezz-fuzz got after -o"
        );
        let untriaged = untriaged_crashes(output, instances.iter().map(|it| it.folder.as_path()));
        Ok(Self { instances, bugs: Bug::read_all(Bugs::within(output).all())?, hangs, untriaged })
    }

    /// What to say of the crashes that have had no verdict, if there are any.
    pub fn untriaged_note(&self) -> Option<String> {
        let count = counted(self.untriaged.len(), "crash");
        (!self.untriaged.is_empty()).then(|| {
            format!("{count} not yet triaged; run `memrezz triage -i OUT -o OUT -- TARGET`")
        })
    }

    pub fn running(&self) -> usize {
        self.instances.iter().filter(|instance| instance.is_running).count()
    }

    /// Instances share their inputs, so edges and corpus are the largest one's, not a sum.
    pub fn total(&self) -> Figures {
        let sum = |of: fn(&Figures) -> u64| self.instances.iter().map(|i| of(&i.figures)).sum();
        let most = |of: fn(&Figures) -> u64| {
            self.instances.iter().map(|instance| of(&instance.figures)).max().unwrap_or(0)
        };
        let at_work = self.instances.iter().filter(|i| i.is_running || self.running() == 0);
        Figures {
            seconds: most(|of| of.seconds),
            runs: sum(|of| of.runs),
            runs_per_second: at_work.map(|instance| instance.figures.runs_per_second).sum(),
            edges: most(|of| of.edges),
            total_edges: most(|of| of.total_edges),
            corpus: most(|of| of.corpus),
            edge_finds: sum(|of| of.edge_finds),
            store_finds: sum(|of| of.store_finds),
            load_finds: sum(|of| of.load_finds),
            crashes: sum(|of| of.crashes),
            hangs: sum(|of| of.hangs),
            ooms: sum(|of| of.ooms),
            last_find: most(|of| of.last_find),
        }
    }
}

/// In order of name. There are none if `output` is not a campaign's folder.
fn instance_folders(output: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(output).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<_> = entries.filter(|folder| folder.join(STATS_FILE).is_file()).collect();
    folders.sort_by_key(|folder| (folder.as_os_str().len(), folder.clone()));
    folders
}

impl Instance {
    fn read(folder: PathBuf) -> Result<Self> {
        let path = folder.join(STATS_FILE);
        let stats = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let stats = String::from_utf8_lossy(&stats);
        let rows = stats.lines().filter_map(|line| line.split_once(':'));
        let values: HashMap<_, _> = rows.map(|(key, value)| (key.trim(), value.trim())).collect();
        let text = |key| values.get(key).copied().unwrap_or_default().to_owned();
        let number = |key| text(key).parse::<f64>().map_or(0, |number| number as u64);
        // Unlike a process id, the lock that an instance holds on its folder ends with it.
        let is_running = File::open(&folder)
            .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)));
        Ok(Self {
            name: folder.file_name().unwrap_or_default().display().to_string(),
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
            folder,
        })
    }
}
