//! Views of a campaign, and of the machine that runs it.

use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {}
    }
}
