//! Runs the files that are named, and fuzzes nothing.

use crate::Job;
use crate::replayer::Replayer;
use anyhow::Result;
use memrezz_target::cleanup::Cleanup;
use memrezz_target::inputs;
use memrezz_target::terminal::shown;
use std::time::Instant;

pub fn run(job @ Job { flags, harness, .. }: &Job) -> Result<u8> {
    let _cleanup = Cleanup::start(None, None)?;
    let (mut replayer, runs) = (Replayer::start(job)?, flags.count("runs").unwrap_or(1));
    tell!("{}: Running {} inputs {runs} time(s) each.", harness.name.display(), flags.paths.len());
    for path in &flags.paths {
        tell!("Running: {}", shown(path));
        let (mut input, started) = (inputs::read_whole(path)?, Instant::now());
        input.truncate(flags.count("max_len").unwrap_or(usize::MAX));
        let mut results = (1..=runs).map(|nth| replayer.run(&input, nth == 1 || nth == runs));
        let failure = results.find_map(Result::transpose).transpose()?;
        let took = started.elapsed().as_millis();
        if let Some(finding) =
            failure.map_or_else(|| replayer.judge.check_deeply(&input), |it| Ok(Some(it)))?
        {
            finding.print(job);
            return Ok(finding.status(job));
        }
        tell!("Executed {} in {took} ms", shown(path));
    }
    tell!("***\n*** NOTE: fuzzing was not performed; only the given inputs were run.\n***");
    if flags.is_on("print_final_stats") {
        tell!("stat::number_of_executed_units: {}", runs * flags.paths.len());
    }
    Ok(0)
}
