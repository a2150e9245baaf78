//! What Slurm's controller is asked. Many users share one, so it is asked seldom.

use anyhow::Result;
use memrezz_target::tool::output_of;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const FIRST_REST: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_secs(120);
const DEFAULT_ARRAY_SIZE: usize = 1001;
/// In any other state a job may yet run, as when it is suspended or held after a requeue.
const ENDS: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

pub struct Controller {
    /// The one that the options for `sbatch` name, if they do.
    cluster: Option<String>,
}

impl Controller {
    pub fn of(sbatch_options: &[String]) -> Self {
        let line = sbatch_options.join("=");
        let mut words = line.split('=');
        let mut cluster = std::env::var("SBATCH_CLUSTERS").ok();
        while let Some(word) = words.next() {
            let name = match word {
                "-M" | "--cluster" | "--clusters" => words.next(),
                _ => word.strip_prefix("-M"),
            };
            cluster = name.map(String::from).or(cluster);
        }
        Self { cluster }
    }

    /// The rests to take between questions.
    pub fn rests() -> impl Iterator<Item = Duration> {
        std::iter::successors(Some(FIRST_REST), |&rest| Some((2 * rest).min(LONGEST_REST)))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.cluster.iter().map(|it| format!("--clusters={it}")));
        // A user's own defaults could hide jobs.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_"))
        {
            command.env_remove(name);
        }
        command
    }

    /// The names of the working folders of the jobs with this name that have not ended.
    pub fn live_folders(&self, job_name: &str) -> Result<BTreeSet<String>> {
        // Without `--all`, a job in a hidden partition is not listed.
        let options =
            ["--all", "--me", "--states=all", "--noheader", "--format=%T|%Z", "--name", job_name];
        let listing = output_of(self.command("squeue").args(options))?;
        let live = listing
            .lines()
            .filter_map(|it| it.split_once('|'))
            .filter(|(state, _)| !ENDS.contains(state));
        Ok(live
            .map(|(_, folder)| {
                Path::new(folder).file_name().unwrap_or_default().display().to_string()
            })
            .collect())
    }

    /// The most tasks in one array, or 0 where there are no arrays.
    pub fn array_size(&self) -> Result<usize> {
        Ok(array_size(&output_of(self.command("scontrol").args(["show", "config"]))?))
    }
}

fn array_size(configuration: &str) -> usize {
    let value = |key: &str| {
        let rest = configuration.split_once(key)?.1.trim_start_matches([' ', '=']);
        rest.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    value("MaxArraySize")
        .unwrap_or(DEFAULT_ARRAY_SIZE)
        .min(value("max_array_tasks").unwrap_or(usize::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_is_found_however_it_is_named() {
        for line in ["--clusters=far", "--hold -M far", "-Mfar --time=5", "--cluster far"] {
            let options: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(Controller::of(&options).cluster.as_deref(), Some("far"), "{line}");
        }
    }

    #[test]
    fn an_array_keeps_to_the_lower_of_two_limits() {
        let both = "MaxArraySize            = 5000\nSchedulerParameters     = defer,max_array_tasks=300,bf_continue\n";
        assert_eq!(
            [both, "MaxArraySize = 0\n", "MaxArraySize = 7", ""].map(array_size),
            [300, 0, 7, 1001]
        );
    }
}
