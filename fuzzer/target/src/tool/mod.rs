//! What the commands that run a target on stored inputs have in common.

mod deep;
pub mod parallel;
mod setup;

pub use deep::DeepOptions;
pub use setup::{RunOptions, Setup, Socket, TargetArgs};

use anyhow::{Context, Result, ensure};
use std::process::{Command, ExitCode};

pub const COULD_NOT_RUN: u8 = 2;

pub fn status(has_failures: bool) -> ExitCode {
    ExitCode::from(u8::from(has_failures))
}

/// What another program prints, without the space around it. If it fails, the error has what it said.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
