//! Starts a program under QEMU, with the plugin and the guest library.
//!
//! Only `memrezz emulate` carries those files. Whatever takes `-Q` puts that command before its
//! target, so campaigns, replays and `replay.sh` all run a program in the same way.

mod command;
mod plan;
mod program;
mod qemu;
mod settings;

pub use command::Files;
pub use settings::Settings;

use crate::target::Target;
use anyhow::{Context, Result, ensure};
use plan::Plan;
use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Becomes QEMU, or returns with the reason that it cannot.
pub fn run(args: &Args, files: &Files) -> Result<Infallible> {
    let target = Target::new(&args.command)?;
    let plan = Plan::new(&target.program, &args.settings)?;
    let error = command::prepare(&plan, &target, &args.command[0], files)?.exec();
    Err(error).with_context(|| format!("cannot run {}", plan.qemu.display()))
}

// The options of a command that can emulate its target.
#[derive(clap::Args)]
pub struct Emulation {
    /// Run a target that was not built with memrezz-cc under QEMU, as `memrezz emulate` does
    #[arg(short = 'Q', help_heading = settings::HEADING)]
    is_wanted: bool,
    #[command(flatten)]
    settings: Settings,
}

impl Emulation {
    pub fn target(&self, command_line: &[OsString]) -> Result<Target> {
        let mut target = Target::new(command_line)?;
        self.apply(&mut target).and(Ok(target))
    }

    /// Makes `target` an emulated one, if that was asked for and can be done.
    pub fn apply(&self, target: &mut Target) -> Result<()> {
        let options = self.settings.arguments()?;
        if !self.is_wanted {
            let stray = options.first().map(|option| option.display());
            return stray.map_or(Ok(()), |option| anyhow::bail!("{option} needs -Q; add that"));
        }
        ensure!(!target.uses_socket, "--socket does not work with -Q; leave that out");
        Plan::new(&target.program, &self.settings)?;
        let memrezz = std::env::current_exe()?.with_file_name("memrezz");
        ensure!(memrezz.is_file(), "-Q needs {}; install all of MemRezz", memrezz.display());
        target.emulator =
            [vec![memrezz.into(), "emulate".into()], options, vec!["--".into()]].concat();
        Ok(())
    }
}
