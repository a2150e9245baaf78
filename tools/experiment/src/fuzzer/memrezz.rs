//! MemRezz.

use super::interface::{Details, Fuzzer, Launch, Replayed, Setup};
use super::workspace::Workspace;
use crate::files;
use anyhow::{Context, Result, ensure};
use memrezz_output::{Output, Subfolder};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// The options of a campaign that its replay shares.
const EMULATION: [&str; 2] = ["-Q", "--no-checks"];

pub struct Memrezz;

/// The line that `memrezz throughput` prints.
#[derive(Deserialize)]
struct Throughput {
    runs: f64,
    seconds: f64,
}

impl Fuzzer for Memrezz {
    fn version(&self, setup: &Setup) -> String {
        setup.version_output().trim().to_owned()
    }

    fn command(&self, setup: &Setup, workspace: &Workspace, launch: &Launch) -> Result<Command> {
        let mut command = setup.command(&setup.program);
        if launch.has_seeds {
            command.arg("-i").arg(workspace.seeds());
        }
        launch.add_options(&mut command, workspace);
        for (option, other) in &setup.others {
            command.arg(option).arg(&other.path);
        }
        setup.target.append_to(command.args(&setup.contestant.args));
        Ok(command)
    }

    /// Status 1 says that the campaign found a bug.
    fn ended_well(&self, status: ExitStatus, workspace: &Workspace) -> bool {
        matches!(status.code(), Some(0 | 1)) && self.progress(workspace).is_some()
    }

    fn checks_corpus_at_end(&self) -> bool {
        true
    }

    fn details(&self, workspace: &Workspace) -> Details {
        let Ok(status) = workspace.instance().status() else { return Details::default() };
        let percent = |share: &str| share.strip_suffix('%')?.parse().ok();
        let runs = status.figures.runs as f64;
        Details {
            sampling_percent: status.switching.and_then(|it| percent(&it.sampling_share)),
            companion_percent: status.companions.as_ref().and_then(|it| percent(&it.share)),
            companion_bugs: status.companions.map(|_| companion_bugs(workspace) as f64),
            deep_inputs: Some(deep_inputs(workspace)),
            executor: Some(status.executor),
            logged_percent: (runs > 0.0).then(|| 100.0 * status.logged_runs as f64 / runs),
        }
    }

    fn replay(&self, setup: &Setup, corpus: &Path, seconds: u64, core: usize) -> Result<Replayed> {
        let mut command = setup.command(&setup.program.with_file_name("memrezz"));
        command.args(["throughput", "--seconds", &seconds.to_string()]);
        if let Some(executor) = chosen_executor(&setup.contestant.args) {
            command.args(["--executor", executor]);
        }
        command.args(setup.contestant.args.iter().filter(|arg| EMULATION.contains(&arg.as_str())));
        setup.target.append_to(command.arg(corpus));
        let workspace = Workspace::new()?;
        let finished = workspace.run_to_end(core, &mut command, seconds, &setup.builds())?;
        let log = files::read_text(&workspace.log())?;
        let result = log.lines().find_map(|line| serde_json::from_str::<Throughput>(line).ok());
        let result =
            result.with_context(|| format!("`memrezz throughput` printed no result: {log}"))?;
        ensure!(result.seconds > 0.0, "`memrezz throughput` ran for no time: {log}");
        Ok(Replayed {
            runs_per_second: result.runs / result.seconds,
            footprint: finished.footprint,
        })
    }
}

fn companion_bugs(workspace: &Workspace) -> usize {
    let crashes = workspace.instance().inputs(Subfolder::Crashes);
    let by_others = crashes.iter().filter(|crash| crash.crash_tag().found_by.is_some());
    by_others.filter_map(|crash| crash.bug()).collect::<std::collections::HashSet<_>>().len()
}

fn deep_inputs(workspace: &Workspace) -> Vec<PathBuf> {
    let bugs = Output::new(&workspace.output()).bugs().all().into_iter();
    let deep = bugs.filter(|bug| bug.read().is_ok_and(|it| it.report.deep_check().is_some()));
    deep.map(|bug| bug.input_path()).collect()
}

fn chosen_executor(args: &[String]) -> Option<&str> {
    let joined = args.iter().find_map(|arg| arg.strip_prefix("--executor="));
    joined.or_else(|| args.iter().skip_while(|arg| *arg != "--executor").nth(1).map(String::as_str))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_replay_uses_the_campaigns_executor() {
        let chosen = |line: &str| {
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            chosen_executor(&args).map(String::from)
        };
        assert_eq!(chosen("--strategy e --executor fork").as_deref(), Some("fork"));
        assert_eq!(chosen("--executor=snapshot").as_deref(), Some("snapshot"));
        assert_eq!(chosen("--strategy e"), None);
    }
}
