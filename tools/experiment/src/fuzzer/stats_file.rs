//! The command line and the output folder that AFL++ and MemRezz have in common.

use super::workspace::Workspace;
use super::{Launch, Progress};
use crate::{files, machine};
use anyhow::Result;
use std::fs::File;
use std::io::read_to_string;
use std::path::PathBuf;
use std::process::Command;

pub fn add_options(command: &mut Command, workspace: &Workspace, launch: &Launch) {
    command.arg("-o").arg(workspace.output());
    command.args(["-V", &launch.seconds.to_string()]);
    if let Some(runs) = launch.runs {
        command.args(["-E", &runs.to_string()]);
    }
    command.args(["-G", &launch.max_input_bytes.to_string()]);
    command.args(["-s", &launch.random_seed.to_string()]);
}

pub fn path(workspace: &Workspace) -> PathBuf {
    workspace.output().join("default/fuzzer_stats")
}

/// Timed by the file, because `run_time` has whole seconds and each fuzzer starts it elsewhere.
pub fn progress(workspace: &Workspace) -> Option<Progress> {
    let file = File::open(path(workspace)).ok()?;
    let runs = machine::number(&read_to_string(&file).ok()?, "execs_done")?;
    let time = file.metadata().ok()?.modified().ok()?;
    (runs > 0.0).then_some(Progress { runs, time })
}

pub fn folder(workspace: &Workspace, name: &str) -> PathBuf {
    workspace.output().join("default").join(name)
}

/// The inputs in `queue` or `crashes`.
pub fn inputs(workspace: &Workspace, name: &str) -> Result<Vec<PathBuf>> {
    let mut inputs = files::list(&folder(workspace, name))?;
    inputs.retain(|path| !path.ends_with("README.txt"));
    Ok(inputs)
}
