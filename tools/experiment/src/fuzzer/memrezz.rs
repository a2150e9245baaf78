//! MemRezz.

use super::workspace::Workspace;
use super::{Details, Fuzzer, Launch, Setup, stats_file};
use crate::{files, machine};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::Path;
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
        stats_file::add_options(&mut command, workspace, launch);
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

    fn details(&self, workspace: &Workspace) -> Details {
        let stats = files::read_text(&stats_file::path(workspace)).unwrap_or_default();
        let runs = machine::number(&stats, "execs_done").filter(|&runs| runs > 0.0);
        let logged = machine::number(&stats, "logged_execs");
        let did = |count| machine::number(&stats, count).is_some_and(|count| count > 0.0);
        let percent = |share| machine::field(&stats, share)?.strip_suffix('%')?.parse().ok();
        Details {
            sampling_percent: percent("sampling_share").filter(|_| did("samplings")),
            companion_percent: percent("companion_share").filter(|_| did("companion_execs")),
            companion_bugs: did("companion_execs").then(|| companion_bugs(workspace) as f64),
            executor: machine::field(&stats, "executor").map(str::to_owned),
            logged_percent: logged.zip(runs).map(|(logged, runs)| 100.0 * logged / runs),
        }
    }

    fn replay(&self, setup: &Setup, corpus: &Path, seconds: u64, core: usize) -> Result<f64> {
        let mut command = setup.command(&setup.program.with_file_name("memrezz"));
        command.args(["throughput", "--seconds", &seconds.to_string()]);
        if let Some(executor) = chosen_executor(&setup.contestant.args) {
            command.args(["--executor", executor]);
        }
        command.args(setup.contestant.args.iter().filter(|arg| EMULATION.contains(&arg.as_str())));
        setup.target.append_to(command.arg(corpus));
        let workspace = Workspace::new()?;
        workspace.run_to_end(core, &mut command, seconds)?;
        let log = files::read_text(&workspace.log())?;
        let result = log.lines().find_map(|line| serde_json::from_str::<Throughput>(line).ok());
        let result =
            result.with_context(|| format!("`memrezz throughput` printed no result: {log}"))?;
        ensure!(result.seconds > 0.0, "`memrezz throughput` ran for no time: {log}");
        Ok(result.runs / result.seconds)
    }
}

/// A crash's name says if another program than the target found it, and which bug it is.
fn companion_bugs(workspace: &Workspace) -> usize {
    let crashes = stats_file::inputs(workspace, "crashes").unwrap_or_default();
    let names = crashes.iter().filter_map(|path| path.file_name()?.to_str());
    let bugs = names.filter_map(|name| Some(name.split_once(",by:")?.1.split_once(",bug:")?.1));
    bugs.collect::<std::collections::HashSet<_>>().len()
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
