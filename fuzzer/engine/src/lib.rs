//! The engine of `memrezz-fuzz`.
//!
//! A session runs one campaign for each instance. A campaign takes turns: it picks an entry of the
//! corpus, and hands it to each of its stages. They make inputs, and the evaluator keeps those with
//! novelty and sends crashes to triage on another thread.

mod baselines;
mod campaign;
mod clock;
mod corpus;
mod display;
mod evaluator;
mod events;
mod instance;
mod meter;
mod mutate;
mod options;
mod programs;
mod session;
mod stage;
mod stages;
mod start_up;
mod state;
#[cfg(test)]
mod tests;
mod triage;

pub use events::{Audience, Event};
pub use options::{LibfuzzerRules, Options};
pub use session::run;
pub use start_up::FailedAtStart;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use display::Display;
use memrezz_target::seed_archive;
use memrezz_target::terminal::printable;
use memrezz_target::tool::{COULD_NOT_RUN, status};

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

/// The command line of `memrezz-fuzz`, for its man page and its completions.
pub fn command() -> clap::Command {
    Options::command()
}

/// The whole of `memrezz-fuzz`. `companion_server` is the library to preload into companions.
pub fn main(companion_server: &'static [u8]) -> ExitCode {
    match fuzz(Options::parse(), companion_server) {
        Ok(failures) => status(failures > 0),
        Err(error) => {
            // The status must hold even if the log is on the disk that has filled up.
            let text = printable(&format!("{error:#}"));
            let _ = writeln!(std::io::stderr(), "memrezz-fuzz: {text}");
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

/// Returns [`Options::failures`] at the end.
fn fuzz(mut options: Options, companion_server: &'static [u8]) -> Result<usize> {
    options.check()?;
    options.fetch_known()?;
    let options = &Arc::new(options);
    let target = options.target()?;
    let seeds = seed_archive::list(&options.seed_paths())?;
    let mut display = Display::new(options, &target);
    session::run(options, &target, &seeds, companion_server, &mut display)?;
    display.finish();
    Ok(options.failures())
}
