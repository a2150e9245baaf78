//! AFL++.

use super::interface::{ASAN_OPTIONS, Fuzzer, Launch, Replayed, Setup};
use super::replay;
use super::workspace::Workspace;
use crate::subject::Toolchain;
use crate::{files, process};
use anyhow::Result;
use memrezz_target::tool::output_of;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub struct Afl;

/// These spare the machine's settings from being changed, and leave the pinning to the runner.
const SWITCHES: [&str; 4] =
    ["AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES", "AFL_SKIP_CPUFREQ", "AFL_NO_AFFINITY", "AFL_NO_UI"];

/// The plugin of the MemRezz that `toolchain` belongs to.
pub fn plugin(toolchain: &Toolchain) -> Result<PathBuf> {
    let mut command = process::clean_command(toolchain.sibling("memrezz")?);
    Ok(output_of(command.args(["path", "afl-plugin"]))?.into())
}

impl Fuzzer for Afl {
    fn version(&self, setup: &Setup) -> String {
        let help = setup.version_output();
        let version = help.split_once("afl-fuzz++").map_or("", |(_, rest)| rest);
        let is_outside = |c: char| !c.is_ascii_alphanumeric() && c != '.';
        format!("AFL++ {}", version.split(is_outside).next().unwrap_or_default())
    }

    fn command(&self, setup: &Setup, workspace: &Workspace, launch: &Launch) -> Result<Command> {
        if !launch.has_seeds {
            // AFL++ needs a seed; this is the one that libFuzzer gives itself.
            files::write(&workspace.seeds().join("newline"), "\n")?;
        }
        let mut command = setup.command(&setup.program);
        command.envs(SWITCHES.map(|name| (name, "1"))).env("AFL_TMPDIR", workspace.root());
        command.envs(setup.plugin.iter().map(|plugin| ("AFL_CUSTOM_MUTATOR_LIBRARY", plugin)));
        command.arg("-i").arg(workspace.seeds());
        launch.add_options(&mut command, workspace);
        if let Some(cmplog) = &setup.cmplog {
            command.arg("-c").arg(&cmplog.path);
        }
        setup.target.append_to(command.args(&setup.contestant.args));
        Ok(command)
    }

    fn ended_well(&self, status: ExitStatus, workspace: &Workspace) -> bool {
        status.success() && self.progress(workspace).is_some()
    }

    fn replay(&self, setup: &Setup, corpus: &Path, seconds: u64, core: usize) -> Result<Replayed> {
        let showmap = setup.program.with_file_name("afl-showmap");
        replay::measure(setup, corpus, seconds, core, |workspace, inputs, passes| {
            let folder = workspace.seeds();
            let originals = workspace.root().join("originals");
            files::copy_into(inputs, &originals)?;
            for (number, input) in files::list(&originals)?.iter().enumerate() {
                for pass in 0..passes {
                    std::fs::hard_link(input, folder.join(format!("{pass:06}-{number:06}")))?;
                }
            }
            let mut command = setup.command(&showmap);
            // With -C it writes one map in all, not one for each input.
            command.env("ASAN_OPTIONS", ASAN_OPTIONS).args(["-q", "-C", "-t", "1000", "-i"]);
            command.arg(folder).args(["-o", "/dev/null"]);
            setup.target.append_to(&mut command);
            Ok(command)
        })
    }
}
