//! Runs each input in a process of its own, and merges the profiles of those that finish.
//!
//! LLVM derives most counts from others, on the assumption that functions return. So the profile of
//! a run that was cut short would show lines that never ran.

use anyhow::{Context, Result};
use memrezz_output::finder;
use memrezz_target::tool::{Setup, output_of, parallel};
use memrezz_target::{Target, process::Runner, verdict::Verdict};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A raw profile can take megabytes, so a worker merges its own after this many runs.
const RUNS_PER_MERGE: usize = 128;

/// Why an input is left out, as in "an input which ...".
pub type Fault = &'static str;

/// Returns the inputs that were left out. Writes `profile`, unless they all were.
pub fn profile<'a>(
    setup: &Setup,
    inputs: &'a [PathBuf],
    profdata: &Path,
    profile: &Path,
) -> Result<Vec<(&'a PathBuf, Fault)>> {
    let scratch = tempfile::tempdir().context("cannot create a temporary folder; check TMPDIR")?;
    let faults = parallel::map("measuring", inputs, setup.jobs(), || {
        let mut worker = Worker::new(setup, profdata, tempfile::tempdir_in(&scratch)?.keep());
        Ok(move |input: &PathBuf| worker.run(&finder::read(input)?))
    })?;
    if faults.contains(&None) {
        merge(profdata, scratch.path(), profile)?;
    }
    Ok(inputs.iter().zip(faults).filter_map(|(input, fault)| Some((input, fault?))).collect())
}

/// Between runs, its folder holds only the profiles of runs that finished.
struct Worker<'a> {
    setup: &'a Setup,
    profdata: &'a Path,
    folder: PathBuf,
    /// Writes its profiles into `current`.
    target: Target,
    current: PathBuf,
    finished: usize,
}

impl<'a> Worker<'a> {
    fn new(setup: &'a Setup, profdata: &'a Path, folder: PathBuf) -> Self {
        let (mut target, current) = (setup.target.clone(), folder.join("current"));
        // A file for each process, and for each of its libraries.
        target.variables.push(("LLVM_PROFILE_FILE", current.join("%p-%m.profraw").into()));
        Self { setup, profdata, folder, target, current, finished: 0 }
    }

    fn run(&mut self, input: &[u8]) -> Result<Option<Fault>> {
        fs::create_dir(&self.current)?;
        let runner = Runner { target: &self.target, ..self.setup.runner() };
        // LLVM's runtime may create its files when the program starts, and fills them when it exits.
        let is_filled = |entry: fs::DirEntry| entry.metadata().is_ok_and(|file| file.len() > 0);
        let fault = match runner.run_bare(&[input])? {
            Verdict::Passed if fs::read_dir(&self.current)?.flatten().any(is_filled) => {
                return self.keep_profiles().map(|()| None);
            }
            Verdict::Passed => "leaves no profile, as when the target calls _exit",
            Verdict::Failed(report) if report.is_crash() => "crashes",
            Verdict::Failed(report) if report.kind == "timeout" => "hangs (see -t)",
            Verdict::Failed(_) => "passes the memory limit (see -m)",
            Verdict::Killed => "is killed, perhaps for lack of memory",
        };
        fs::remove_dir_all(&self.current)?;
        Ok(Some(fault))
    }

    fn keep_profiles(&mut self) -> Result<()> {
        self.finished += 1;
        let (raw, name) = (self.folder.join("raw"), self.finished.to_string());
        fs::create_dir_all(&raw)?;
        fs::rename(&self.current, raw.join(&name))?;
        if self.finished.is_multiple_of(RUNS_PER_MERGE) {
            merge(self.profdata, &raw, &self.folder.join(name))?;
            fs::remove_dir_all(raw)?;
        }
        Ok(())
    }
}

/// Takes the raw and the merged profiles at any depth under `folder`.
fn merge(profdata: &Path, folder: &Path, merged: &Path) -> Result<()> {
    let mut command = Command::new(profdata);
    // A child of the target may have been ended in the middle of its profile.
    command.args(["merge", "-sparse", "-failure-mode=all", "-o"]);
    output_of(command.arg(merged).arg(folder)).map(drop)
}
