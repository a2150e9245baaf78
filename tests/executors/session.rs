//! Builds the fixtures, and runs inputs in them.

use crate::support;
use memrezz_fuzzer_feedback::Run;
use memrezz_target::Target;
use memrezz_target::executor::{ChannelExecutor, Executor, ExecutorKind, Outcome, Request, Shared};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use tempfile::NamedTempFile;

pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const EXECUTORS: [ExecutorKind; 3] =
    [ExecutorKind::Fork, ExecutorKind::Snapshot, ExecutorKind::Persistent];
/// What `states/main.c` exits with when a run found its state clean.
pub const CLEAN: u8 = 42;

/// Runs the function that its input names.
pub static STATES: LazyLock<PathBuf> = LazyLock::new(|| build_states(&[]));

pub fn build_states(flags: &[&str]) -> PathBuf {
    let (library, suffix) = (["-O1", "-shared", "-fPIC"], flags.concat());
    let instrumented = build("library.c", &[&library, flags].concat());
    let plain = folder().join(format!("plain{suffix}.so"));
    let mut clang = Command::new(support::llvm_tool("clang"));
    support::succeed(clang.args(library).arg(fixture("library.c")).arg("-o").arg(&plain));
    let program = folder().join(format!("states{suffix}"));
    let files = ["main", "memory", "libc", "descriptors", "signals", "process", "errors"];
    support::succeed(
        Command::new(support::cc())
            .args(files.map(|name| fixture(&format!("states/{name}.c"))))
            .arg(format!("-DINSTRUMENTED_LIBRARY={instrumented:?}"))
            .arg(format!("-DPLAIN_LIBRARY={plain:?}"))
            .args(flags)
            .args(["-O1", "-D_GNU_SOURCE", "-rdynamic", "-lm", "-o"])
            .arg(&program),
    );
    program
}

pub static PARSER: LazyLock<PathBuf> = LazyLock::new(|| build("parser.c", &["-O1"]));
pub static HARNESS: LazyLock<PathBuf> =
    LazyLock::new(|| build("harness.c", &["-O1", "-fsanitize=fuzzer"]));
pub static AFL_LOOP: LazyLock<PathBuf> = LazyLock::new(|| build("afl_loop.c", &["-O1"]));

fn fixture(name: &str) -> PathBuf {
    support::source("tests/executors/fixtures").join(name)
}

/// Tests share their programs, so these outlive any one test's temporary folder.
fn folder() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("executors");
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn build(name: &str, flags: &[&str]) -> PathBuf {
    support::build(&folder(), &fixture(name), flags)
}

pub struct Session {
    pub executor: ChannelExecutor,
    /// Of the last run.
    pub run: Run,
    output: NamedTempFile,
}

impl Session {
    pub fn start(program: &Path, arguments: &[&str], kind: ExecutorKind) -> Self {
        let words = [&[program.to_str().unwrap()], arguments].concat();
        let output = tempfile::Builder::new().append(true).tempfile().unwrap();
        let file = output.as_file().try_clone().unwrap();
        let target = Target::new(&words).unwrap();
        let executor =
            ChannelExecutor::start(&target, kind, &Shared::zeroed().unwrap(), Some(file)).unwrap();
        Self { executor, run: Run::default(), output }
    }

    pub fn run(&mut self, input: &str) -> Outcome {
        self.executor.inspect(input.as_bytes(), Request::new(0, TIMEOUT), &mut self.run).unwrap()
    }

    /// What a run prints. It must not fail.
    #[track_caller]
    pub fn print(&mut self, input: &str) -> String {
        let (failure, output) = (self.run(input).failure, self.take_output());
        assert_eq!(failure, None, "{input} under {:?}: {output}", self.executor.kind());
        output
    }

    /// What a function of [`STATES`] prints. It must find its state clean.
    #[track_caller]
    pub fn expect_clean(&mut self, function: &str) -> String {
        let (Outcome { failure, slot }, output) = (self.run(function), self.take_output());
        let executor = self.executor.kind();
        assert_eq!((failure, slot.exit_code), (None, CLEAN), "{function}, {executor:?}: {output}");
        output
    }

    pub fn take_output(&mut self) -> String {
        let bytes = fs::read(self.output.path()).unwrap();
        self.output.as_file().set_len(0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
