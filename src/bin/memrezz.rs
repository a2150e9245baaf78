//! Everything around a campaign.

use clap::Parser;
use memrezz_experiment::{ExperimentCommand, SubjectCommand};
use memrezz_fuzzer::{agreement, throughput, tools};
use memrezz_insight::Llvm;
use std::process::ExitCode;

const COULD_NOT_RUN: u8 = 2;
const LLVM: Llvm =
    Llvm { major: env!("MEMREZZ_LLVM_MAJOR"), programs: env!("MEMREZZ_LLVM_PROGRAMS") };

/// Tools around MemRezz's compiler and fuzzer
#[derive(Parser)]
#[command(name = "memrezz", version)]
enum Command {
    #[command(flatten)]
    Tool(tools::Command),
    #[command(flatten)]
    Insight(memrezz_insight::Command),
    /// Build, test and reproduce the real programs that MemRezz has recipes for
    #[command(subcommand)]
    Subject(SubjectCommand),
    /// Compare fuzzers and their settings
    #[command(subcommand)]
    Experiment(ExperimentCommand),
    /// Measure how fast an executor replays a corpus
    Throughput(throughput::Args),
    /// Check that a corpus runs alike under the snapshot and fork executors
    CompareExecutors(agreement::Args),
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Command::parse() {
        Command::Tool(command) => command.run(),
        Command::Insight(command) => command.run(&LLVM),
        Command::Subject(command) => command.run().map(succeeded),
        Command::Experiment(command) => command.run().map(succeeded),
        Command::Throughput(arguments) => throughput::run(arguments).map(succeeded),
        Command::CompareExecutors(arguments) => agreement::run(arguments),
    };
    result.unwrap_or_else(|error| {
        eprintln!("memrezz: {}", memrezz_triage::printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}
