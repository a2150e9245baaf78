//! `-merge`: adds to the first folder the inputs of the others that show something new, smallest first.

use crate::Job;
use crate::artifacts::add_to_corpus;
use crate::fuzz::list_corpora;
use crate::replayer::Replayer;
use anyhow::{Context, Result, ensure};
use memrezz_target::cleanup::Cleanup;
use memrezz_target::executor::MAX_INPUT_LEN;
use memrezz_target::inputs::{self, cannot_read};
use memrezz_target::terminal::shown;
use std::collections::HashSet;
use std::path::Path;

/// What the inputs so far have shown.
#[derive(Default)]
struct Shown {
    edges: HashSet<u32>,
    /// With their hit counts.
    features: HashSet<(u32, u8)>,
}

pub fn run(job @ Job { flags, .. }: &Job) -> Result<u8> {
    ensure!(flags.paths.len() >= 2, "-merge needs two or more corpus folders");
    let (corpus, others) = flags.paths.split_at(1);
    let [old, new] = [list_corpora(corpus, flags)?.files, list_corpora(others, flags)?.files];
    let _cleanup = Cleanup::start(Some(&corpus[0]), None)?;
    tell!("MERGE-OUTER: {} files, {} in the initial corpus", old.len() + new.len(), old.len());
    let (mut replayer, mut known) = (Replayer::start(job)?, Shown::default());
    for (_, path) in &old {
        known.add(path, &mut replayer, job)?;
    }
    let (edges, features, mut added) = (known.edges.len(), known.features.len(), 0);
    for (_, path) in &new {
        if let Some(input) = known.add(path, &mut replayer, job)? {
            add_to_corpus(&corpus[0], &input)?;
            added += 1;
        }
    }
    tell!(
        "MERGE-OUTER: {added} new files with {} new features added; {} new coverage edges",
        known.features.len() - features,
        known.edges.len() - edges
    );
    Ok(0)
}

impl Shown {
    /// Returns the input if it has shown something new. One that fails is saved, and left out.
    fn add(&mut self, path: &Path, replayer: &mut Replayer, job: &Job) -> Result<Option<Vec<u8>>> {
        let longest = job.flags.count("max_len").unwrap_or(usize::MAX).min(MAX_INPUT_LEN);
        let input = inputs::read(path, longest).with_context(|| cannot_read(path))?;
        if let Some(finding) = replayer.run(&input, false)? {
            finding.print(job);
            finding.save(job);
            tell!("MERGE-OUTER: {} fails, and is left out", shown(path));
            return Ok(None);
        }
        let (hits, earlier) = (&replayer.last.hits, self.features.len());
        self.edges.extend(hits.iter().map(|hit| hit.edge));
        self.features.extend(hits.iter().map(|hit| (hit.edge, hit.bucket())));
        Ok((self.features.len() > earlier).then_some(input))
    }
}
