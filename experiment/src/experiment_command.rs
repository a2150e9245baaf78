//! `memrezz experiment`: run an experiment file, and report on it.

use crate::cache::Cache;
use crate::plan::{Contestant, Entry, Plan};
use crate::runner::Runner;
use crate::store::Store;
use crate::{names, process, report};
use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use std::num::NonZero;
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum ExperimentCommand {
    /// Build what an experiment needs, and run the trials that it still lacks
    Run(RunOptions),
    /// Write the finished trials as CSV, Markdown and HTML, next to the experiment file
    Report(Location),
}

#[derive(Args)]
pub struct Location {
    /// The experiment file
    file: PathBuf,
    /// The folder of finished trials [default: trials/NAME in the cache]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    location: Location,
    /// Only these contestants
    #[arg(long = "contestant", value_name = "NAME", value_delimiter = ',')]
    contestants: Vec<String>,
    /// Only these subjects, each as SUBJECT or SUBJECT:PROGRAM
    #[arg(long = "subject", value_name = "NAME", value_delimiter = ',')]
    subjects: Vec<String>,
    /// How many trials run at once, each on its own core; builds use all cores
    #[arg(short, long, default_value = "1")]
    jobs: NonZero<usize>,
    /// Build, and run no trial
    #[arg(long)]
    build_only: bool,
    /// Run failed trials again
    #[arg(long)]
    retry_failed: bool,
}

impl ExperimentCommand {
    pub fn run(self) -> Result<()> {
        let (Self::Run(RunOptions { location, .. }) | Self::Report(location)) = &self;
        let cache = Cache::locate()?;
        let plan = Plan::load(&location.file)?;
        let store = Store::new(&cache, &plan, location.store.as_deref())?;
        match &self {
            Self::Run(options) => options.run(&cache, &plan, &store),
            Self::Report(_) => report::write(&plan, &store),
        }
    }
}

impl RunOptions {
    fn run(&self, cache: &Cache, plan: &Plan, store: &Store) -> Result<()> {
        let (cores, jobs) = (process::cores()?, self.jobs.get());
        ensure!(jobs <= cores.len(), "--jobs can be at most {}, one for each core", cores.len());
        let runner = Runner::new(cache, plan, self.chosen_pairs(plan)?)?;
        runner.build(&cores)?;
        if self.build_only {
            return Ok(());
        }
        // The last cores, because the first one serves most interrupts.
        let failed = runner.run(store, &cores[cores.len() - jobs..], self.retry_failed)?;
        ensure!(
            failed == 0,
            "{failed} trials failed; the report says why, and --retry-failed runs them again"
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
