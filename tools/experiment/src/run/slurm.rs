//! An experiment's trials as a Slurm job array, with one trial in each task. The tasks and the
//! command that submits them meet only in the store.

use super::cores;
use super::progress::{self, Progress};
use super::runner::{Runner, Trial};
use crate::cache::Cache;
use crate::plan::Plan;
use crate::store::Store;
use crate::{cache, digest, files};
use anyhow::{Context, Result, ensure};
use memrezz_target::tool::output_of;
use serde::{Deserialize, Serialize};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, thread};

/// Stands for the machine in fingerprints, since any node may get a trial.
pub const PLACE: &str = "a Slurm cluster";

const JOB_FILE: &str = "job.json";
const POLL: Duration = Duration::from_secs(2);
const DEFAULT_ARRAY_SIZE: usize = 1001;
/// For start-up, and for the measurements after a campaign.
const SPARE_MINUTES: u64 = 30;

#[derive(Deserialize, Serialize)]
struct Job {
    working_folder: PathBuf,
    experiment: PathBuf,
    store: PathBuf,
    tasks: Vec<Task>,
}

#[derive(Deserialize, Serialize)]
struct Task {
    program: String,
    contestant: String,
    fingerprint: String,
    trial: u32,
}

pub struct Cluster<'a> {
    pub plan: &'a Plan,
    pub store: &'a Store,
    pub sbatch_options: &'a [String],
    pub most_at_once: Option<NonZero<usize>>,
}

impl Cluster<'_> {
    /// Fails before anything is built if there is no cluster.
    pub fn check(&self) -> Result<()> {
        which::which("squeue")
            .context("there is no `squeue`; use --slurm on a host that can submit to Slurm")?;
        self.is_busy().map(drop)
    }

    /// Returns how many of the trials failed.
    pub fn run(&self, pending: &[Trial]) -> Result<usize> {
        let folder = self.store.root().join("_slurm");
        let lock = cache::lock(&folder)?;
        if self.is_busy()? {
            eprintln!("the job {} is under way already", self.job_name());
        } else if !pending.is_empty() {
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
            self.submit(pending, &folder.join(now.to_string()))?;
        }
        drop(lock);
        eprintln!(
            "Ctrl-C leaves the trials running; `scancel --me --name {}` ends them",
            self.job_name()
        );

        let progress = Progress::new(pending.len());
        let mut awaited: Vec<_> = pending.iter().collect();
        loop {
            let is_busy = self.is_busy()?;
            let mut still_awaited = Vec::new();
            for trial in awaited {
                match trial.new_record()? {
                    Some(record) => progress.show(trial, &record),
                    None => still_awaited.push(trial),
                }
            }
            awaited = still_awaited;
            if !is_busy {
                break;
            }
            thread::sleep(POLL);
        }
        ensure!(
            awaited.is_empty(),
            "{} did not end; the logs are in {}, and the same command submits what is missing",
            progress::trials(awaited.len()),
            folder.display()
        );
        Ok(progress.failed())
    }

    fn job_name(&self) -> String {
        format!("memrezz-{}", digest::key(&self.store.root()))
    }

    fn is_busy(&self) -> Result<bool> {
        let mut squeue = Command::new("squeue");
        squeue.args(["--me", "--noheader", "--format=%i", "--name", &self.job_name()]);
        Ok(!output_of(&mut squeue)?.is_empty())
    }

    fn submit(&self, pending: &[Trial], folder: &Path) -> Result<()> {
        let task = |trial: &Trial| Task {
            program: trial.program(),
            contestant: trial.contestant().to_owned(),
            fingerprint: trial.fingerprint().to_owned(),
            trial: trial.number,
        };
        let job = Job {
            working_folder: env::current_dir()?,
            experiment: self.plan.path.clone(),
            store: self.store.root().to_owned(),
            tasks: pending.iter().map(task).collect(),
        };
        files::write(&folder.join(JOB_FILE), serde_json::to_vec_pretty(&job)?)?;
        let script = folder.join("task.sh");
        files::write(&script, "#!/bin/sh\nexec \"$@\" \"$SLURM_ARRAY_TASK_ID\"\n")?;

        let array_size = array_size(&output_of(Command::new("scontrol").args(["show", "config"]))?);
        let limit = self.most_at_once.map(|most| format!("%{most}")).unwrap_or_default();
        let minutes = self.plan.settings.seconds / 50 + SPARE_MINUTES;
        for first in (0..pending.len()).step_by(array_size) {
            let count = array_size.min(pending.len() - first);
            let mut sbatch = Command::new("sbatch");
            sbatch.args(["--cpus-per-task=1", "--output=%A-%a.log"]);
            sbatch.arg(format!("--time={minutes}")).args(self.sbatch_options);
            sbatch.arg(format!("--array=0-{}{limit}", count - 1));
            if self.most_at_once.is_some() {
                // The limit holds within one array, so the arrays take turns.
                sbatch.arg("--dependency=singleton");
            }
            sbatch.args(["--parsable", "--job-name", &self.job_name(), "--chdir"]).arg(folder);
            sbatch.arg(&script).arg(env::current_exe()?).args(["experiment", "task"]);
            let id = output_of(sbatch.arg(folder).arg(first.to_string()))?;
            eprintln!("submitted {} as job {id}", progress::trials(count));
        }
        Ok(())
    }
}

/// On a node: runs the trial at `index` of the job in `folder`.
pub fn run_task(folder: &Path, index: usize) -> Result<()> {
    let job: Job = serde_json::from_str(&files::read_text(&folder.join(JOB_FILE))?)?;
    let task = job.tasks.get(index).context("the job has no such task")?;
    env::set_current_dir(&job.working_folder)
        .with_context(|| format!("{} is not on this node", job.working_folder.display()))?;
    let (cache, plan) = (Cache::locate()?, Plan::load(&job.experiment)?);
    let store = Store::new(&cache, &plan, Some(&job.store))?;
    let changed = || {
        let experiment = job.experiment.display();
        format!("{experiment} or a program that it uses has changed since this trial was submitted")
    };
    let pair = plan.pairs().find(|(entry, contestant)| {
        entry.name() == task.program && contestant.name() == task.contestant
    });
    let runner = Runner::new(&cache, &plan, vec![pair.with_context(changed)?])?;
    let cores = cores::claim(1);
    runner.with_submitted(&store, PLACE, cores.numbers[0], task.trial, |trial| {
        ensure!(trial.fingerprint() == task.fingerprint, changed());
        // Slurm may start a task again.
        if trial.new_record()?.is_some_and(|record| record.failure.is_none()) {
            return Ok(());
        }
        let progress = Progress::new(1);
        progress.run(trial, cores.numbers[0])?;
        ensure!(progress.failed() == 0, "the trial failed");
        Ok(())
    })
}

fn array_size(configuration: &str) -> usize {
    let line = configuration.lines().find_map(|line| line.strip_prefix("MaxArraySize"));
    let size = line.and_then(|line| line.trim_start_matches([' ', '=']).trim().parse().ok());
    size.unwrap_or(DEFAULT_ARRAY_SIZE).max(1)
}
