//! `memrezz doctor`.

mod finding;
mod machine;
mod self_test;
mod target;

use anyhow::Result;
use finding::Finding;
use memrezz_report::Llvm;
use memrezz_target::Target;
use memrezz_target::terminal::say;
use memrezz_target::tool::{Socket, output_of};
use self_test::SelfTest;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    socket: Socket,
    /// In place of the self-test: a target and its arguments, with @@ for the input file
    #[arg(last = true, value_name = "TARGET", required_if_eq("socket", "true"))]
    command: Vec<OsString>,
}

pub fn run(args: &Args, llvm: &Llvm) -> Result<ExitCode> {
    let mut is_healthy = true;
    let mut show = |name: &str, finding: Result<Finding>| {
        let passed = finding.is_ok();
        let (verdict, text) = match finding {
            Ok(Finding::Fine(text)) => ("ok", text),
            Ok(Finding::Note(text)) => ("note", text),
            Err(error) => ("FAILED", format!("{error:#}")),
        };
        say(&format!("{verdict:<8}{name:<17}{text}"));
        is_healthy &= passed;
        passed
    };
    for name in ["llvm-symbolizer", "llvm-profdata", "llvm-cov"] {
        show(name, check_tool(llvm, name));
    }
    show("cores", Ok(machine::cores()));
    show("core_pattern", Ok(machine::core_pattern()));
    show("/dev/shm", Ok(machine::shared_memory()));

    let test = SelfTest::new()?;
    if !args.command.is_empty() {
        match Target::new(&args.command).and_then(|it| target::examine(&args.socket.apply(it)?)) {
            Ok(findings) => findings.into_iter().for_each(|(name, it)| _ = show(name, Ok(it))),
            Err(error) => _ = show("target", Err(error)),
        }
    } else if show("clang", test.compiler()) {
        if show("compile C", test.compile_c()) {
            show("detect", test.detect());
            if show("fuzz", test.fuzz()) {
                show("snapshots", test.snapshots());
            }
        }
        show("compile C++", test.compile_cxx());
        show("coverage", test.coverage(llvm));
    }
    say(if is_healthy {
        "MemRezz is ready."
    } else {
        "MemRezz is not ready; see what failed above."
    });
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check_tool(llvm: &Llvm, name: &str) -> Result<Finding> {
    let path = llvm.tool(name)?;
    output_of(Command::new(&path).arg("--help"))?;
    Ok(Finding::Fine(path.display().to_string()))
}
