//! Takes a program with a known bug through MemRezz's own commands, as a user would.

use super::finding::Finding;
use anyhow::{Context, Result, ensure};
use memrezz_output::Output;
use memrezz_report::Llvm;
use memrezz_target::tool::output_of;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

const SOURCE: &str = include_str!("self_test.c");
const BUG: &str = "heap-buffer-overflow";
/// The user's settings for their own targets, which would change what the test means.
const SETTINGS: [&str; 5] = [
    "MEMREZZ_SANITIZER",
    "MEMREZZ_FEEDBACK",
    "MEMREZZ_COVERAGE",
    "MEMREZZ_OPTIONS",
    "MEMREZZ_DEBUG",
];

pub struct SelfTest {
    folder: TempDir,
    /// This program, beside which the other commands lie.
    memrezz: PathBuf,
}

impl SelfTest {
    pub fn new() -> Result<Self> {
        let folder =
            tempfile::tempdir().context("cannot create a temporary folder; check TMPDIR")?;
        for (name, text) in [("test.c", SOURCE), ("crashing", "bug"), ("harmless", "fine")] {
            fs::write(folder.path().join(name), text)?;
        }
        Ok(Self { folder, memrezz: std::env::current_exe()? })
    }

    pub fn compiler(&self) -> Result<Finding> {
        let version = output_of(&mut self.own("memrezz-cc", "--version")?)?;
        Ok(fine(version.lines().next().unwrap_or_default()))
    }

    pub fn compile_c(&self) -> Result<Finding> {
        output_of(&mut self.own("memrezz-cc", "-O1 test.c -o test")?)?;
        Ok(fine("with the pass and the runtime"))
    }

    pub fn compile_cxx(&self) -> Result<Finding> {
        output_of(&mut self.own("memrezz-c++", "-include vector -x c++ test.c -o test-cxx")?)?;
        Ok(fine("with the standard library"))
    }

    pub fn detect(&self) -> Result<Finding> {
        let run = |input| {
            let mut test = self.command(self.folder.path().join("test"));
            let output = test.stdin(File::open(self.folder.path().join(input))?).output();
            let output = output
                .context("cannot run a program in TMPDIR; set it to a folder that allows that")?;
            anyhow::Ok((output.status, String::from_utf8_lossy(&output.stderr).into_owned()))
        };
        let (status, text) = run("harmless")?;
        ensure!(status.success(), "a correct run failed ({status}): {text}");
        let (status, text) = run("crashing")?;
        ensure!(text.contains(BUG), "an overflow went unreported ({status}): {text}");
        ensure!(text.contains("test.c:"), "reports have no source lines; install llvm-symbolizer");
        Ok(fine("a one-byte overflow, with its source line"))
    }

    pub fn fuzz(&self) -> Result<Finding> {
        let output =
            self.own("memrezz-fuzz", "-o out -s 1 -V 60 --until-bug -- ./test")?.output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.code() == Some(1),
            "no bug was found ({}) {complaint}",
            output.status
        );
        let bugs = Output::new(&self.folder.path().join("out")).bugs().descriptions();
        ensure!(bugs.iter().any(|bug| bug.report.kind == BUG), "the wrong bug was found");
        Ok(fine("found and confirmed the overflow, from no seeds"))
    }

    pub fn snapshots(&self) -> Result<Finding> {
        // With -s and -E, the choice of executor does not depend on how busy the machine is.
        let output = output_of(&mut self.own("memrezz-fuzz", "-o choice -s 1 -E 1 -- ./test")?)?;
        Ok(match output.lines().find_map(|line| line.strip_prefix("using the fork executor: ")) {
            Some(reason) => Finding::Note(format!("{reason}; targets will fork, which is slower")),
            None => fine("targets can be restored in place"),
        })
    }

    pub fn coverage(&self, llvm: &Llvm) -> Result<Finding> {
        output_of(&mut self.own("memrezz-cc", "--memrezz-coverage test.c -o counting")?).with_context(|| {
            format!("clang may lack its profile runtime (on Debian: apt install libclang-rt-{}-dev)", llvm.major)
        })?;
        let mut coverage = self.command(self.memrezz.clone());
        output_of(coverage.args("coverage -i harmless -- ./counting".split(' ')))?;
        Ok(fine("as lcov and HTML"))
    }

    fn own(&self, name: &str, arguments: &str) -> Result<Command> {
        let path = self.memrezz.with_file_name(name);
        let remedy = match name {
            "memrezz-c++" => "make it a link to memrezz-cc",
            _ => "keep MemRezz's commands in one folder",
        };
        ensure!(path.is_file(), "{} is missing; {remedy}", path.display());
        let mut command = self.command(path);
        command.args(arguments.split(' '));
        Ok(command)
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        for name in SETTINGS {
            command.env_remove(name);
        }
        command
    }
}

fn fine(text: &str) -> Finding {
    Finding::Fine(text.to_owned())
}
