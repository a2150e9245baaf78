//! Everything around a campaign.

mod carried;
mod doctor;
mod examples;
mod setup;

use carried::{Carried, EMULATOR};
use clap::{CommandFactory, FromArgMatches, Parser};
use memrezz_corpus::{distill, executor_comparison, throughput};
use memrezz_experiment::{ExperimentCommand, SubjectCommand};
use memrezz_report::{Llvm, blockers, coverage, report, status};
use memrezz_target::emulation;
use memrezz_target::terminal::{printable, say};
use memrezz_target::tool::COULD_NOT_RUN;
use memrezz_triage::{minimize, replay, triage};
use std::path::PathBuf;
use std::process::ExitCode;

const LLVM: Llvm =
    Llvm { major: env!("MEMREZZ_LLVM_MAJOR"), programs: env!("MEMREZZ_LLVM_PROGRAMS") };

/// Tools around MemRezz's compiler and fuzzer
#[derive(Parser)]
#[command(name = "memrezz", version)]
enum Command {
    /// Fuzz several harnesses within one budget; the status is 1 if there is an open bug
    Batch(memrezz_batch::Args),
    /// Run files or folders of inputs; the status is 1 if any fails
    Replay(replay::Args),
    /// Group any fuzzer's crashes into one folder for each bug; the status is 1 if there is any
    Triage(triage::Args),
    /// Shrink an input, keeping its bug
    Minimize(minimize::Args),
    /// Shrink a corpus, keeping what a strategy sees; the status is 1 if any input fails
    Distill(distill::Args),
    /// Show the state of a campaign and of each of its instances
    Status(status::Args),
    /// Say where a campaign is stuck, and what would get it further
    Blockers(blockers::Args),
    /// Write a campaign's report as one HTML page, or its bugs as SARIF
    Report(report::Args),
    /// Measure the source coverage of a corpus, as lcov and HTML
    Coverage(coverage::Args),
    /// Check the toolchain and this machine, and run a self-test; or say how a target would be run
    Doctor(doctor::Args),
    /// Run a program that was not built with memrezz-cc under QEMU, and check its use of the heap
    Emulate(emulation::Args),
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
    CompareExecutors(executor_comparison::Args),
    /// What a campaign runs to talk to its other hosts
    #[command(hide = true)]
    Fleet(memrezz_fleet::Args),
    /// What --known runs to copy a store's bugs; it prints their folder
    #[command(hide = true)]
    Mirror { store: PathBuf },
}

fn command() -> clap::Command {
    examples::add(Command::command())
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    memrezz_target::verdict::use_llvm(LLVM.programs.as_ref());
    memrezz_driver::second_name::try_beside_this_program();
    let parsed = Command::from_arg_matches(&command().get_matches());
    let result = match parsed.unwrap_or_else(|error| error.exit()) {
        Command::Batch(args) => memrezz_batch::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Triage(args) => triage::run(&args),
        Command::Minimize(args) => minimize::run(&args),
        Command::Distill(args) => distill::run(&args),
        Command::Status(args) => status::run(&args).map(succeeded),
        Command::Blockers(args) => blockers::run(&args).map(succeeded),
        Command::Report(args) => report::run(&args).map(succeeded),
        Command::Coverage(args) => coverage::run(&args, &LLVM).map(succeeded),
        Command::Doctor(args) => doctor::run(&args, &LLVM),
        Command::Emulate(args) => emulation::run(&args, &EMULATOR).map(|never| match never {}),
        Command::Subject(command) => command.run().map(succeeded),
        Command::Experiment(command) => command.run().map(succeeded),
        Command::Setup(args) => setup::run(&args, command()).map(succeeded),
        Command::Path { file } => {
            file.unpack().map(|path| say(&path.to_string_lossy())).map(succeeded)
        }
        Command::Fleet(args) => memrezz_fleet::run(&args).map(succeeded),
        Command::Mirror { store } => {
            memrezz_fleet::mirror_if_store(&store, memrezz_fleet::Extent::Findings)
                .map(|mirror| say(&mirror.map_or(store, |it| it.folder).to_string_lossy()))
                .map(succeeded)
        }
        Command::Throughput(args) => throughput::run(&args),
        Command::CompareExecutors(args) => executor_comparison::run(&args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("memrezz: {}", printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}
