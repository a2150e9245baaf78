//! Views of a campaign, and of the machine that runs it.

mod bug;
mod campaign;
mod coverage;
mod doctor;
mod llvm;
mod report;
mod status;
mod text;

pub use llvm::Llvm;

use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the state of a campaign and of each of its instances
    Status(status::Args),
    /// Write a campaign's report as one HTML page, or its bugs as SARIF
    Report(report::Args),
    /// Measure the source coverage of a corpus, as lcov and HTML
    Coverage(coverage::Args),
    /// Check the toolchain and this machine, and run a self-test
    Doctor,
}

impl Command {
    pub fn run(self, llvm: &Llvm) -> Result<ExitCode> {
        let succeeded = |()| ExitCode::SUCCESS;
        match self {
            Self::Status(args) => status::run(&args).map(succeeded),
            Self::Report(args) => report::run(&args).map(succeeded),
            Self::Coverage(args) => coverage::run(&args, llvm).map(succeeded),
            Self::Doctor => doctor::run(llvm),
        }
    }
}
