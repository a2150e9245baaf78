//! Counting the edges of a corpus on the neutral build.

use crate::files;
use crate::fuzzer::workspace::Workspace;
use crate::measure::GROWTH_STEPS;
use crate::subject::Target;
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const TIME_LIMIT: Duration = Duration::from_secs(2);
const SANCOV_MAGIC: u64 = 0xC0BF_FFFF_FFFF_FF64;

/// A harness takes this many inputs in one process; any other program takes one.
const HARNESS_BATCH: usize = 64;

/// The edges that the corpus had reached at its campaign's `start`, and after each of [`GROWTH_STEPS`]
/// equal parts of its `seconds`.
pub fn growth(
    neutral: &Target,
    corpus: &[PathBuf],
    start: SystemTime,
    seconds: u64,
    core: usize,
) -> Result<Vec<usize>> {
    let mut steps = vec![Vec::new(); GROWTH_STEPS + 1];
    for input in corpus {
        let step =
            (found_after(input, start) * GROWTH_STEPS as f64 / seconds as f64).ceil() as usize;
        steps[step.min(GROWTH_STEPS)].push(input);
    }
    let mut counter =
        Counter { neutral, core, workspace: Workspace::new()?, edges: HashSet::new() };
    let count = |inputs: &Vec<_>| {
        inputs
            .chunks(if neutral.harness { HARNESS_BATCH } else { 1 })
            .try_for_each(|batch| counter.run(batch))?;
        Ok(counter.edges.len())
    };
    let growth = steps.iter().map(count).collect::<Result<_>>()?;
    ensure!(!counter.edges.is_empty(), "{} recorded no edge", neutral.path.display());
    Ok(growth)
}

struct Counter<'a> {
    neutral: &'a Target,
    core: usize,
    workspace: Workspace,
    edges: HashSet<u64>,
}

impl Counter<'_> {
    /// A batch that fails is halved, so an input that crashes or hangs loses only its own edges.
    fn run(&mut self, batch: &[&PathBuf]) -> Result<()> {
        let dumps = self.workspace.output();
        let mut command = self.neutral.command(batch[0])?;
        command.args(&batch[1..]);
        command.env(
            "UBSAN_OPTIONS",
            format!("coverage=1:symbolize=0:coverage_dir={}", dumps.display()),
        );
        let mut running = self.workspace.start(self.core, &mut command)?;
        running.wait_for(TIME_LIMIT)?;
        let has_failed = !running.stop()?.success();
        for dump in files::list(&dumps)? {
            let bytes =
                fs::read(&dump).with_context(|| format!("cannot read {}", dump.display()))?;
            self.edges.extend(offsets(&bytes));
            fs::remove_file(dump)?;
        }
        if has_failed && batch.len() > 1 {
            batch.chunks(batch.len().div_ceil(2)).try_for_each(|half| self.run(half))?;
        }
        Ok(())
    }
}

/// In seconds. A name as AFL++ gives it knows better than the file, which trimming rewrites.
fn found_after(input: &Path, start: SystemTime) -> f64 {
    let name = input.file_name().unwrap_or_default().to_string_lossy();
    let named = name.split(',').find_map(|field| field.strip_prefix("time:")?.parse().ok());
    let named = named.map(|milliseconds| Duration::from_millis(milliseconds).as_secs_f64());
    named.or_else(|| files::seconds_to_write(input, start)).unwrap_or_default()
}

/// A `.sancov` file is a magic word, and then the offset of each edge that ran.
fn offsets(dump: &[u8]) -> Vec<u64> {
    let mut words = dump.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    if words.next() == Some(SANCOV_MAGIC) { words.collect() } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_is_dated_by_its_name_or_else_by_its_file() {
        let start = SystemTime::UNIX_EPOCH + Duration::from_secs(100);
        assert_eq!(found_after(Path::new("id:000007,src:000001,time:2500,op:havoc"), start), 2.5);
        let file = tempfile::NamedTempFile::new().unwrap();
        for (written, expected) in [(103, 3.0), (99, 0.0)] {
            file.as_file()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(written))
                .unwrap();
            assert_eq!(found_after(file.path(), start), expected);
        }
    }

    #[test]
    fn reads_the_offsets_after_the_magic_word() {
        let dump = [SANCOV_MAGIC, 0x10, 0x24].map(u64::to_ne_bytes).concat();
        assert_eq!(offsets(&dump), [0x10, 0x24]);
        assert!(offsets(&dump[8..]).is_empty());
    }
}
