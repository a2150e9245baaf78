//! Picks the inputs out of what fuzzers leave in their folders.

use super::terminal::{counted, shown, warn};
use crate::inputs::{self, cannot_read};
use anyhow::{Context, Result, bail, ensure};
use memrezz_triage::Bugs;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Everything,
    Crashes,
    Corpus,
}

impl Wanted {
    /// AFL++ renames `crashes` to `crashes.DATE` when it resumes.
    fn takes_shelf(self, name: &str) -> bool {
        let shelves: &[&str] = match self {
            Self::Everything => &["queue", "crashes", "hangs"],
            Self::Crashes => &["crashes"],
            Self::Corpus => &["queue"],
        };
        shelves.contains(&name.split('.').next().unwrap_or_default())
    }
}

/// The inputs in or under `paths`, smallest first. There is at least one.
pub fn find(paths: &[PathBuf], wanted: Wanted) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        let mut listing = inputs::list(path).with_context(|| cannot_read(path))?;
        if let Some(problem) = listing.problems.first() {
            bail!("cannot read all of {}: {problem}", shown(path));
        }
        if path.is_dir() {
            sift(&mut listing.files, path, wanted);
        }
        found.append(&mut listing.files);
    }
    found.sort();
    found.dedup();
    let places = paths.iter().map(|path| shown(path)).collect::<Vec<_>>().join(", ");
    let what = if wanted == Wanted::Crashes { "crashes" } else { "inputs" };
    ensure!(!found.is_empty(), "there are no {what} in {places}; check the path");
    Ok(found.into_iter().map(|(_, path)| path).collect())
}

/// Every input of a corpus, or of a campaign's queues.
pub fn read_corpus(folder: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let paths = find(&[folder.to_owned()], Wanted::Corpus)?.into_iter();
    paths.map(|path| inputs::read_whole(&path).map(|input| (path, input))).collect()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| cannot_read(path))
}

fn sift(files: &mut Vec<(u64, PathBuf)>, root: &Path, wanted: Wanted) {
    let mut instances = HashMap::new();
    files.retain(|(_, file)| {
        let mut steps = file.ancestors().zip(file.ancestors().skip(1));
        let in_instance = steps.find(|&(_, folder)| {
            folder.starts_with(root)
                && *instances.entry(folder.to_owned()).or_insert_with(|| is_instance(folder))
        });
        let is_afl_note = name(file) == "README.txt"
            && (wanted == Wanted::Crashes
                || file.parent().is_some_and(|folder| Wanted::Crashes.takes_shelf(name(folder))));
        in_instance.is_none_or(|(shelf, _)| wanted.takes_shelf(name(shelf)))
            && !is_afl_note
            && Bugs::input_beside(file)
                .is_none_or(|input| input == *file && wanted != Wanted::Corpus)
    });
    // libFuzzer leaves its crashes in the working directory, among whatever else is there.
    if wanted == Wanted::Crashes && files.iter().any(|(_, file)| is_libfuzzer_crash(file)) {
        let before = files.len();
        files.retain(|(_, file)| is_libfuzzer_crash(file) || name(file).starts_with("id:"));
        if files.len() < before {
            let others = counted(before - files.len(), "other file");
            warn(&format!("{} holds libFuzzer's crashes; {others} passed over", shown(root)));
        }
    }
}

/// Of a campaign by MemRezz or AFL++.
fn is_instance(folder: &Path) -> bool {
    folder.join("queue").is_dir()
        && ["fuzzer_stats", "plot_data"].iter().any(|file| folder.join(file).is_file())
}

/// Such as `crash-SHA1`, after any prefix.
fn is_libfuzzer_crash(file: &Path) -> bool {
    name(file).rsplit_once('-').is_some_and(|(kind, hash)| {
        (kind.ends_with("crash") || kind.ends_with("leak"))
            && hash.len() == 40
            && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
