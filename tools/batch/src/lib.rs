//! `memrezz batch`: one budget over several harnesses.
//!
//! Each harness is a named instance in one output folder, so that they have their bugs in common.
//! It is fuzzed in slices, each a `memrezz-fuzz` that resumes the last.

mod harness;
mod options_file;
mod reach;
mod review;
mod shares;
mod slice;

use anyhow::{Context, Result, ensure};
use harness::Harness;
use memrezz_output::bugs::Known;
use memrezz_output::{Output, create_folder};
use memrezz_report::report;
use memrezz_sync::{Fleet, Member, SyncOption, fetch_known};
use memrezz_target::changes::Changes;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::stop;
use memrezz_target::terminal::{counted, say, shown, warn};
use memrezz_target::tool::{COULD_NOT_RUN, status};
use shares::Shares;
use slice::Slice;
use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// The output folder. What it holds is resumed
    #[arg(short = 'o', value_name = "OUT")]
    output: PathBuf,
    /// The time for all the harnesses together
    #[arg(short = 'V', value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Use N cores
    #[arg(short = 'j', value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,
    /// A folder of bugs, or a store, whose bugs are reported, but give no status 1. Repeatable
    #[arg(long, value_name = "DIR")]
    known: Vec<PathBuf>,
    /// Put first the harnesses and the inputs that reach lines changed since this git commit
    #[arg(long, value_name = "REV")]
    changed: Option<String>,
    #[command(flatten)]
    sync: SyncOption,
    /// A harness, or a folder of them as OSS-Fuzz builds it
    #[arg(required = true, value_name = "HARNESS")]
    harnesses: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut known_folders = args.known.clone();
    let knows_own_store = fetch_known(&mut known_folders, &args.sync)?;
    let known = known_folders.iter().map(|it| Known::read(it)).collect::<Result<Vec<_>>>()?;
    let changes = args.changed.as_deref().map(Changes::since).transpose()?;
    let (harnesses, mut faults) = harness::find(&args.harnesses)?;
    let (output, folder) = (Output::new(&args.output), shown(&args.output));
    create_folder(output.path())
        .and_then(|()| output.mark_as_batch())
        .with_context(|| format!("cannot write to {folder}; choose another folder with -o"))?;
    let _cleanup = Cleanup::start(Some(output.path()), None)?;
    let member = |it: &Harness| Member { program: it.program.clone(), instance: it.name.clone() };
    let members: Vec<_> = harnesses.iter().map(member).collect();
    let mut fleet = Fleet::join(&args.sync.clone().into(), &output, &members, true)?;

    let known = review::review(
        &output,
        &harnesses,
        known.into_iter().flatten().collect(),
        knows_own_store,
    )?;
    faults.extend(fuzz(args, &harnesses, changes.as_ref(), &output, fleet.as_ref())?);
    faults.extend(fleet.as_mut().and_then(|it| it.end().err()).map(|it| it.to_string()));
    fleet.iter().flat_map(Fleet::notes).for_each(|note| say(&note));

    let bugs: Vec<_> =
        output.bugs().descriptions().into_iter().filter(|bug| bug.is_open()).collect();
    say(&counted(bugs.len(), "open bug"));
    for bug in bugs {
        let remark = if known.excuses(&bug) { " (known)" } else { "" };
        say(&format!("  {}{remark}", bug.summary));
    }
    faults.iter().for_each(|fault| warn(fault));
    ensure!(!output.instances().is_empty(), "no harness was fuzzed");
    report::run(&report::Args::with_both_files(output.path()))?;
    Ok(if faults.is_empty() {
        status(output.failures(&[], Some(&known)) > 0)
    } else {
        COULD_NOT_RUN.into()
    })
}

/// Returns what kept any harness from being fuzzed.
fn fuzz(
    args: &Args,
    harnesses: &[Harness],
    changes: Option<&Changes>,
    output: &Output,
    fleet: Option<&Fleet>,
) -> Result<Vec<String>> {
    let (started, budget) = (Instant::now(), Duration::from_secs(args.seconds.into()));
    let ranked = changes
        .filter(|_| harnesses.len() > 1)
        .map(|it| reach::rank(harnesses, it, output, budget));
    let loading = |harness: &Harness| slice::loading_time(&output.instance(&harness.name));
    let loadings: Vec<_> = harnesses.iter().map(loading).collect();
    let mut shares = Shares::new(&loadings, &ranked.unwrap_or_default(), args.jobs.into(), budget);
    let (mut running, mut faults, mut said) =
        (Vec::<(usize, Slice)>::new(), Vec::new(), HashSet::new());
    loop {
        fleet.into_iter().flat_map(Fleet::notes).for_each(|note| say(&note));
        while !stop::is_requested()
            && let Some(turn) = shares.next(budget.saturating_sub(started.elapsed()))
        {
            let slice =
                Slice::start(&harnesses[turn.harness], &turn, args.changed.as_deref(), output)?;
            running.push((turn.harness, slice));
        }
        if running.is_empty() {
            let missed = shares.unfuzzed().map(|index| &harnesses[index].name);
            faults.extend(
                missed.map(|name| format!("{name} was not fuzzed before the interruption")),
            );
            return Ok(faults);
        }
        std::thread::sleep(POLL_INTERVAL);
        for index in (0..running.len()).rev() {
            let Some(end) = running[index].1.poll()? else { continue };
            let number = running.remove(index).0;
            let name = &harnesses[number].name;
            // Each slice would repeat the notes of the first.
            let lines = end.printed.lines().map(|line| format!("{name}: {line}"));
            lines.filter(|line| said.insert(line.clone())).for_each(|line| say(&line));
            shares.note_end(
                number,
                end.finds_per_second.as_ref().ok().copied(),
                loading(&harnesses[number]),
            );
            faults.extend(
                end.finds_per_second
                    .err()
                    .map(|cause| format!("{name} could not be fuzzed: {cause}")),
            );
        }
    }
}
