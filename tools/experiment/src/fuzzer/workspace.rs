//! The temporary folder of one campaign or replay, the same for every contestant.

use crate::files;
use crate::process::{self, Running};
use anyhow::{Result, bail};
use memrezz_output::{Instance, Output};
use memrezz_target::cleanup::private_folder;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How far past its budget a program may run before it counts as stuck.
pub const GRACE: Duration = Duration::from_secs(60);

pub struct Workspace {
    folder: TempDir,
}

impl Workspace {
    pub fn new() -> Result<Self> {
        let workspace = Self { folder: private_folder()? };
        for folder in [workspace.seeds(), workspace.output(), workspace.working_folder()] {
            files::create_folder(&folder)?;
        }
        Ok(workspace)
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn seeds(&self) -> PathBuf {
        self.root().join("seeds")
    }

    /// Of a fuzzer whose output is laid out as AFL++'s.
    pub fn instance(&self) -> Instance {
        Output::new(&self.output()).instance("default")
    }

    pub fn output(&self) -> PathBuf {
        self.root().join("output")
    }

    pub fn log(&self) -> PathBuf {
        self.root().join("log")
    }

    fn working_folder(&self) -> PathBuf {
        self.root().join("work")
    }

    pub fn start(&self, core: usize, command: &mut Command) -> Result<Running> {
        process::log_to(command.current_dir(self.working_folder()), &self.log())?;
        Running::start_on(core, command)
    }

    /// Runs a command that should succeed in about `seconds`, and returns the seconds it took.
    pub fn run_to_end(&self, core: usize, command: &mut Command, seconds: u64) -> Result<f64> {
        let start = Instant::now();
        let status = self.start(core, command)?.wait_for(Duration::from_secs(seconds) + GRACE)?;
        let program = command.get_program().display();
        match status {
            Some(status) if status.success() => Ok(start.elapsed().as_secs_f64()),
            Some(status) => {
                bail!("{program} ended with {status}:\n{}", process::log_tail(&self.log()))
            }
            None => bail!("{program} did not end in time"),
        }
    }
}
