//! Any other fuzzer, as a command line with placeholders.

use super::interface::{Fuzzer, Launch, Setup};
use super::workspace::Workspace;
use crate::files;
use anyhow::Result;
use memrezz_output::Subfolder::{Crashes, Queue};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

pub struct OwnCommand;

impl Fuzzer for OwnCommand {
    fn version(&self, setup: &Setup) -> String {
        setup.program.file_name().unwrap_or_default().display().to_string()
    }

    fn command(&self, setup: &Setup, workspace: &Workspace, launch: &Launch) -> Result<Command> {
        let [corpus, crashes] = [Queue, Crashes].map(|it| workspace.instance().subfolder(it));
        files::create_folder(&corpus)?;
        files::create_folder(&crashes)?;
        let values = [
            ("$SEEDS", workspace.seeds().display().to_string()),
            ("$CORPUS", corpus.display().to_string()),
            ("$CRASHES", crashes.display().to_string()),
            ("$STATS", workspace.instance().stats_path().display().to_string()),
            ("$SECONDS", launch.seconds.to_string()),
            ("$RUNS", launch.runs.unwrap_or(0).to_string()),
            ("$MAX_INPUT_BYTES", launch.max_input_bytes.to_string()),
            ("$RANDOM_SEED", launch.random_seed.to_string()),
        ];
        let mut command = setup.command(&setup.program);
        for arg in setup.contestant.args.iter().skip(1) {
            if arg == "$TARGET" {
                command.arg(&setup.target.path).args(&setup.target.args);
            } else {
                command.arg(
                    values.iter().fold(arg.clone(), |arg, (name, value)| arg.replace(name, value)),
                );
            }
        }
        Ok(command)
    }

    fn ended_well(&self, status: ExitStatus, _workspace: &Workspace) -> bool {
        status.success()
    }

    fn corpus(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        Ok([files::list(&workspace.seeds())?, workspace.instance().files(Queue)].concat())
    }
}
