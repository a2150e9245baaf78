//! libFuzzer's command line, on MemRezz's engine. Its files, its statuses and the lines that
//! scripts parse are libFuzzer's.

/// Writes a line to stderr. A closed one is no reason to stop.
macro_rules! tell {
    ($($format:tt)*) => {{
        let line = memrezz_target::terminal::printable(&format!($($format)*)) + "\n";
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

mod artifacts;
mod files;
mod finding;
mod flags;
mod fuzz;
mod harness;
mod jobs;
mod merge;
mod minimize;
mod progress;
mod replayer;

use anyhow::Result;
use artifacts::Artifacts;
use flags::Flags;
use harness::Harness;
use memrezz_abi::libfuzzer::HANDOVER;
use memrezz_target::stop;
use std::process::ExitCode;

/// libFuzzer's statuses that no flag sets.
mod status {
    pub const COULD_NOT_RUN: u8 = 1;
    pub const OUT_OF_MEMORY: u8 = 71;
    pub const INTERRUPTED: u8 = 72;
}

/// What every mode works with.
struct Job {
    harness: Harness,
    flags: Flags,
    artifacts: Artifacts,
}

pub fn is_started_by_harness() -> bool {
    std::env::args_os().nth(1).is_some_and(|argument| argument == HANDOVER)
}

pub fn main() -> ExitCode {
    let status = run();
    if stop::is_interrupted() {
        tell!("=={}== libFuzzer: run interrupted; exiting", std::process::id());
        return status::INTERRUPTED.into();
    }
    status
        .unwrap_or_else(|error| {
            tell!("ERROR: {error:#}");
            status::COULD_NOT_RUN
        })
        .into()
}

fn run() -> Result<u8> {
    let harness = Harness::from_arguments(std::env::args_os())?;
    let flags = Flags::parse(&harness.arguments, harness.may_read_flags)?;
    if flags.is_on("help") {
        tell!("{}", flags::help(&harness.name.to_string_lossy()));
        return Ok(0);
    }
    flags.notes.iter().for_each(|note| tell!("{note}"));
    let job = &Job { artifacts: Artifacts::new(&flags)?, harness, flags };
    let (flags, paths) = (&job.flags, &job.flags.paths);
    if flags.is_on("jobs") {
        jobs::run(job)
    } else if flags.is_on("minimize_crash") || flags.is_on("cleanse_crash") {
        minimize::run(job)
    } else if flags.is_on("merge") || flags.is_on("set_cover_merge") {
        merge::run(job)
    } else if !paths.is_empty() && paths.iter().all(|path| path.exists() && !path.is_dir()) {
        files::run(job)
    } else {
        fuzz::run(job)
    }
}
