//! `memrezz replay`: which inputs fail, and how.

use super::finder::{self, Wanted};
use super::setup::{Setup, TargetArgs};
use super::terminal::{counted, say, shown};
use super::{parallel, status};
use anyhow::Result;
use memrezz_triage::{Classifier, Ending};
use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders of inputs, or the output folders of campaigns
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let inputs = finder::find(&args.inputs, Wanted::Everything)?;
    let setup = Setup::for_any_build(&args.target, &inputs)?;
    let classifier = Classifier::default();
    let replay = |path: &PathBuf| classifier.classify(&setup.runner(), &finder::read(path)?);
    let endings = parallel::map("replaying", &inputs, setup.jobs, || Ok(replay))?;

    let (mut bugs, mut failures) = (HashSet::new(), Vec::new());
    for (path, ending) in inputs.iter().zip(endings) {
        let failure = match ending {
            Ending::Exited => continue,
            Ending::Crashed(example) => {
                if bugs.insert(example.signature.id()) {
                    say(&example.report.text);
                }
                example.signature.to_string()
            }
            Ending::TimedOut => format!("timed out after {} ms", setup.timeout.as_millis()),
            Ending::Killed => "killed, perhaps for lack of memory".to_owned(),
        };
        failures.push(format!("{}: {failure}", shown(path)));
    }
    failures.iter().for_each(|failure| say(failure));
    say(&format!(
        "{}: {} passed, {} failed, {}",
        counted(inputs.len(), "input"),
        inputs.len() - failures.len(),
        failures.len(),
        counted(bugs.len(), "bug")
    ));
    Ok(status(!failures.is_empty()))
}
