//! `memrezz minimize`: a smaller input with the same bug.

use anyhow::{Context, Result, ensure};
use memrezz_target::inputs;
use memrezz_target::process::Minimizer;
use memrezz_target::stop::{self, Stopped};
use memrezz_target::terminal::{counted, say, shown, spinner, warn};
use memrezz_target::tool::{DeepOptions, Setup, TargetArgs};
use memrezz_target::verdict::title;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// An input that crashes or hangs
    #[arg(short = 'i', value_name = "INPUT")]
    input: PathBuf,
    /// The file to create
    #[arg(short = 'o', value_name = "FILE")]
    output: PathBuf,
    /// Settle for the best input so far after this many seconds
    #[arg(short = 'V', value_name = "SECONDS", default_value_t = 300)]
    seconds: u64,
    #[command(flatten)]
    deep: DeepOptions,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (from, to) = (shown(&args.input), shown(&args.output));
    ensure!(!args.input.is_dir(), "{from} is a folder; name one input, or use `memrezz triage`");
    let input = inputs::read_whole(&args.input)?;
    let folder = args.output.with_file_name(".");
    let setup =
        Setup::for_any_build(&args.target, std::slice::from_ref(&args.input), Some(&folder))?
            .with_deep_checks(&args.deep);
    ensure!(
        args.output.symlink_metadata().is_err() || is_empty_file(&args.output),
        "{to} exists; remove it, or choose another name with -o"
    );
    let cannot_write = || format!("cannot write {to}; choose another place with -o");
    // Made first, so that the search is not wasted on a place that cannot be written.
    let mut draft = draft_in(&folder, &args.input).with_context(cannot_write)?;

    let (bar, started) = (spinner(), Instant::now());
    let show = |len| bar.set_message(format!("minimising: {len} of {} bytes left", input.len()));
    show(input.len());
    bar.enable_steady_tick(SPINNER_INTERVAL);
    let minimizer = Minimizer {
        runner: setup.runner(),
        jobs: setup.jobs(),
        is_out_of_time: &|| started.elapsed().as_secs() >= args.seconds,
        on_progress: &show,
    };
    let minimized = minimizer.minimize_failure(std::slice::from_ref(&input))?;
    bar.finish_and_clear();
    let minimized = minimized
        .with_context(|| format!("{from} does not crash the target; {}", setup.advice()))?;

    let smallest = minimized.inputs.concat();
    draft
        .write_all(&smallest)
        .and_then(|()| draft.as_file().sync_all())
        .with_context(cannot_write)?;
    let is_reserved = is_empty_file(&args.output);
    let saved = if is_reserved {
        draft.persist(&args.output)
    } else {
        draft.persist_noclobber(&args.output)
    };
    saved.with_context(cannot_write)?;
    let (size, before) = (counted(smallest.len(), "byte"), input.len());
    say(&format!("{to}: {size}, from {before}; {}", title(&minimized.report)));
    ensure!(!stop::is_interrupted(), Stopped);
    if !minimized.is_complete {
        warn("the time ran out; minimise the result again, or raise -V");
    } else if smallest.is_empty() {
        warn("the target crashes even on an empty input; check its arguments");
    }
    Ok(ExitCode::SUCCESS)
}

/// As `mktemp` leaves one. Nothing is lost when it is replaced.
fn is_empty_file(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0)
}

/// Only those who may read `input` may read what is made of it.
fn draft_in(folder: &Path, input: &Path) -> std::io::Result<NamedTempFile> {
    let mode = input.metadata()?.permissions().mode() & 0o066 | 0o600;
    memrezz_target::cleanup::draft().permissions(Permissions::from_mode(mode)).tempfile_in(folder)
}
