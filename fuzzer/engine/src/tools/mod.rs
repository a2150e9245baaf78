//! Commands that run a target on stored inputs.

mod cover;
mod distill;
pub mod finder;
mod minimize;
pub mod parallel;
mod replay;
pub mod setup;
pub mod terminal;
mod triage;

use crate::{FOUND_BUG, stop};
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run files or folders of inputs; the status is 1 if any fails
    Replay(replay::Args),
    /// Group any fuzzer's crashes into one folder for each bug; the status is 1 if there is any
    Triage(triage::Args),
    /// Shrink an input, keeping its bug
    Minimize(minimize::Args),
    /// Shrink a corpus, keeping what a strategy sees; the status is 1 if any input fails
    Distill(distill::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        stop::request_on_signals()?;
        match self {
            Self::Replay(args) => replay::run(&args),
            Self::Triage(args) => triage::run(&args),
            Self::Minimize(args) => minimize::run(&args),
            Self::Distill(args) => distill::run(&args),
        }
    }
}

fn status(has_failures: bool) -> ExitCode {
    if has_failures { ExitCode::from(FOUND_BUG) } else { ExitCode::SUCCESS }
}
