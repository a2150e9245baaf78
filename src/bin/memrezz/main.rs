//! Everything around a campaign.

mod carried;
mod examples;
mod setup;

use carried::{Carried, EMULATOR};
use clap::{CommandFactory, FromArgMatches, Parser};
use memrezz_experiment::{ExperimentCommand, SubjectCommand};
use memrezz_fuzzer::{agreement, throughput, tools};
use memrezz_report::Llvm;
use memrezz_triage::{printable, say};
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
    Insight(memrezz_report::Command),
    /// Run a program that was not built with memrezz-cc under QEMU, and check its use of the heap
    Emulate(memrezz_emulator::Args),
    /// Build, test and reproduce the real programs that MemRezz has recipes for
    #[command(subcommand)]
    Subject(SubjectCommand),
    /// Compare fuzzers and their settings
    #[command(subcommand)]
    Experiment(ExperimentCommand),
    /// Complete an install with memrezz-c++, man pages and shell completions
    Setup(setup::Args),
    /// Print where a file that MemRezz carries can be found
    Path { file: Carried },
    /// Measure how fast an executor replays a corpus
    Throughput(throughput::Args),
    /// Check that a corpus runs alike under the snapshot and fork executors
    CompareExecutors(agreement::Args),
}

fn command() -> clap::Command {
    examples::add(Command::command())
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    memrezz_triage::use_llvm(LLVM.programs.as_ref());
    memrezz_driver::second_name::try_beside_this_program();
    let parsed = Command::from_arg_matches(&command().get_matches());
    let result = match parsed.unwrap_or_else(|error| error.exit()) {
        Command::Tool(command) => command.run(),
        Command::Insight(command) => command.run(&LLVM),
        Command::Emulate(arguments) => {
            memrezz_emulator::run(&arguments, &EMULATOR).map(|never| match never {})
        }
        Command::Subject(command) => command.run().map(succeeded),
        Command::Experiment(command) => command.run().map(succeeded),
        Command::Setup(arguments) => setup::run(&arguments, command()).map(succeeded),
        Command::Path { file } => {
            file.unpack().map(|path| say(&path.to_string_lossy())).map(succeeded)
        }
        Command::Throughput(arguments) => throughput::run(arguments).map(succeeded),
        Command::CompareExecutors(arguments) => agreement::run(arguments),
    };
    result.unwrap_or_else(|error| {
        eprintln!("memrezz: {}", printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}
