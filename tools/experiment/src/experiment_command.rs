//! `memrezz experiment`: run an experiment file, and report on it.

use crate::cache::Cache;
use crate::plan::{Contestant, Entry, Plan};
use crate::run::progress::Progress;
use crate::run::runner::{Runner, Trial};
use crate::run::slurm::{self, Cluster};
use crate::run::{cores, pool, progress};
use crate::store::Store;
use crate::{machine, names, report};
use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use memrezz_target::cleanup::Cleanup;
use std::num::NonZero;
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub enum ExperimentCommand {
    /// Build what an experiment needs, and run the trials that it still lacks
    Run(RunOptions),
    /// Write the finished trials as CSV, Markdown and HTML, next to the experiment file
    Report(ReportOptions),
    /// What each task of a Slurm job array runs
    #[command(hide = true)]
    Task { job: PathBuf, index: usize },
}

#[derive(Args)]
pub struct StoreOption {
    /// The folder of finished trials [default: trials/NAME in the cache, with those in NAME.csv]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

#[derive(Args)]
pub struct ReportOptions {
    /// The experiment files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreOption,
    /// Also write one page with the comparisons of all the experiments, beside the papers' claims
    #[arg(long, value_name = "FILE.md")]
    summary: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunOptions {
    /// The experiment file
    file: PathBuf,
    #[command(flatten)]
    store: StoreOption,
    /// Only these contestants
    #[arg(long = "contestant", value_name = "NAME", value_delimiter = ',')]
    contestants: Vec<String>,
    /// Only these subjects, each as SUBJECT or SUBJECT:PROGRAM
    #[arg(long = "subject", value_name = "NAME", value_delimiter = ',')]
    subjects: Vec<String>,
    /// How many trials run at once, each on its own core [default: 1, or no limit with --slurm]
    #[arg(short, long)]
    jobs: Option<NonZero<usize>>,
    /// Build, and run no trial
    #[arg(long)]
    build_only: bool,
    /// Run failed trials again
    #[arg(long)]
    retry_failed: bool,
    /// Build here, and run the trials as a Slurm job array
    #[arg(long)]
    slurm: bool,
    /// Pass this on to sbatch, as in --sbatch=--partition=long. Repeatable
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

impl ExperimentCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Run(options) => options.run(),
            Self::Report(ReportOptions { files, store, summary }) => {
                ensure!(
                    files.len() == 1 || store.store.is_none(),
                    "--store holds the trials of one experiment; name one file with it"
                );
                if let Some(page) = &summary {
                    check_summary(page, &files)?;
                }
                let experiments: Result<Vec<_>> =
                    files.iter().map(|file| store.open(file)).collect();
                report::write(&experiments?, summary.as_deref())
            }
            Self::Task { job, index } => slurm::run_task(&job, index),
        }
    }
}

/// `--summary *.toml` would otherwise write over the first experiment.
fn check_summary(page: &Path, files: &[PathBuf]) -> Result<()> {
    let shown = page.display();
    ensure!(
        page.extension().is_some_and(|extension| extension == "md"),
        "--summary takes the page to write, and {shown} does not end in .md"
    );
    let page = crate::files::resolved(page);
    ensure!(
        files.iter().all(|file| crate::files::resolved(&file.with_extension("md")) != page),
        "{shown} is an experiment's own page; give --summary another name"
    );
    Ok(())
}

impl StoreOption {
    fn open(&self, file: &Path) -> Result<(Plan, Store)> {
        let plan = Plan::load(file)?;
        let cache = Cache::locate()?;
        // Also with another store, since a report from that one replaces the CSV.
        report::adopt_published(&plan, &Store::new(&cache, &plan, None)?)?;
        let store = Store::new(&cache, &plan, self.store.as_deref())?;
        Ok((plan, store))
    }
}

impl RunOptions {
    fn run(&self) -> Result<()> {
        let (cache, (plan, store)) = (Cache::locate()?, &self.store.open(&self.file)?);
        let pairs = self.chosen_pairs(plan)?;
        let cluster =
            Cluster { plan, store, sbatch_options: &self.sbatch, most_at_once: self.jobs };
        let jobs = if self.slurm { 1 } else { self.jobs.map_or(1, NonZero::get) };
        let allowed = memrezz_target::cores::allowed();
        ensure!(
            jobs <= allowed.len(),
            "--jobs can be at most {}, one for each core",
            allowed.len()
        );
        if self.slurm {
            cluster.check()?;
        }
        let runner = Runner::new(&cache, plan, pairs)?;
        runner.build(&allowed)?;
        if self.build_only {
            return Ok(());
        }
        let failed = if self.slurm {
            let run = |pending: &[Trial]| cluster.run(pending);
            runner.with_pending(store, slurm::PLACE, allowed[0], self.retry_failed, run)?
        } else {
            let _cleanup = Cleanup::start(None, None)?;
            let (cores, place) = (cores::claim(jobs), machine::describe());
            runner.with_pending(store, &place, cores.numbers[0], self.retry_failed, |pending| {
                let progress = Progress::new(pending.len());
                pool::for_each(pending, &cores.numbers, |trial, core| progress.run(trial, core))?;
                Ok(progress.failed())
            })?
        };
        ensure!(
            failed == 0,
            "{} failed; the report says why, and --retry-failed tries again",
            progress::trials(failed)
        );
        Ok(())
    }

    fn chosen_pairs<'a>(&self, plan: &'a Plan) -> Result<Vec<(&'a Entry, &'a Contestant)>> {
        let selects =
            |name: &String, entry: &Entry| *name == entry.recipe.name || *name == entry.name();
        for name in &self.contestants {
            plan.contestant(name)?;
        }
        for name in &self.subjects {
            if !plan.entries.iter().any(|entry| selects(name, entry)) {
                return Err(names::unknown("subject", name, plan.entries.iter().map(Entry::name)));
            }
        }
        let pairs: Vec<_> = plan
            .pairs()
            .filter(|(entry, _)| {
                self.subjects.is_empty() || self.subjects.iter().any(|name| selects(name, entry))
            })
            .filter(|(_, who)| {
                self.contestants.is_empty()
                    || self.contestants.iter().any(|name| name == who.name())
            })
            .collect();
        ensure!(
            !pairs.is_empty(),
            "none of the chosen contestants runs any of the chosen subjects"
        );
        Ok(pairs)
    }
}
