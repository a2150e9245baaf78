//! `memrezz triage`: from any fuzzer's crashes to one folder for each bug.

use super::finder::{self, UNCONFIRMED_FOLDER, Wanted};
use super::setup::{Setup, TargetArgs};
use super::terminal::{announcement, counted, say, shown, warn};
use super::{parallel, status};
use crate::output::field_value;
use crate::triaged;
use anyhow::{Context, Result};
use memrezz_abi::evidence::kind;
use memrezz_triage::{Bug, Bugs, Caller, Finding, Minimizer, Report, Signature, Verdict, files};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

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
    let (crashes, output) = (finder::find(&args.crashes, Wanted::Crashes)?, &args.output);
    let setup = Setup::for_any_build(&args.target, &crashes, Some(output))?;
    files::create_folder(output).with_context(|| cannot_write(output))?;
    let judge = |path: &PathBuf| setup.runner().repeat(&finder::read_sequence(path)?);
    let verdicts = setup.map("grouping", &crashes, judge)?;
    if verdicts.iter().all(|verdict| *verdict == Verdict::Passed) {
        setup.ensure_tested(&[])?;
    }

    let (mut groups, mut unconfirmed, mut lines) = (BTreeMap::new(), 0, Vec::new());
    for (path, verdict) in crashes.iter().zip(verdicts) {
        let label = match &verdict {
            Verdict::Failed(report) if report.is_crash() => None,
            Verdict::Failed(report) => Some(report.kind.as_str()),
            Verdict::Passed => Some("no-crash"),
            Verdict::Killed => Some("killed"),
        };
        if let Some(label) = label {
            keep_unconfirmed(path, label, output)?;
            unconfirmed += 1;
        }
        if let Verdict::Failed(report) = verdict {
            add(&mut groups, path, report, &setup, output)?;
        }
        lines.push(triaged::line_for(&finder::read(path)?));
    }
    triaged::add(output, lines.into_iter()).with_context(|| cannot_write(output))?;

    for Group { bug, count, .. } in groups.values() {
        let (count, age) = (counted(*count, "input"), if bug.is_new { "" } else { ", known" });
        say(&announcement(bug, &format!(" ({count}{age})")));
    }
    let bugs = Bugs::within(output);
    let mut unminimized = bugs.unminimized();
    unminimized.retain(|id| groups.contains_key(id) && args.minimize_for > 0);
    minimize(&bugs, &unminimized, &setup, Duration::from_secs(args.minimize_for))?;

    let found = groups.values().filter(|group| group.bug.report.is_crash()).count();
    let mut summary = format!("{}: {}", counted(crashes.len(), "input"), counted(found, "bug"));
    if unconfirmed > 0 {
        let folder = shown(&output.join(UNCONFIRMED_FOLDER));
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
    output: &Path,
) -> Result<()> {
    let (id, bugs) = (Signature::of(&report).id(), Bugs::for_report(output, &report));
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

/// The hash keeps apart crashes of one name, such as those of two instances.
fn keep_unconfirmed(crash: &Path, label: &str, output: &Path) -> Result<()> {
    let (input, folder) = (finder::read(crash)?, output.join(UNCONFIRMED_FOLDER));
    let name = field_value(&crash.file_name().unwrap_or_default().to_string_lossy());
    let copy = folder.join(format!("{label},{:016x},{name}", xxh3_64(&input)));
    if copy.exists() {
        return Ok(());
    }
    let written =
        files::create_folder(&folder).and_then(|()| files::write_durably(&folder, &copy, &input));
    written.with_context(|| cannot_write(&folder))
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write to {}; choose another folder with -o", shown(folder))
}
