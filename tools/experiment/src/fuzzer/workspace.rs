//! The temporary folder of one campaign or replay, the same for every contestant.

use crate::files;
use crate::footprint::{Footprint, POLL};
use crate::process::{self, Running};
use anyhow::{Result, ensure};
use memrezz_output::{Instance, Output};
use memrezz_target::cleanup::private_folder;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How far past its budget a program may run before it counts as stuck.
pub const GRACE: Duration = Duration::from_secs(60);

pub struct Finished {
    pub seconds: f64,
    pub footprint: Option<Footprint>,
}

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

    /// Runs a command that should succeed in about `seconds`, and watches the `builds` that it starts.
    pub fn run_to_end(
        &self,
        core: usize,
        command: &mut Command,
        seconds: u64,
        builds: &[&Path],
    ) -> Result<Finished> {
        let (start, limit) = (Instant::now(), Duration::from_secs(seconds) + GRACE);
        let mut running = self.start(core, command)?;
        let (program, mut footprint) = (command.get_program().display(), None);
        loop {
            if let Some(status) = running.wait_for(POLL)? {
                let log = || process::log_tail(&self.log());
                ensure!(status.success(), "{program} ended with {status}:\n{}", log());
                return Ok(Finished { seconds: start.elapsed().as_secs_f64(), footprint });
            }
            ensure!(start.elapsed() < limit, "{program} did not end in time");
            footprint = Footprint::peak(footprint, builds, self.root());
        }
    }
}
