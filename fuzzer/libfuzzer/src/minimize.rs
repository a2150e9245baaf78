//! `-minimize_crash` and `-cleanse_crash`.

use crate::Job;
use crate::replayer::Judge;
use anyhow::{Context, Result, bail, ensure};
use memrezz_target::cleanup::Cleanup;
use memrezz_target::inputs;
use memrezz_target::process::{Minimizer, Runner};
use memrezz_target::terminal::shown;
use memrezz_target::verdict::Signature;
use std::time::Instant;

/// libFuzzer's.
const USUAL_SECONDS: usize = 600;

pub fn run(job @ Job { flags, artifacts, .. }: &Job) -> Result<u8> {
    let [path] = &flags.paths[..] else { bail!("give one input file to minimize or to cleanse") };
    let cleanses = !flags.is_on("minimize_crash");
    ensure!(!cleanses || artifacts.has_exact_path(), "-cleanse_crash needs -exact_artifact_path");
    let (input, judge) = (inputs::read_whole(path)?, Judge::new(job)?);
    let _cleanup = Cleanup::start(None, None)?;
    if flags.is_on("runs") {
        tell!("INFO: -runs has no effect here: the search ends by itself, or at -max_total_time");
    }
    let (started, seconds) =
        (Instant::now(), flags.count("max_total_time").unwrap_or(USUAL_SECONDS));
    let is_out_of_time = &|| started.elapsed().as_secs() >= seconds as u64;
    let name = shown(path);
    let (word, result) = if cleanses {
        ("CLEANSE", cleanse(judge.runner(), input.clone(), is_out_of_time)?)
    } else {
        tell!("CRASH_MIN: minimizing crash input: '{name}' ({} bytes)", input.len());
        let minimizer =
            Minimizer { runner: judge.runner(), jobs: 1, is_out_of_time, on_progress: &|_| {} };
        (
            "CRASH_MIN",
            minimizer.minimize(std::slice::from_ref(&input))?.map(|it| it.inputs.concat()),
        )
    };
    let result = result.with_context(|| format!("the input {name} did not crash"))?;
    let saved = artifacts.path("minimized-from-", &input);
    std::fs::write(&saved, &result).with_context(|| format!("cannot write {}", shown(&saved)))?;
    match cleanses {
        true => tell!("{word}: wrote {}", shown(&saved)),
        false => tell!(
            "{word}: failed to minimize beyond {} ({} bytes), exiting",
            shown(&saved),
            result.len()
        ),
    }
    Ok(0)
}

/// `None` if the input does not crash.
fn cleanse(
    runner: Runner,
    mut input: Vec<u8>,
    is_out_of_time: &dyn Fn() -> bool,
) -> Result<Option<Vec<u8>>> {
    const BLANKS: [u8; 2] = [b' ', 0xFF];
    let Some(report) = runner.repeat(&[&input])?.crash() else { return Ok(None) };
    let (runner, bug) = (runner.for_report(&report), Some(Signature::of(&report)));
    for at in (0..input.len()).take_while(|_| !is_out_of_time()) {
        let original = input[at];
        for blank in BLANKS.into_iter().filter(|_| !BLANKS.contains(&original)) {
            input[at] = blank;
            if runner.run(&[&input])?.crash().map(|it| Signature::of(&it)) == bug {
                break;
            }
            input[at] = original;
        }
    }
    Ok(Some(input))
}
