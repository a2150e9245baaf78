//! `memrezz triage`: from any fuzzer's crashes to one folder for each bug.

use super::finder::{self, Wanted};
use super::setup::{Setup, TargetArgs};
use super::terminal::{counted, say, shown, warn};
use super::{parallel, status};
use crate::files;
use crate::output::field_value;
use anyhow::{Context, Result};
use memrezz_triage::{ATTEMPTS, Bug, Bugs, Classifier, Ending, Example, Minimizer};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

const UNCONFIRMED_FOLDER: &str = "unconfirmed";

#[derive(clap::Args)]
pub struct Args {
    /// A crash, a folder of them, or the output folder of MemRezz, AFL++ or libFuzzer. Repeatable
    #[arg(short = 'i', required = true, value_name = "CRASHES")]
    crashes: Vec<PathBuf>,
    /// The folder that gets `bugs`. Bugs that it already has are kept
    #[arg(short = 'o', value_name = "OUT")]
    pub(super) output: PathBuf,
    /// How long to minimise each bug's input for, at most
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    minimize_for: u64,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let crashes = finder::find(&args.crashes, Wanted::Crashes)?;
    let setup = Setup::for_any_build(&args.target, &crashes)?;
    fs::create_dir_all(&args.output).with_context(|| cannot_write(&args.output))?;
    let classifier = Classifier::default();
    let classify = |path: &PathBuf| classify(&classifier, &setup, path);
    let endings = parallel::map("grouping", &crashes, setup.jobs, || Ok(classify))?;

    let bugs = Bugs::within(&args.output);
    let mut found: BTreeMap<String, (Bug, usize)> = BTreeMap::new();
    let mut unconfirmed = 0;
    for (path, ending) in crashes.iter().zip(endings) {
        let label = match ending {
            Ending::Crashed(example) => {
                let Example { input, report, signature } = &*example;
                if let Some((_, count)) = found.get_mut(&signature.id()) {
                    *count += 1;
                } else {
                    let bug = bugs.record(&setup.target, input, report.clone())?;
                    found.insert(signature.id(), (bug, 1));
                }
                continue;
            }
            Ending::Exited => "no-crash",
            Ending::TimedOut => "timeout",
            Ending::Killed => "killed",
        };
        keep_unconfirmed(path, label, &args.output)?;
        unconfirmed += 1;
    }

    for (bug, count) in found.values() {
        let (count, age) = (counted(*count, "input"), if bug.is_new { "" } else { ", known" });
        say(&format!(
            "bug: {} ({count}{age})\n  report: {}",
            bug.signature,
            shown(&bug.report_path)
        ));
    }
    let mut unminimized = bugs.unminimized();
    unminimized.retain(|id| found.contains_key(id) && args.minimize_for > 0);
    minimize(&bugs, &unminimized, &setup, &classifier, Duration::from_secs(args.minimize_for))?;

    let mut summary =
        format!("{}: {}", counted(crashes.len(), "input"), counted(found.len(), "bug"));
    if unconfirmed > 0 {
        let folder = shown(&args.output.join(UNCONFIRMED_FOLDER));
        summary += &format!(", and {unconfirmed} that did not crash, copied to {folder}");
    }
    say(&summary);
    if found.is_empty() {
        warn(&format!("nothing crashed; {}", setup.advice()));
    }
    Ok(status(!found.is_empty()))
}

fn classify(classifier: &Classifier, setup: &Setup, crash: &Path) -> Result<Ending<Arc<Example>>> {
    let input = finder::read(crash)?;
    for _ in 0..ATTEMPTS {
        match classifier.classify(&setup.runner(), &input)? {
            Ending::Exited => {}
            ending => return Ok(ending),
        }
    }
    Ok(Ending::Exited)
}

fn minimize(
    bugs: &Bugs,
    ids: &[String],
    setup: &Setup,
    classifier: &Classifier,
    time: Duration,
) -> Result<()> {
    let minimize = |id: &String| {
        let started = Instant::now();
        let minimizer = Minimizer {
            runner: setup.runner(),
            classifier,
            jobs: (setup.jobs / ids.len()).max(1),
            is_out_of_time: &|| started.elapsed() > time,
            on_progress: &|_| {},
        };
        bugs.minimize(id, &minimizer)
    };
    parallel::map("minimising", ids, setup.jobs, || Ok(minimize)).map(drop)
}

/// The hash keeps apart crashes of one name, such as those of two instances.
fn keep_unconfirmed(crash: &Path, label: &str, output: &Path) -> Result<()> {
    let (input, folder) = (finder::read(crash)?, output.join(UNCONFIRMED_FOLDER));
    let name = field_value(&crash.file_name().unwrap_or_default().to_string_lossy());
    let copy = folder.join(format!("{label},{:016x},{name}", xxh3_64(&input)));
    if copy.exists() {
        return Ok(());
    }
    let written =
        fs::create_dir_all(&folder).and_then(|()| files::write_whole(&folder, &copy, &input));
    written.with_context(|| cannot_write(&folder))
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write to {}; choose another folder with -o", shown(folder))
}
