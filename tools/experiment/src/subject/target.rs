//! A built program, and how it takes an input.

use crate::process;
use anyhow::{Context, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

const INPUT_FILE: &str = "@@";

#[derive(Clone)]
pub struct Target {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub harness: bool,
    /// Changes with the compiler, the source and the recipe.
    pub identity: String,
    pub build_cpu_seconds: f64,
    /// Of its accesses, by the static filter; known only if the build printed statistics.
    pub filtered_percent: Option<f64>,
}

impl Target {
    /// Ends a fuzzer's command line with this target.
    pub fn append_to(&self, command: &mut Command) {
        command.arg("--").arg(&self.path).args(&self.args);
    }

    /// The command that runs the target alone on one input.
    pub fn command(&self, input: &Path) -> Result<Command> {
        let mut command = process::clean_command(&self.path);
        command.args(self.args.iter().map(|arg| arg.replace(INPUT_FILE, &input.to_string_lossy())));
        if self.harness {
            command.arg(input);
        } else if !self.args.iter().any(|arg| arg.contains(INPUT_FILE)) {
            let file = File::open(input);
            command.stdin(file.with_context(|| format!("cannot read {}", input.display()))?);
        }
        Ok(command)
    }
}
