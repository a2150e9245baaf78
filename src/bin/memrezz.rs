//! Everything around a campaign.

use clap::{Parser, ValueEnum};
use memrezz_driver::Toolchain;
use memrezz_experiment::{ExperimentCommand, SubjectCommand};
use memrezz_fuzzer::{agreement, throughput, tools};
use memrezz_insight::Llvm;
use std::path::PathBuf;
use std::process::ExitCode;

const COULD_NOT_RUN: u8 = 2;
const LLVM: Llvm =
    Llvm { major: env!("MEMREZZ_LLVM_MAJOR"), programs: env!("MEMREZZ_LLVM_PROGRAMS") };

macro_rules! carried {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

static EMULATOR: memrezz_emulator::Files = memrezz_emulator::Files {
    plugin: carried!("qemu-plugin.so"),
    guests: [
        [carried!("guest-x86_64-plain.so"), carried!("guest-x86_64-checks.so")],
        [carried!("guest-aarch64-plain.so"), carried!("guest-aarch64-checks.so")],
    ],
};

/// Tools around MemRezz's compiler and fuzzer
#[derive(Parser)]
#[command(name = "memrezz", version)]
enum Command {
    #[command(flatten)]
    Tool(tools::Command),
    #[command(flatten)]
    Insight(memrezz_insight::Command),
    /// Run a program that was not built with memrezz-cc under QEMU, and check its use of the heap
    Emulate(memrezz_emulator::Args),
    /// Build, test and reproduce the real programs that MemRezz has recipes for
    #[command(subcommand)]
    Subject(SubjectCommand),
    /// Compare fuzzers and their settings
    #[command(subcommand)]
    Experiment(ExperimentCommand),
    /// Print where a file that MemRezz carries can be found
    Path { file: Carried },
    /// Measure how fast an executor replays a corpus
    Throughput(throughput::Args),
    /// Check that a corpus runs alike under the snapshot and fork executors
    CompareExecutors(agreement::Args),
}

#[derive(Clone, Copy, ValueEnum)]
enum Carried {
    /// The plugin, for AFL_CUSTOM_MUTATOR_LIBRARY
    AflPlugin,
    /// The folder of the header for other custom mutators
    AflInclude,
}

impl Carried {
    fn unpack(self) -> anyhow::Result<PathBuf> {
        const PLUGIN: &str = "memrezz-afl.so";
        let folder = Toolchain {
            llvm_major: env!("MEMREZZ_LLVM_MAJOR"),
            llvm_programs: env!("MEMREZZ_LLVM_PROGRAMS"),
            identity: env!("MEMREZZ_PLUGIN_IDENTITY"),
            files: &[
                (PLUGIN, carried!("memrezz-afl.so")),
                ("memrezz-afl.h", carried!("memrezz-afl.h")),
            ],
        }
        .unpack()?;
        Ok(match self {
            Self::AflPlugin => folder.join(PLUGIN),
            Self::AflInclude => folder,
        })
    }
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Command::parse() {
        Command::Tool(command) => command.run(),
        Command::Insight(command) => command.run(&LLVM),
        Command::Emulate(arguments) => {
            memrezz_emulator::run(&arguments, &EMULATOR).map(|never| match never {})
        }
        Command::Subject(command) => command.run().map(succeeded),
        Command::Experiment(command) => command.run().map(succeeded),
        Command::Path { file } => {
            file.unpack().map(|path| println!("{}", path.display())).map(succeeded)
        }
        Command::Throughput(arguments) => throughput::run(arguments).map(succeeded),
        Command::CompareExecutors(arguments) => agreement::run(arguments),
    };
    result.unwrap_or_else(|error| {
        eprintln!("memrezz: {}", memrezz_triage::printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}
