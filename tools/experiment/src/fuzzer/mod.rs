//! How to drive each fuzzer, behind one interface.

mod afl;
mod libfuzzer;
mod memrezz;
mod own_command;
mod replay;
mod stats_file;
pub mod workspace;

use crate::cache::Cache;
use crate::plan::{Contestant, Entry, FuzzerKind};
use crate::subject::{Builder, Target, Toolchain};
use crate::{digest, process};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;
use workspace::Workspace;

const BUILD_OPTION: &str = "--build";
/// The options that `afl-fuzz` gives ASan, for the tools that would choose slower ones.
const ASAN_OPTIONS: &str = "detect_odr_violation=0:abort_on_error=1:symbolize=0:\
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
}

/// The defaults suit a fuzzer whose output folder is laid out as AFL++'s.
pub trait Fuzzer: Sync {
    fn version(&self, setup: &Setup) -> String;
    fn command(&self, setup: &Setup, workspace: &Workspace, launch: &Launch) -> Result<Command>;
    fn ended_well(&self, status: ExitStatus, workspace: &Workspace) -> bool;

    /// The latest progress published since start-up ended.
    fn progress(&self, workspace: &Workspace) -> Option<Progress> {
        stats_file::progress(workspace)
    }

    fn corpus(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        stats_file::inputs(workspace, "queue")
    }

    fn crashes(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        stats_file::inputs(workspace, "crashes")
    }

    /// Runs per second when the executor alone runs the folder `corpus` for about `seconds`.
    fn replay(&self, _setup: &Setup, _corpus: &Path, _seconds: u64, _core: usize) -> Result<f64> {
        bail!("this fuzzer has no replay")
    }

    fn details(&self, _workspace: &Workspace) -> Details {
        Details::default()
    }

    /// Whether a crash ends the fuzzer, which then has to be started again on its corpus.
    fn stops_at_crash(&self) -> bool {
        false
    }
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
    program: PathBuf,
    plugin: Option<PathBuf>,
    /// Changes with any binary or setting of the contestant.
    pub identity: String,
}

impl<'a> Setup<'a> {
    /// The target, and the builds that may take its place.
    pub fn builds(&self) -> Vec<&Path> {
        let others = self.others.iter().filter(|(option, _)| *option == BUILD_OPTION);
        others.map(|(_, build)| build).chain([&self.target]).map(|build| &*build.path).collect()
    }

    pub fn build(
        cache: &Cache,
        toolchains: &'a BTreeMap<String, Toolchain>,
        entry: &Entry,
        contestant: &'a Contestant,
    ) -> Result<Self> {
        let fuzzer: &dyn Fuzzer = match contestant.fuzzer {
            FuzzerKind::Memrezz => &memrezz::Memrezz,
            FuzzerKind::Afl => &afl::Afl,
            FuzzerKind::Libfuzzer => &libfuzzer::Libfuzzer,
            FuzzerKind::Command => &own_command::OwnCommand,
        };
        let build = |name: &String| {
            Builder::new(cache, &entry.recipe, &toolchains[name], 1).program(&entry.program)
        };
        let toolchain = &toolchains[contestant.toolchain.get_ref()];
        let target = build(contestant.toolchain.get_ref())?;
        let cmplog = contestant.cmplog.as_ref().map(|name| build(name.get_ref())).transpose()?;
        let builds = contestant.builds.iter().map(|name| (BUILD_OPTION, name));
        let others = builds.chain(contestant.companions.iter().map(|name| ("-w", name)));
        let others = others.map(|(option, name)| Ok((option, build(name.get_ref())?)));
        let others = others.collect::<Result<Vec<_>>>()?;
        let home =
            contestant.afl_from.as_ref().map_or(toolchain, |name| &toolchains[name.get_ref()]);
        let program = match contestant.fuzzer {
            // An emulated target's compiler has nothing to do with MemRezz.
            FuzzerKind::Memrezz if contestant.args.iter().any(|arg| arg == "-Q") => {
                process::find_program("memrezz-fuzz")?
            }
            FuzzerKind::Memrezz => home.sibling("memrezz-fuzz")?,
            FuzzerKind::Afl => home.sibling("afl-fuzz")?,
            FuzzerKind::Libfuzzer => target.path.clone(),
            FuzzerKind::Command => process::find_program(&contestant.args[0])?,
        };
        let plugin = contestant.plugin.then(|| afl::plugin(toolchain)).transpose()?;
        let identity = digest::key(&(
            contestant.fuzzer,
            digest::of_file(&program)?,
            &target.identity,
            cmplog.as_ref().map(|target| &target.identity),
            &contestant.args,
            &contestant.env,
        ));
        let identity = match &plugin {
            Some(plugin) => digest::key(&(identity, digest::of_file(plugin)?)),
            None => identity,
        };
        let identity = others
            .iter()
            .fold(identity, |all, (option, other)| digest::key(&(all, option, &other.identity)));
        Ok(Self {
            fuzzer,
            contestant,
            toolchain,
            target,
            cmplog,
            others,
            program,
            plugin,
            identity,
        })
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = process::clean_command(program);
        command.envs(&self.contestant.env);
        command
    }

    fn version_output(&self) -> String {
        // AFL++ 4.04c prints its version only in its usage, and then fails.
        let output = self.command(&self.program).arg("--version").output();
        String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default()).into_owned()
    }
}
