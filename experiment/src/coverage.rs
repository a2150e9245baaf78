//! Counting the edges of a corpus on the neutral build.

use crate::files;
use crate::target::Target;
use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

const INPUT_TIME_LIMIT: Duration = Duration::from_secs(2);
const SANCOV_MAGIC: u64 = 0xC0BF_FFFF_FFFF_FF64;

/// Each input gets a new process, so one that crashes or hangs loses only its own edges.
pub fn count_edges(neutral: &Target, corpus: &[PathBuf], core: usize) -> Result<usize> {
    let workspace = Workspace::new()?;
    let options = format!("coverage=1:symbolize=0:coverage_dir={}", workspace.output().display());
    let mut edges = HashSet::new();
    for input in corpus {
        let mut command = neutral.command(input)?;
        let mut running = workspace.start(core, command.env("UBSAN_OPTIONS", &options))?;
        running.wait_for(INPUT_TIME_LIMIT)?;
        running.stop()?;
        for dump in files::list(&workspace.output())? {
            let bytes =
                fs::read(&dump).with_context(|| format!("cannot read {}", dump.display()))?;
            edges.extend(offsets(&bytes));
            fs::remove_file(dump)?;
        }
    }
    ensure!(!edges.is_empty(), "{} recorded no edge", neutral.path.display());
    Ok(edges.len())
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
    fn reads_the_offsets_after_the_magic_word() {
        let dump = [SANCOV_MAGIC, 0x10, 0x24].map(u64::to_ne_bytes).concat();
        assert_eq!(offsets(&dump), [0x10, 0x24]);
        assert!(offsets(&dump[8..]).is_empty());
    }
}
