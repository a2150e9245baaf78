//! `memrezz triage`: from any fuzzer's crashes to one folder for each bug.

use anyhow::{Context, Result};
use memrezz_abi::evidence::kind;
use memrezz_output::bugs::{Bug, Bugs, Description, Finding};
use memrezz_output::finder::{self, Wanted};
use memrezz_output::{Output, create_folder};
use memrezz_target::process::Minimizer;
use memrezz_target::terminal::{counted, say, shown, warn};
use memrezz_target::tool::{DeepOptions, Setup, TargetArgs, parallel, status};
use memrezz_target::verdict::{Caller, Report, Signature, Verdict};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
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
    review(output, &setup, &crashes)?;

    // Each folder is written once the verdicts before its own are in, so that the same input
    // stands for a bug each time. Verdicts are void if runs turn out to share files.
    let (ready, written, jobs) =
        (Mutex::new(HashMap::new()), Mutex::new((0, BTreeMap::new())), setup.jobs());
    let take = |index: usize| ready.lock().expect("no holder panics").remove(crashes.get(index)?);
    let verdicts = setup.judge_all("grouping", &crashes, |runner, path| {
        let verdict = runner.repeat(&finder::read_sequence(path)?)?;
        ready.lock().expect("no holder panics").insert(path.to_owned(), verdict.clone());
        if let Ok(mut written) = written.try_lock() {
            let (next, groups) = &mut *written;
            while setup.jobs() == jobs
                && let Some(verdict) = take(*next)
            {
                add(groups, &crashes[*next], verdict, &setup, output)?;
                *next += 1;
            }
        }
        Ok(verdict)
    })?;

    let ((next, mut groups), mut unconfirmed) =
        (written.into_inner().expect("no holder panics"), 0);
    for (index, (path, verdict)) in crashes.iter().zip(verdicts).enumerate() {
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
        if index >= next {
            add(&mut groups, path, verdict, &setup, output)?;
        }
    }
    output.note_triaged(crashes.iter().map(|path| finder::read(path)))?;

    for Group { bug, count, .. } in groups.values() {
        let (count, age) = (counted(*count, "input"), if bug.is_new { "" } else { ", known" });
        say(&bug.announcement(&format!(" ({count}{age})")));
    }
    let bugs = output.bugs();
    let mut unminimized = bugs.unminimized();
    let ids: HashSet<_> = groups.values().map(|group| &group.bug.id).collect();
    unminimized.retain(|id| ids.contains(id) && args.minimize_for > 0);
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

/// Gives the stored bugs of this program their states, and their present lines.
fn review(output: &Output, setup: &Setup, crashes: &[PathBuf]) -> Result<()> {
    let is_own =
        |bug: &Description| bug.report.is_crash() && bug.was_found_by(&setup.target.program);
    let samples: Vec<_> = crashes.iter().take(1).flat_map(|path| finder::read(path)).collect();
    // On a target that tests nothing, every bug would seem fixed.
    if !output.bugs().descriptions().iter().any(is_own) || setup.ensure_tested(&samples).is_err() {
        return Ok(());
    }
    output.review(|bug| is_own(bug).then(|| setup.runner()), |text| say(&text))
}

/// Only the first input of a bug, and of each of its callers, is recorded.
fn add(
    groups: &mut BTreeMap<String, Group>,
    path: &Path,
    verdict: Verdict,
    setup: &Setup,
    output: &Output,
) -> Result<()> {
    let Verdict::Failed(report) = verdict else { return Ok(()) };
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
