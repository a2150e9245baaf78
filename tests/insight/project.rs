//! A copy of the fixtures, in which tests type commands as a user would.

use crate::support::{self, stderr, stdout};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// Ends with status 1 and one bug in `out`, in two instances.
pub const CAMPAIGN: &str = "
    memrezz-cc -O1 main.c parser.c -o target
    mkdir seeds; printf '\\001' > seeds/near; printf '\\074' > seeds/nearer; printf '!' > seeds/crashing
    memrezz-fuzz -i seeds -o out -j 2 -s 1 -E 3000 -- ./target @@";

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(support::copy_of("tests/insight/fixtures"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The number of the line of `parser.c` that holds `text`.
    pub fn line_of(&self, text: &str) -> usize {
        1 + self.read("parser.c").lines().position(|line| line.contains(text)).unwrap()
    }

    /// MemRezz's commands are on its `PATH`, and `$LLVM` is the folder of plain clang.
    pub fn shell(&self, script: &str) -> Command {
        let (commands, usual) = (support::cc().with_file_name(""), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0).env("LLVM", support::llvm_tool("."));
        shell.env("PATH", format!("{}:{usual}", commands.display()));
        shell
    }

    /// Returns the script's stdout, then its stderr.
    #[track_caller]
    pub fn expect(&self, status: i32, script: &str) -> String {
        let output = support::output(&mut self.shell(script));
        let text = stdout(&output) + &stderr(&output);
        assert_eq!(output.status.code(), Some(status), "{script}\n{text}");
        text
    }
}

#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}
