//! A copy of the fixtures, in which tests type commands as a user would.

use crate::support::{self, stderr, stdout};
use std::fs;
use std::process::{Command, Output};
use tempfile::TempDir;

/// Each object of `library.c` has this many bytes.
const OBJECT_BYTES: usize = 13;

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(support::copy_of("tests/driver/fixtures"))
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// `$CC` and `$CXX` are MemRezz's compilers, and `$LLVM` is the folder of plain clang.
    pub fn shell(&self, script: &str) -> Output {
        support::output(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(&self.0)
                .env("CC", support::cc())
                .env("CXX", support::cxx())
                .env("LLVM", support::llvm_tool(".")),
        )
    }

    /// Returns what the script printed on stdout.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.shell(script);
        assert!(output.status.success(), "{script}\n{}{}", stdout(&output), stderr(&output));
        stdout(&output)
    }

    /// Also demands silence on stderr, since `configure` takes a warning for a failure.
    #[track_caller]
    pub fn run_quietly(&self, script: &str) -> String {
        let output = self.shell(script);
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{script}\n{}",
            stderr(&output)
        );
        stdout(&output)
    }

    /// Returns what the script printed on stderr.
    #[track_caller]
    pub fn fails_with(&self, script: &str, message: &str) -> String {
        let output = self.shell(script);
        let errors = stderr(&output);
        assert!(
            !output.status.success() && errors.contains(message),
            "{script}: {}, expected {message:?} in\n{errors}",
            output.status
        );
        errors
    }

    /// Demands that `program` may touch each object's last byte, and not the next.
    #[track_caller]
    pub fn detects_bugs(&self, program: &str) {
        for region in ["heap", "stack", "global"] {
            self.run_quietly(&format!("{program} {region} {}", OBJECT_BYTES - 1));
            self.fails_with(
                &format!("MEMREZZ_OPTIONS=symbolize=0 {program} {region} {OBJECT_BYTES}"),
                &format!("MemRezz: {region}-buffer-overflow"),
            );
        }
    }

    /// Demands a report whose first frame has the function and the file of the bug.
    #[track_caller]
    pub fn locates_bug(&self, program: &str) {
        let report =
            self.fails_with(&format!("{program} heap {OBJECT_BYTES}"), "heap-buffer-overflow");
        let frame = report.lines().find(|line| line.contains("#0 ")).unwrap_or_default();
        assert!(frame.contains(" in poke") && frame.contains("library.c:"), "{report}");
    }
}

/// Runs a script that builds `program` from `main.c` and `library.c`, and tries the result.
#[track_caller]
pub fn builds_a_sanitized_program(script: &str) -> Project {
    let project = Project::new();
    project.run_quietly(script);
    project.detects_bugs("./program");
    project
}
