//! Campaigns.
//!
//! A session runs one campaign for each instance. A campaign takes turns: the schedule picks an
//! entry, mutants of it are screened in batches through the [`client`], and those with news are
//! run again, judged by the feedback, and kept. Crashes go to triage on another thread.

pub mod agreement;
pub mod approaches;
mod campaign;
mod checks;
mod choice;
pub mod client;
mod companions;
mod confirmer;
pub mod cores;
mod cost;
mod display;
mod events;
mod executor;
pub mod history;
mod inputs;
mod link;
pub mod loaded;
mod logging;
mod minimizing;
mod mutate;
mod options;
mod output;
mod peers;
mod programs;
mod run_options;
mod saved_state;
mod schedule;
mod session;
mod site_table;
mod stamps;
mod stats;
pub mod stop;
mod switching;
pub mod throughput;
pub mod tools;
pub mod triaged;

use clap::{CommandFactory, Parser};
use nix::sys::resource::{Resource, getrlimit};
use std::io::Write;
use std::process::ExitCode;

const FOUND_BUG: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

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
    match session::run(&options::Options::parse(), companion_server) {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_failures) => ExitCode::from(FOUND_BUG),
        Err(error) => {
            // The status must hold even if the log is on the disk that has filled up.
            let text = memrezz_triage::printable(&format!("{error:#}"));
            let _ = writeln!(std::io::stderr(), "memrezz-fuzz: {text}");
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}
