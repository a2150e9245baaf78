//! The options that every tool has, and the target that they describe.

use super::deep::DeepOptions;
use super::parallel;
use crate::cleanup::Cleanup;
use crate::emulation::Emulation;
use crate::foreign::{hides_input_from_msan, is_foreign, standalone};
use crate::memory::MemoryLimit;
use crate::process::{REPLAY_TIMEOUT, Runner, SharedSigns};
use crate::sanitizers::Sanitizer;
use crate::target::Target;
use crate::terminal::{counted, shown, warn};
use crate::verdict::Verdict;
use crate::{checks, inputs, stop};
use anyhow::{Result, ensure};
use memrezz_abi::deep::Checks;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

// Campaigns share these.
#[derive(clap::Args)]
pub struct RunOptions {
    /// Limit the memory that a run holds allocated, or none [default: 2048, or less on a small
    /// machine]
    #[arg(short = 'm', value_name = "MB")]
    pub memory_limit: Option<MemoryLimit>,

    /// The extension of the file at @@, for a target that goes by it
    #[arg(short = 'e', value_name = "EXT", value_parser = parse_extension, conflicts_with = "input_file")]
    extension: Option<String>,

    #[command(flatten)]
    socket: Socket,

    /// Leave the files that runs create, even where they affect later runs
    #[arg(long)]
    keep_files: bool,

    /// Go on even if the target never reads its input, or its code has no checks
    #[arg(long)]
    pub allow_untested: bool,
}

#[derive(clap::Args, Default)]
pub struct Socket {
    /// Give the input to a server, on its first connection or as its first datagram. No port is opened
    #[arg(long)]
    socket: bool,
}

impl Socket {
    pub fn apply(&self, mut target: Target) -> Result<Target> {
        target.use_socket_if(self.socket || target.uses_socket).and(Ok(target))
    }
}

impl RunOptions {
    /// For so many runs at once.
    pub fn apply(&self, target: &mut Target, jobs: usize) -> Result<()> {
        ensure!(
            self.extension.is_none() || target.has_placeholder(),
            "-e names the file at @@, which the target's arguments lack; add @@, or leave out -e"
        );
        target.input_extension = self.extension.clone();
        target.memory_limit = self.memory_limit.unwrap_or_else(|| MemoryLimit::protective(jobs));
        target.keeps_files = self.keep_files;
        target.use_socket_if(self.socket.socket)
    }
}

fn parse_extension(text: &str) -> Result<String, &'static str> {
    let extension = text.strip_prefix('.').unwrap_or(text);
    let is_valid = (1..=64).contains(&extension.len()) && !extension.contains('/');
    is_valid.then(|| extension.to_owned()).ok_or("give the end of a file's name, such as png")
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// How many runs to make at once [default: one for each core]
    #[arg(short = 'j', value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// The time-out for a run
    #[arg(short = 't', value_name = "MS", default_value_t = REPLAY_TIMEOUT.as_millis() as u32, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The file that the target reads its input from
    #[arg(short = 'f', value_name = "FILE")]
    input_file: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    emulation: Emulation,
    /// The target and its arguments, with @@ for the input file
    #[arg(last = true, required = true, value_name = "TARGET")]
    command: Vec<OsString>,
}

pub struct Setup {
    pub target: Target,
    jobs: usize,
    pub timeout: Duration,
    allows_untested: bool,
    lacks_sanitizer: bool,
    deep_checks: Checks,
    signs: SharedSigns,
    _cleanup: Cleanup,
}

impl Setup {
    /// No thread may have been started. `output` is where the tool may leave a draft.
    pub fn new(args: &TargetArgs, inputs: &[PathBuf], output: Option<&Path>) -> Result<Self> {
        let mut target = Target::new(&args.command)?;
        target.input_file = args.input_file.as_deref().map(std::path::absolute).transpose()?;
        args.emulation.apply(&mut target)?;
        inputs::ensure_spared(&target, inputs.iter())?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = args.jobs.map_or_else(cores, usize::from);
        // Runs cannot share the one file.
        let jobs = if target.input_file.is_some() { 1 } else { jobs };
        // A limit that fell with the number of cores would fail inputs that a campaign has passed.
        args.run.apply(&mut target, 1)?;
        Ok(Self {
            _cleanup: Cleanup::start(output, target.input_file.as_deref())?,
            target,
            jobs,
            timeout: Duration::from_millis(args.timeout.into()),
            allows_untested: args.run.allow_untested,
            lacks_sanitizer: false,
            deep_checks: Checks::NONE,
            signs: SharedSigns::default(),
        })
    }

    /// For the tools that also take targets which MemRezz did not build.
    pub fn for_any_build(
        args: &TargetArgs,
        inputs: &[PathBuf],
        output: Option<&Path>,
    ) -> Result<Self> {
        let mut setup = Self::new(args, inputs, output)?;
        let target = &mut setup.target;
        let binary = std::fs::read(&target.program).unwrap_or_default();
        *target = standalone(target, &binary);
        if !is_foreign(target, &binary) {
            return Ok(setup);
        }
        if hides_input_from_msan(&binary) {
            warn(
                "AFL++'s driver makes MSan take the input itself for uninitialised; link the harness with clang's -fsanitize=memory,fuzzer",
            );
        }
        setup.lacks_sanitizer = Sanitizer::of(&binary).is_none();
        Ok(setup)
    }

    /// For the tools that judge inputs.
    pub fn with_deep_checks(self, deep: &DeepOptions) -> Self {
        if self.target.is_emulated() || !self.target.has_runtime {
            deep.warning_if_lacking().into_iter().for_each(warn);
        }
        Self { deep_checks: deep.checks(), ..self }
    }

    pub fn runner(&self) -> Runner<'_> {
        let Self { ref target, timeout, ref signs, deep_checks, .. } = *self;
        Runner { target, timeout, must_stop: &stop::is_requested, signs, deep_checks }
    }

    /// For before a tool says that all is well. `samples` are run if no run has read its input yet.
    pub fn ensure_tested(&self, samples: &[Vec<u8>]) -> Result<()> {
        if self.allows_untested {
            return Ok(());
        }
        if self.lacks_sanitizer {
            return Err(checks::refusal(&format!(
                "{} has no sanitizer, so only fatal signals show; build it with memrezz-cc, or add -Q",
                shown(&self.target.program)
            )));
        }
        checks::ensure_tested(&Runner { deep_checks: Checks::NONE, ..self.runner() }, samples)
    }

    /// How many runs to make at once. Those that create the same files must take turns.
    pub fn jobs(&self) -> usize {
        if self.signs.get().shares_files { 1 } else { self.jobs }
    }

    /// As [`parallel::map`]. If runs turn out to share files, it begins again with one at a time.
    pub fn map<T: Sync, R: Send>(
        &self,
        job: &'static str,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        loop {
            let jobs = self.jobs();
            let guarded = |item: &T| (self.jobs() == jobs).then(|| work(item)).transpose();
            let results = parallel::map(job, items, jobs, || Ok(guarded))?;
            if self.jobs() == jobs {
                return Ok(results.into_iter().flatten().collect());
            }
        }
    }

    /// The verdict on each input. If all pass, the target must have been tested.
    pub fn judge_all(
        &self,
        job: &'static str,
        inputs: &[PathBuf],
        judge: impl Fn(Runner, &Path) -> Result<Verdict> + Sync,
    ) -> Result<Vec<Verdict>> {
        let verdicts = self.map(job, inputs, |path| judge(self.runner(), path))?;
        if let count @ 1.. = self.signs.get().unfinished_deep_runs {
            warn(&format!(
                "{} ended early, for time or stack or because frames were moved; to see why, run the target with MEMREZZ_OPTIONS=deep_checks=all",
                counted(count, "deep run")
            ));
        }
        if verdicts.iter().all(|verdict| *verdict == Verdict::Passed) {
            self.ensure_tested(&[])?;
        }
        Ok(verdicts)
    }

    /// What to try when inputs that should crash do not.
    pub fn advice(&self) -> &'static str {
        if self.target.reads_stdin() && !self.target.uses_socket {
            "if the target reads a file, put @@ among its arguments"
        } else {
            "check that this is the build and the command line that crashed"
        }
    }
}
