//! What the benchmark needs of a fuzzer.

use super::workspace::Workspace;
use crate::footprint::Footprint;
use crate::plan::Contestant;
use crate::process;
use crate::subject::{Target, Toolchain};
use anyhow::{Result, bail};
use memrezz_output::Subfolder;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

pub const BUILD_OPTION: &str = "--build";
/// The options that `afl-fuzz` gives ASan, for the tools that would choose slower ones.
pub const ASAN_OPTIONS: &str = "detect_odr_violation=0:abort_on_error=1:symbolize=0:\
    allocator_may_return_null=1:handle_segv=0:handle_sigbus=0:handle_abort=0:handle_sigfpe=0:\
    handle_sigill=0:detect_stack_use_after_return=0:check_initialization_order=0:detect_leaks=0:\
    malloc_context_size=0";

/// One start of a fuzzer.
pub struct Launch {
    pub seconds: u64,
    pub runs: Option<u64>,
    pub max_input_bytes: usize,
    pub random_seed: u32,
    pub has_seeds: bool,
}

impl Launch {
    /// Those that AFL++ and MemRezz have in common.
    pub fn add_options(&self, command: &mut Command, workspace: &Workspace) {
        command.arg("-o").arg(workspace.output()).args(["-V", &self.seconds.to_string()]);
        command.args(self.runs.into_iter().flat_map(|runs| ["-E".to_owned(), runs.to_string()]));
        command.args([
            "-G",
            &self.max_input_bytes.to_string(),
            "-s",
            &self.random_seed.to_string(),
        ]);
    }
}

/// How many runs a fuzzer had made at some time.
#[derive(Clone, Copy)]
pub struct Progress {
    pub runs: f64,
    pub time: SystemTime,
}

/// What a fuzzer says about itself, beyond its progress.
#[derive(Default)]
pub struct Details {
    pub executor: Option<String>,
    pub logged_percent: Option<f64>,
    pub sampling_percent: Option<f64>,
    pub companion_percent: Option<f64>,
    pub companion_bugs: Option<f64>,
    /// The input of each bug that a deep check has reported.
    pub deep_inputs: Option<Vec<PathBuf>>,
}

/// The defaults suit a fuzzer whose output folder is laid out as AFL++'s.
pub trait Fuzzer: Sync {
    fn version(&self, setup: &Setup) -> String;
    fn command(&self, setup: &Setup, workspace: &Workspace, launch: &Launch) -> Result<Command>;
    fn ended_well(&self, status: ExitStatus, workspace: &Workspace) -> bool;

    /// The latest progress published since start-up ended. It is timed by the file, because each
    /// fuzzer starts its own time elsewhere.
    fn progress(&self, workspace: &Workspace) -> Option<Progress> {
        let status = workspace.instance().status().ok().filter(|status| status.figures.runs > 0)?;
        Some(Progress { runs: status.figures.runs as f64, time: status.written })
    }

    fn corpus(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        Ok(workspace.instance().files(Subfolder::Queue))
    }

    fn crashes(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        Ok(workspace.instance().files(Subfolder::Crashes))
    }

    /// The executor alone runs the folder `corpus` for about `seconds`.
    fn replay(
        &self,
        _setup: &Setup,
        _corpus: &Path,
        _seconds: u64,
        _core: usize,
    ) -> Result<Replayed> {
        bail!("this fuzzer has no replay")
    }

    fn details(&self, _workspace: &Workspace) -> Details {
        Details::default()
    }

    /// Whether it stops fuzzing on time, and publishes its last count only after other work.
    fn checks_corpus_at_end(&self) -> bool {
        false
    }

    /// Whether a crash ends the fuzzer, which then has to be started again on its corpus.
    fn stops_at_crash(&self) -> bool {
        false
    }

    /// Takes out of its corpus the inputs that have since failed, at which every later start would
    /// end. Returns whether there were any.
    fn drop_failed_inputs(&self, _workspace: &Workspace) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy)]
pub struct Replayed {
    pub runs_per_second: f64,
    pub footprint: Option<Footprint>,
}

/// A contestant, built for one program.
pub struct Setup<'a> {
    pub fuzzer: &'static dyn Fuzzer,
    pub contestant: &'a Contestant,
    pub toolchain: &'a Toolchain,
    pub target: Target,
    pub cmplog: Option<Target>,
    /// MemRezz's other builds and companions, each with its option.
    pub others: Vec<(&'static str, Target)>,
    /// The one that runs campaigns.
    pub program: PathBuf,
    pub plugin: Option<PathBuf>,
    /// Changes with any binary or setting of the contestant.
    pub identity: String,
}

impl Setup<'_> {
    /// The target, and the builds that may take its place.
    pub fn builds(&self) -> Vec<&Path> {
        let others = self.others.iter().filter(|(option, _)| *option == BUILD_OPTION);
        others.map(|(_, build)| build).chain([&self.target]).map(|build| &*build.path).collect()
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = process::clean_command(program);
        command.envs(&self.contestant.env);
        command
    }

    pub fn version_output(&self) -> String {
        // AFL++ 4.04c prints its version only in its usage, and then fails.
        let output = self.command(&self.program).arg("--version").output();
        String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default()).into_owned()
    }
}
