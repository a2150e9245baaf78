//! A folder in which a test builds `./target` and runs AFL++'s tools on it.

use crate::support::{self, output, source, stderr, stdout, succeed};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// These keep AFL++ from asking for changes to the system's settings.
const SWITCHES: [&str; 5] = [
    "AFL_SKIP_CPUFREQ",
    "AFL_NO_AFFINITY",
    "AFL_NO_UI",
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
    "AFL_ALLOW_TMP",
];
pub const HARNESS: &str = "-fsanitize=fuzzer -DHARNESS";

pub struct Workspace(TempDir);

impl Workspace {
    pub fn with(fixture: &str, flags: &str, seed: &str) -> Self {
        Self::built_by(support::cc(), fixture, flags, seed)
    }

    pub fn built_by(compiler: PathBuf, fixture: &str, flags: &str, seed: &str) -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        let mut command = workspace.command(compiler, "-O2 -w -o target");
        command.args(flags.split_whitespace());
        succeed(command.arg(source(&format!("tests/afl/fixtures/{fixture}.c"))));
        workspace.write("in/seed", seed);
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.envs(SWITCHES.map(|name| (name, "1")));
        command
    }

    pub fn afl(&self, tool: &str, arguments: &str) -> Command {
        self.command(afl_tool(tool), arguments)
    }

    /// The limits are far more than any goal needs, even on a busy machine.
    pub fn afl_fuzz(&self, arguments: &str) -> Command {
        let mut command = self.afl("afl-fuzz", &format!("-o out -t 5000 -V 120 {arguments}"));
        command.env("AFL_BENCH_UNTIL_CRASH", "1");
        command
    }

    pub fn with_plugin(&self, strategy: &str, arguments: &str) -> Command {
        let mut command = self.afl_fuzz(arguments);
        command.env("AFL_CUSTOM_MUTATOR_LIBRARY", carried("afl-plugin"));
        command.env("MEMREZZ_STRATEGY", strategy);
        command
    }

    pub fn memrezz_fuzz(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_memrezz-fuzz"), &format!("-o out {arguments}"))
    }

    /// The name and content of each input in a folder under `out`, in order.
    pub fn inputs(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        let files = fs::read_dir(self.path("out").join(folder)).unwrap().map(Result::unwrap);
        let mut inputs: Vec<_> = files
            .map(|file| (file.file_name().into_string().unwrap(), file.path()))
            .filter(|(name, _)| name.starts_with("id:"))
            .map(|(name, path)| (name, fs::read(path).unwrap()))
            .collect();
        inputs.sort();
        inputs
    }

    pub fn stat(&self, instance: &str, key: &str) -> String {
        let stats = self.text(&format!("out/{instance}/fuzzer_stats"));
        let mut pairs = stats.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|(name, _)| name.trim() == key).unwrap().1.trim().to_owned()
    }
}

pub fn afl_tool(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MEMREZZ_TEST_AFL").unwrap_or_default()).join(name)
}

pub fn carried(name: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memrezz"));
    stdout(&succeed(command.args(["path", name]))).trim().to_owned()
}

/// Returns all that the command printed.
#[track_caller]
pub fn expect(status: i32, command: &mut Command) -> String {
    let output = output(command);
    let printed = stdout(&output) + &stderr(&output);
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{printed}");
    printed
}
