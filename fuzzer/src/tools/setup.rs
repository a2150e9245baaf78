//! The options that every tool has, and the target that they describe.

use super::terminal::{shown, warn};
use crate::client::{hides_input_from_msan, is_foreign, standalone};
use crate::stop;
use anyhow::{Result, ensure};
use memrezz_emulator::Emulation;
use memrezz_triage::{Runner, Sanitizer, Target};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// How many runs to make at once [default: one for each core]
    #[arg(short = 'j', value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// The time-out for a run
    #[arg(short = 't', value_name = "MS", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The file that the target reads its input from; it is overwritten
    #[arg(short = 'f', value_name = "FILE")]
    input_file: Option<PathBuf>,
    #[command(flatten)]
    emulation: Emulation,
    /// The target and its arguments, with @@ for the input file
    #[arg(last = true, required = true, value_name = "TARGET")]
    command: Vec<OsString>,
}

pub struct Setup {
    pub target: Target,
    pub jobs: usize,
    pub timeout: Duration,
}

impl Setup {
    pub fn new(args: &TargetArgs, inputs: &[PathBuf]) -> Result<Self> {
        let mut target = Target::new(&args.command)?;
        target.input_file = args.input_file.as_deref().map(std::path::absolute).transpose()?;
        args.emulation.apply(&mut target)?;
        if let Some(Ok(file)) = target.input_file.as_ref().map(|file| file.canonicalize()) {
            ensure!(
                !inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == file)),
                "-f would overwrite the input {}; copy that elsewhere first",
                shown(&file)
            );
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = args.jobs.map_or_else(cores, usize::from);
        // Runs cannot share the one file.
        let jobs = if target.input_file.is_some() { 1 } else { jobs };
        Ok(Self { target, jobs, timeout: Duration::from_millis(args.timeout.into()) })
    }

    /// For the tools that also take targets which MemRezz did not build.
    pub fn for_any_build(args: &TargetArgs, inputs: &[PathBuf]) -> Result<Self> {
        let mut setup = Self::new(args, inputs)?;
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
        if Sanitizer::of(&binary).is_none() {
            let program = shown(&target.program);
            warn(&format!(
                "{program} has no sanitizer, so only fatal signals show; build it with memrezz-cc, or add -Q"
            ));
        }
        Ok(setup)
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner { target: &self.target, timeout: self.timeout, must_stop: &stop::is_requested }
    }

    /// What to try when inputs that should crash do not.
    pub fn advice(&self) -> &'static str {
        if self.target.reads_stdin() {
            "if the target reads a file, put @@ among its arguments"
        } else {
            "check that this is the build and the command line that crashed"
        }
    }
}
