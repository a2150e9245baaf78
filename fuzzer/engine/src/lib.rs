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

use clap::{CommandFactory, Parser};
use memrezz_target::terminal::printable;
use memrezz_target::tool::{COULD_NOT_RUN, status};
use nix::sys::resource::{Resource, getrlimit};
use std::io::Write;
use std::process::ExitCode;

/// The command line of `memrezz-fuzz`, for its man page and its completions.
pub fn command() -> clap::Command {
    options::Options::command()
}

/// The whole of `memrezz-fuzz`. `companion_server` is the library to preload into companions.
pub fn main(companion_server: &'static [u8]) -> ExitCode {
    if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit != nix::libc::RLIM_INFINITY) {
        // SAFETY: takes constants. Each thread's own arena would take 64 MiB of the limit.
        unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
    }
    match session::run(options::Options::parse(), companion_server) {
        Ok(failures) => status(failures > 0),
        Err(error) => {
            // The status must hold even if the log is on the disk that has filled up.
            let text = printable(&format!("{error:#}"));
            let _ = writeln!(std::io::stderr(), "memrezz-fuzz: {text}");
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}
