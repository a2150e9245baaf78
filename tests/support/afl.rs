//! The real AFL++: the one in `PATH`, or in the folder that `MEMREZZ_TEST_AFL` names.

use super::{Workspace, stdout, succeed};
use std::path::PathBuf;
use std::process::Command;

/// These keep AFL++ from asking for changes to the system's settings.
const SWITCHES: [&str; 5] = [
    "AFL_SKIP_CPUFREQ",
    "AFL_NO_AFFINITY",
    "AFL_NO_UI",
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
    "AFL_ALLOW_TMP",
];

pub fn afl_tool(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MEMREZZ_TEST_AFL").unwrap_or_default()).join(name)
}

/// What `memrezz path` prints.
pub fn carried(name: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memrezz"));
    stdout(&succeed(command.args(["path", name]))).trim().to_owned()
}

impl Workspace {
    pub fn afl(&self, tool: &str, arguments: &str) -> Command {
        let mut command = self.command(afl_tool(tool), arguments);
        command.envs(SWITCHES.map(|name| (name, "1")));
        command
    }

    /// Fuzzes into `out` until the first crash. No run comes near the time-out, even on a busy
    /// machine.
    pub fn afl_fuzz(&self, arguments: &str) -> Command {
        let mut command = self.afl("afl-fuzz", &format!("-o out -s 1 -t 5000 {arguments}"));
        command.env("AFL_BENCH_UNTIL_CRASH", "1");
        command
    }

    pub fn with_plugin(&self, strategy: &str, arguments: &str) -> Command {
        let mut command = self.afl_fuzz(arguments);
        command.env("AFL_CUSTOM_MUTATOR_LIBRARY", carried("afl-plugin"));
        command.env("MEMREZZ_STRATEGY", strategy);
        command
    }
}
