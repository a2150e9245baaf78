//! Building a fixture and judging its runs.

use crate::support::{self, Workspace, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub struct Program {
    path: PathBuf,
    folder: Workspace,
    /// The start of a shell command that runs it.
    launcher: Option<&'static str>,
}

fn fixture(name: &str) -> PathBuf {
    support::source("tests/sanitizer/fixtures").join(name)
}

impl Program {
    #[track_caller]
    pub fn build(name: &str, flags: &[&str]) -> Self {
        Self::build_in(Workspace::empty(), name, flags)
    }

    /// Links it with `unchecked.cpp`, a library that plain clang builds.
    #[track_caller]
    pub fn build_with_unchecked_library(name: &str, flags: &[&str]) -> Self {
        let folder = Workspace::empty();
        let library = folder.path("unchecked.so");
        let mut clang = Command::new(support::llvm_tool("clang++"));
        clang.args(["-O1", "-fno-builtin", "-shared", "-fPIC"]).arg(fixture("unchecked.cpp"));
        support::succeed(clang.arg("-o").arg(&library));
        Self::build_in(folder, name, &[flags, &[library.to_str().unwrap()]].concat())
    }

    #[track_caller]
    fn build_in(folder: Workspace, name: &str, flags: &[&str]) -> Self {
        let flags = [flags, &["-w", "-pthread"]].concat();
        Self { path: support::build(folder.root(), &fixture(name), &flags), folder, launcher: None }
    }

    /// The same fixture, as plain clang builds it.
    #[track_caller]
    pub fn build_plain(name: &str, flags: &[&str]) -> Self {
        let folder = Workspace::empty();
        let path = folder.path("plain");
        let mut clang = Command::new(support::llvm_tool("clang"));
        support::succeed(clang.arg(fixture(name)).args(flags).args(["-w", "-o"]).arg(&path));
        Self { path, folder, launcher: None }
    }

    /// Where its runs start.
    pub fn folder(&self) -> &Path {
        self.folder.root()
    }

    pub fn start_with(&mut self, launcher: &'static str) {
        self.launcher = Some(launcher);
    }

    pub fn run(&self, arguments: &[&str], options: &str) -> Output {
        let mut command = Command::new(&self.path);
        if let Some(launcher) = self.launcher {
            command = Command::new("sh");
            command.arg("-c").arg(format!(r#"{launcher} "$0" "$@""#)).arg(&self.path);
        }
        command.args(arguments).env("MEMREZZ_OPTIONS", options).current_dir(self.folder());
        support::output(&mut command)
    }

    /// What is wrong with a run, whose report must hold each of `phrases`. No phrases, no report.
    pub fn mistake(&self, arguments: &[&str], options: &str, phrases: &[&str]) -> Option<String> {
        let run = self.run(arguments, &format!("symbolize=0:{options}"));
        let report = stderr(&run);
        let is_right = match phrases {
            [] => run.status.success() && stdout(&run) == "ok\n" && report.is_empty(),
            _ => run.status.code() == Some(1) && phrases.iter().all(|text| report.contains(text)),
        };
        let start = report.lines().take(4).collect::<Vec<_>>().join("\n    ");
        (!is_right)
            .then(|| format!("{arguments:?} expects {phrases:?}: {}\n    {start}", run.status))
    }

    /// Runs every case of a fixture that is built on `cases.h`.
    #[track_caller]
    pub fn check_cases(&self, options: &str) {
        let list = stdout(&self.run(&[], ""));
        assert_no_mistakes(list.lines().map(|line| {
            let fields: Vec<_> = line.split('|').filter(|field| !field.is_empty()).collect();
            self.mistake(&fields[..1], options, &fields[1..])
        }));
    }
}

#[track_caller]
pub fn assert_no_mistakes(verdicts: impl Iterator<Item = Option<String>>) {
    let verdicts: Vec<_> = verdicts.collect();
    let mistakes: Vec<_> = verdicts.iter().flatten().map(String::as_str).collect();
    assert!(!verdicts.is_empty(), "nothing ran");
    let shown = mistakes[..mistakes.len().min(20)].join("\n");
    assert!(
        mistakes.is_empty(),
        "{} of {} runs are wrong:\n{shown}",
        mistakes.len(),
        verdicts.len()
    );
}
