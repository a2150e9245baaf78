//! `memrezz replay`: which inputs fail, and how.

use anyhow::Result;
use memrezz_abi::evidence::kind;
use memrezz_output::finder::{self, Wanted};
use memrezz_target::terminal::{counted, say, shown};
use memrezz_target::tool::{DeepOptions, Setup, TargetArgs, status};
use memrezz_target::verdict::{Signature, Verdict};
use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders of inputs, or the output folders of campaigns
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    deep: DeepOptions,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let inputs = finder::find(&args.inputs, Wanted::Everything)?;
    let setup = Setup::for_any_build(&args.target, &inputs, None)?.with_deep_checks(&args.deep);
    let verdicts = setup.judge_all("replaying", &inputs, |runner, path| {
        runner.run(&finder::read_sequence(path)?)
    })?;

    let (mut shown_reports, mut bugs, mut failures) = (HashSet::new(), 0, Vec::new());
    for (path, verdict) in inputs.iter().zip(verdicts) {
        let failure = match verdict {
            Verdict::Passed => continue,
            Verdict::Failed(report) => {
                let signature = Signature::of(&report);
                if shown_reports.insert(signature.id()) {
                    bugs += usize::from(report.is_crash());
                    say(&report.text);
                }
                match signature.kind() {
                    kind::TIMEOUT => {
                        format!("timed out after {} ms: {signature}", setup.timeout.as_millis())
                    }
                    _ => signature.to_string(),
                }
            }
            Verdict::Killed => "killed, perhaps for lack of memory".to_owned(),
        };
        failures.push(format!("{}: {failure}", shown(path)));
    }
    failures.iter().for_each(|failure| say(failure));
    say(&format!(
        "{}: {} passed, {} failed, {}",
        counted(inputs.len(), "input"),
        inputs.len() - failures.len(),
        failures.len(),
        counted(bugs, "bug")
    ));
    Ok(status(!failures.is_empty()))
}
