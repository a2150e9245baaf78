//! Reads a campaign's output folder, which may be in use.

use crate::bug::{Bug, file_name};
use anyhow::{Context, Result, ensure};
use memrezz_fleet::{Extent, mirror_if_store};
use memrezz_output::status::{Figures, Status};
use memrezz_output::{Instance, Output};
use memrezz_target::terminal::counted;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Campaign {
    pub instances: Vec<Status>,
    pub folders: Vec<Instance>,
    /// The open ones.
    pub bugs: Vec<Bug>,
    /// Bugs and hangs.
    pub fixed: Vec<Bug>,
    /// With the runs over the memory limit, grouped by their stacks.
    pub hangs: Vec<Bug>,
    /// The crashes that have had no verdict.
    pub untriaged: Vec<PathBuf>,
    is_batch: bool,
    /// Whether it has been read from a store.
    pub is_fleet: bool,
}

impl Campaign {
    /// From an output folder, or from a store.
    pub fn read(address: &Path) -> Result<Self> {
        let Some(mirror) = mirror_if_store(address, Extent::Everything)? else {
            return Self::read_folder(address);
        };
        ensure!(
            !Output::new(&mirror.folder).instances().is_empty(),
            "{} holds no campaign; name what memrezz-fuzz got after --sync",
            address.display()
        );
        let mut fleet = Self { is_fleet: true, ..Self::read_folder(&mirror.folder)? };
        for (status, folder) in fleet.instances.iter_mut().zip(&fleet.folders) {
            *status = folder.status_if(mirror.running.contains(&status.name))?;
        }
        Ok(fleet)
    }

    /// The output of `memrezz triage` reads as a campaign without instances.
    fn read_folder(path: &Path) -> Result<Self> {
        let (shown, output) = (path.display(), Output::new(path));
        let hangs = Bug::read_all(output.hangs().all())?;
        fs::read_dir(path).with_context(|| format!("cannot read {shown}; check the path"))?;
        let folders = output.instances();
        ensure!(
            !folders.is_empty() || output.bugs().exist() || !hangs.is_empty(),
            "{shown} holds no campaign; name the folder that memrezz-fuzz got after -o"
        );
        let all = Bug::read_all(output.bugs().all())?.into_iter().chain(hangs);
        let (open, fixed): (Vec<_>, _) = all.partition(|bug| bug.own.is_open());
        let (bugs, hangs) = open.into_iter().partition(|bug| bug.own.report.is_crash());
        Ok(Self {
            instances: folders.iter().map(Instance::status).collect::<Result<_>>()?,
            folders,
            bugs,
            fixed,
            hangs,
            untriaged: output.untriaged_crashes(),
            is_batch: output.is_batch(),
            is_fleet: false,
        })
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

    /// The instances that share their inputs: all of them, or in a batch those of each harness.
    pub fn groups(&self) -> Vec<Vec<&Status>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for instance in &self.instances {
            groups
                .entry(self.is_batch.then(|| file_name(&instance.target)))
                .or_default()
                .push(instance);
        }
        groups.into_values().collect()
    }

    pub fn target(&self) -> Option<String> {
        match self.groups().len() {
            count @ 2.. => Some(format!("{count} harnesses")),
            _ => self.instances.first().map(|first| first.target.clone()),
        }
    }

    /// Among instances that share their inputs, edges and corpus are the largest one's, not a sum.
    pub fn total(&self) -> Figures {
        let sum = |of: fn(&Figures) -> u64| self.instances.iter().map(|i| of(&i.figures)).sum();
        let most = |of: fn(&Figures) -> u64| {
            self.instances.iter().map(|instance| of(&instance.figures)).max().unwrap_or(0)
        };
        let of_groups = |of: fn(&Figures) -> u64| {
            self.groups()
                .iter()
                .filter_map(|group| group.iter().map(|it| of(&it.figures)).max())
                .sum()
        };
        let at_work = self.instances.iter().filter(|i| i.is_running || self.running() == 0);
        Figures {
            seconds: most(|of| of.seconds),
            runs: sum(|of| of.runs),
            runs_per_second: at_work.map(|instance| instance.figures.runs_per_second).sum(),
            edges: of_groups(|of| of.edges),
            total_edges: of_groups(|of| of.total_edges),
            corpus: of_groups(|of| of.corpus),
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
