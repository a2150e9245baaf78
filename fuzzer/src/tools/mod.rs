//! Commands that run a target on stored inputs.

use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {}
    }
}
