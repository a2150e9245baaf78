//! libFuzzer, which is linked into the target.

use super::interface::{ASAN_OPTIONS, Fuzzer, Launch, Progress, Replayed, Setup};
use super::replay;
use super::workspace::Workspace;
use crate::files;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub struct Libfuzzer;

const FAILURES: [&str; 3] = ["crash", "timeout", "oom"];
const FINAL_COUNT: &str = "stat::number_of_executed_units:";

impl Fuzzer for Libfuzzer {
    fn version(&self, _setup: &Setup) -> String {
        "libFuzzer".to_owned()
    }

    fn command(&self, setup: &Setup, workspace: &Workspace, launch: &Launch) -> Result<Command> {
        let mut command = base_command(setup);
        // It stops once its whole seconds exceed the limit, which is one second late.
        command.arg(format!("-max_total_time={}", launch.seconds - 1));
        command.args(launch.runs.map(|runs| format!("-runs={runs}")));
        command.arg(format!("-max_len={}", launch.max_input_bytes));
        command.arg(format!("-seed={}", launch.random_seed));
        command.arg(format!("-artifact_prefix={}/", workspace.output().display()));
        // The default of 20 minutes would let one hang take the whole trial.
        command.args(["-timeout=1", "-reload=0", "-print_final_stats=1", "-print_funcs=0"]);
        command.args(&setup.contestant.args).arg(workspace.seeds());
        Ok(command)
    }

    fn progress(&self, workspace: &Workspace) -> Option<Progress> {
        let time = workspace.log().metadata().ok()?.modified().ok()?;
        let runs = runs_in_log(&files::read_text(&workspace.log()).ok()?)?;
        Some(Progress { runs, time })
    }

    /// A crash ends it with a failing status, but only after start-up is that a finding.
    fn ended_well(&self, _status: ExitStatus, workspace: &Workspace) -> bool {
        files::read_text(&workspace.log()).is_ok_and(|log| log.contains("INITED"))
    }

    fn corpus(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        files::list(&workspace.seeds())
    }

    fn crashes(&self, workspace: &Workspace) -> Result<Vec<PathBuf>> {
        let mut artifacts = files::list(&workspace.output())?;
        artifacts.retain(|path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"crash-"))
        });
        Ok(artifacts)
    }

    fn stops_at_crash(&self) -> bool {
        true
    }

    /// An artifact is named by its kind and its hash, and an input of the corpus by its hash.
    fn drop_failed_inputs(&self, workspace: &Workspace) -> Result<bool> {
        let artifacts = files::list(&workspace.output())?;
        let hashes = artifacts.iter().filter_map(|path| {
            let (kind, hash) = path.file_name()?.to_str()?.split_once('-')?;
            FAILURES.contains(&kind).then_some(hash)
        });
        let failed: Vec<_> =
            hashes.map(|hash| workspace.seeds().join(hash)).filter(|it| it.exists()).collect();
        failed.iter().try_for_each(std::fs::remove_file)?;
        Ok(!failed.is_empty())
    }

    fn replay(&self, setup: &Setup, corpus: &Path, seconds: u64, core: usize) -> Result<Replayed> {
        replay::measure(setup, corpus, seconds, core, |workspace, inputs, passes| {
            files::copy_into(inputs, &workspace.seeds())?;
            let mut command = base_command(setup);
            command.arg(format!("-runs={passes}")).args(files::list(&workspace.seeds())?);
            Ok(command)
        })
    }
}

fn base_command(setup: &Setup) -> Command {
    let mut command = setup.command(&setup.program);
    command.env("ASAN_OPTIONS", ASAN_OPTIONS).arg("-detect_leaks=0");
    command
}

/// The last count of runs, once the seeds have been run.
fn runs_in_log(log: &str) -> Option<f64> {
    let counts = log.lines().skip_while(|line| !line.contains("INITED")).filter_map(|line| {
        let rest = line.strip_prefix('#').or_else(|| line.strip_prefix(FINAL_COUNT))?;
        rest.split_whitespace().next()?.parse().ok()
    });
    counts.last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_that_has_failed_leaves_the_corpus_and_stays_a_finding() {
        let workspace = Workspace::new().unwrap();
        let (corpus, output) = (workspace.seeds(), workspace.output());
        let inputs = ["a1", "b2", "c3", "d4"].map(|name| corpus.join(name));
        let artifacts = ["crash-a1", "timeout-b2", "slow-unit-c3"].map(|name| output.join(name));
        inputs.iter().chain(&artifacts).for_each(|path| files::write(path, "x").unwrap());
        assert!(Libfuzzer.drop_failed_inputs(&workspace).unwrap());
        assert_eq!(Libfuzzer.corpus(&workspace).unwrap(), inputs[2..]);
        assert_eq!(Libfuzzer.crashes(&workspace).unwrap(), artifacts[..1]);
        assert!(!Libfuzzer.drop_failed_inputs(&workspace).unwrap());
    }

    #[test]
    fn counts_runs_and_not_stack_frames() {
        assert_eq!(runs_in_log("#2\tpulse\n"), None);
        let crashed = "#4\tINITED cov: 9\n#70\tNEW cov: 10\n    #1 0x55 (harness+0x1)\n";
        assert_eq!(runs_in_log(crashed), Some(70.0));
        assert_eq!(runs_in_log(&format!("{crashed}{FINAL_COUNT} 95\n")), Some(95.0));
    }
}
