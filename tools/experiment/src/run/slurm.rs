//! An experiment's trials as a Slurm job array, with one trial in each task. The tasks and the
//! command that submits them meet only in the store.

use super::controller::Controller;
use super::cores;
use super::progress::{self, Progress};
use super::runner::{Runner, Trial};
use crate::cache::Cache;
use crate::plan::Plan;
use crate::store::Store;
use crate::{cache, digest, files};
use anyhow::{Context, Result, ensure};
use memrezz_target::cleanup::Cleanup;
use memrezz_target::tool::output_of;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

/// Stands for the machine in fingerprints, since any node may get a trial.
pub const PLACE: &str = "a Slurm cluster";

const JOB_FILE: &str = "job.json";
/// Of the store, which costs the controller nothing.
const POLL: Duration = Duration::from_secs(2);
/// A busy controller leaves some questions unanswered.
const MOST_FAILURES: u32 = 5;
/// For start-up, and for the measurements after a campaign.
const SPARE_MINUTES: u64 = 30;

/// One array. It has a folder of its own, by which it is known in the queue.
#[derive(Deserialize, Serialize)]
struct Job {
    working_folder: PathBuf,
    experiment: PathBuf,
    store: PathBuf,
    tasks: Vec<Task>,
}

#[derive(Deserialize, Serialize, PartialEq, Eq, Hash)]
struct Task {
    program: String,
    contestant: String,
    fingerprint: String,
    trial: u32,
}

impl Job {
    fn read(folder: &Path) -> Result<Self> {
        Ok(serde_json::from_str(&files::read_text(&folder.join(JOB_FILE))?)?)
    }
}

impl Task {
    fn of(trial: &Trial) -> Self {
        let (contestant, fingerprint) =
            (trial.contestant().to_owned(), trial.fingerprint().to_owned());
        Self { program: trial.program(), contestant, fingerprint, trial: trial.number }
    }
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
        self.live_folders().map(drop)
    }

    /// Returns how many of the trials failed.
    pub fn run(&self, pending: &[Trial]) -> Result<usize> {
        let folder = self.store.root().join("_slurm");
        let lock = cache::lock(&folder)?;
        let jobs =
            self.live_folders()?.into_iter().filter_map(|name| Job::read(&folder.join(name)).ok());
        let under_way: HashSet<_> = jobs.flat_map(|job| job.tasks).collect();
        // Only now, since a trial may have ended, and left the queue, after it was found pending.
        let mut missing = Vec::new();
        for trial in pending.iter().filter(|it| !under_way.contains(&Task::of(it))) {
            missing.extend(trial.new_record()?.is_none().then_some(trial));
        }
        if !under_way.is_empty() {
            eprintln!("the job {} is under way already", self.job_name());
        }
        if !missing.is_empty() {
            self.submit(&missing, &folder, &lock)?;
        }
        drop(lock);
        eprintln!(
            "Ctrl-C leaves the trials running; `scancel --me --name {}` ends them",
            self.job_name()
        );

        let progress = Progress::new(pending.len());
        let mut awaited: Vec<_> = pending.iter().collect();
        let (mut rests, mut failures) = (Controller::rests(), 0);
        let mut next_question = Instant::now() + rests.next().unwrap_or_default();
        loop {
            let mut is_busy = true;
            if Instant::now() >= next_question {
                match self.live_folders() {
                    Ok(folders) => (is_busy, failures) = (!folders.is_empty(), 0),
                    Err(_) if failures < MOST_FAILURES => failures += 1,
                    Err(error) => return Err(error),
                }
                next_question = Instant::now() + rests.next().unwrap_or_default();
            }
            let mut still_awaited = Vec::new();
            for trial in awaited {
                match trial.new_record()? {
                    Some(record) => progress.show(trial, &record),
                    None => still_awaited.push(trial),
                }
            }
            awaited = still_awaited;
            if !is_busy || awaited.is_empty() {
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

    /// It is the same however the store's path is spelt.
    fn job_name(&self) -> String {
        let root = self.store.root();
        format!("memrezz-{}", digest::key(&root.canonicalize().as_deref().unwrap_or(root)))
    }

    fn live_folders(&self) -> Result<BTreeSet<String>> {
        Controller::of(self.sbatch_options).live_folders(&self.job_name())
    }

    fn submit(&self, trials: &[&Trial], parent: &Path, lock: &File) -> Result<()> {
        let array_size = Controller::of(self.sbatch_options).array_size()?;
        let limit = self.most_at_once.map(|most| format!("%{most}")).unwrap_or_default();
        let minutes = self.plan.settings.seconds / 50 + SPARE_MINUTES;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
        for (number, trials) in trials.chunks(array_size.max(1)).enumerate() {
            let folder = parent.join(format!("{now}-{number}"));
            let job = Job {
                working_folder: env::current_dir()?,
                experiment: self.plan.path.clone(),
                store: self.store.root().to_owned(),
                tasks: trials.iter().map(|it| Task::of(it)).collect(),
            };
            files::write(&folder.join(JOB_FILE), serde_json::to_vec_pretty(&job)?)?;
            let script = folder.join("task.sh");
            files::write(&script, "#!/bin/sh\nexec \"$@\" \"${SLURM_ARRAY_TASK_ID:-0}\"\n")?;

            let mut sbatch = Command::new("sbatch");
            sbatch.args(["--cpus-per-task=1", "--output=%A-%a.log"]);
            sbatch.arg(format!("--time={minutes}")).args(self.sbatch_options);
            sbatch.args((array_size > 0).then(|| format!("--array=0-{}{limit}", trials.len() - 1)));
            if self.most_at_once.is_some() {
                // The limit holds within one array, so the arrays take turns.
                sbatch.arg("--dependency=singleton");
            }
            sbatch.args(["--parsable", "--job-name", &self.job_name(), "--chdir"]).arg(&folder);
            sbatch.arg(&script).arg(env::current_exe()?).args(["experiment", "task"]).arg(&folder);
            // It holds the lock too, so a submission that outlives this process is waited for.
            let id = output_of(sbatch.stdin(lock.try_clone()?))?;
            eprintln!("submitted {} as job {id}", progress::trials(trials.len()));
        }
        Ok(())
    }
}

/// On a node: runs the trial at `index` of the job in `folder`.
pub fn run_task(folder: &Path, index: usize) -> Result<()> {
    let job = Job::read(folder)?;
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
    let _cleanup = Cleanup::start(None, None)?;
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
