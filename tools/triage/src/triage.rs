//! `memrezz triage`: from any fuzzer's crashes to one folder for each bug.

use anyhow::{Context, Result};
use memrezz_abi::evidence::kind;
use memrezz_output::bugs::{Bug, Bugs, Finding};
use memrezz_output::finder::{self, Wanted};
use memrezz_output::{Output, create_folder};
use memrezz_target::process::Minimizer;
use memrezz_target::terminal::{counted, say, shown, warn};
use memrezz_target::tool::{DeepOptions, Setup, TargetArgs, parallel, status};
use memrezz_target::verdict::{Caller, Report, Signature, Verdict};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    /// A crash, a folder of them, or the output folder of MemRezz, AFL++ or libFuzzer. Repeatable
    #[arg(short = 'i', required = true, value_name = "CRASHES")]
    crashes: Vec<PathBuf>,
    /// The folder that gets `bugs`. Bugs that it already has are kept
    #[arg(short = 'o', value_name = "OUT")]
    output: PathBuf,
    /// How long to minimise each bug's input for, at most
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    minimize_for: u64,
    #[command(flatten)]
    deep: DeepOptions,
    #[command(flatten)]
    target: TargetArgs,
}

/// The inputs that show one bug.
struct Group {
    bug: Bug,
    count: usize,
    /// One for each caller.
    reports: Vec<Report>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (crashes, folder) = (finder::find(&args.crashes, Wanted::Crashes)?, &args.output);
    let (setup, output) = (
        Setup::for_any_build(&args.target, &crashes, Some(folder))?.with_deep_checks(&args.deep),
        &Output::new(folder),
    );
    create_folder(folder).with_context(|| {
        format!("cannot write to {}; choose another folder with -o", shown(folder))
    })?;
    let verdicts = setup.judge_all("grouping", &crashes, |runner, path| {
        runner.repeat(&finder::read_sequence(path)?)
    })?;

    let (mut groups, mut unconfirmed) = (BTreeMap::new(), 0);
    for (path, verdict) in crashes.iter().zip(verdicts) {
        let label = match &verdict {
            Verdict::Failed(report) if report.is_crash() => None,
            Verdict::Failed(report) => Some(report.kind.as_str()),
            Verdict::Passed => Some("no-crash"),
            Verdict::Killed => Some("killed"),
        };
        if let Some(label) = label {
            output.keep_unconfirmed(path, &finder::read(path)?, label)?;
            unconfirmed += 1;
        }
        if let Verdict::Failed(report) = verdict {
            add(&mut groups, path, report, &setup, output)?;
        }
    }
    output.note_triaged(crashes.iter().map(|path| finder::read(path)))?;

    for Group { bug, count, .. } in groups.values() {
        let (count, age) = (counted(*count, "input"), if bug.is_new { "" } else { ", known" });
        say(&bug.announcement(&format!(" ({count}{age})")));
    }
    let bugs = output.bugs();
    let mut unminimized = bugs.unminimized();
    unminimized.retain(|id| groups.contains_key(id) && args.minimize_for > 0);
    minimize(&bugs, &unminimized, &setup, Duration::from_secs(args.minimize_for))?;

    let found = groups.values().filter(|group| group.bug.report.is_crash()).count();
    let mut summary = format!("{}: {}", counted(crashes.len(), "input"), counted(found, "bug"));
    if unconfirmed > 0 {
        let folder = shown(&output.unconfirmed_folder());
        summary += &format!(", and {unconfirmed} that did not crash, copied to {folder}");
    }
    say(&summary);
    let has_failed = groups.values().any(|group| group.bug.report.kind != kind::TIMEOUT);
    if !has_failed {
        warn(&format!("nothing crashed; {}", setup.advice()));
    }
    Ok(status(has_failed))
}

/// Only the first input of a bug, and of each of its callers, is recorded.
fn add(
    groups: &mut BTreeMap<String, Group>,
    path: &Path,
    report: Report,
    setup: &Setup,
    output: &Output,
) -> Result<()> {
    let (id, bugs) = (Signature::of(&report).id(), output.place_for(&report));
    let record = || {
        bugs.record(
            &setup.runner(),
            &Finding::repeated(finder::read_sequence(path)?, report.clone()),
        )
    };
    let Some(group) = groups.get_mut(&id) else {
        groups.insert(id, Group { bug: record()?, count: 1, reports: vec![report] });
        return Ok(());
    };
    group.count += 1;
    if Caller::first_new(&report, &group.reports).is_some() {
        record()?;
        group.reports.push(report);
    }
    Ok(())
}

fn minimize(bugs: &Bugs, ids: &[String], setup: &Setup, time: Duration) -> Result<()> {
    let minimize = |id: &String| {
        let started = Instant::now();
        let minimizer = Minimizer {
            runner: setup.runner(),
            jobs: (setup.jobs() / ids.len()).max(1),
            is_out_of_time: &|| started.elapsed() > time,
            on_progress: &|_| {},
        };
        bugs.minimize(id, &minimizer)
    };
    parallel::map("minimising", ids, setup.jobs(), || Ok(minimize)).map(drop)
}
