//! Picks the inputs out of what fuzzers leave in their folders.

use crate::bugs::folder::BugFolder;
use crate::bugs::store::Bugs;
use crate::files::name;
use crate::folder::{KEY_FILE, Output, UNCONFIRMED_FOLDER};
use crate::instance::{AFL_NOTE, Instance, Subfolder};
use anyhow::{Context, Result, bail, ensure};
use memrezz_target::inputs::{self, cannot_read};
use memrezz_target::terminal::{counted, shown, warn};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Everything,
    Crashes,
    Corpus,
}

impl Wanted {
    fn takes_subfolder(self, name: &str) -> bool {
        Subfolder::named(name).is_some_and(|subfolder| match self {
            Self::Everything => true,
            Self::Crashes => subfolder == Subfolder::Crashes,
            Self::Corpus => subfolder == Subfolder::Queue,
        })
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

/// A bug's input comes with the earlier inputs that the bug needs.
pub fn read_sequence(path: &Path) -> Result<Vec<Vec<u8>>> {
    match BugFolder::holding(path).filter(|bug| bug.input_path() == path) {
        Some(bug) => bug.inputs().with_context(|| cannot_read(path)),
        None => Ok(vec![read(path)?]),
    }
}

fn sift(files: &mut Vec<(u64, PathBuf)>, root: &Path, wanted: Wanted) {
    let (mut roles, mut strangers) = (HashMap::new(), 0);
    files.retain(|(_, file)| {
        let steps = file.ancestors().zip(file.ancestors().skip(1));
        let place =
            steps.take_while(|(_, folder)| folder.starts_with(root)).find_map(|(part, folder)| {
                Some((
                    name(part),
                    (*roles.entry(folder.to_owned()).or_insert_with(|| Role::of(folder)))?,
                ))
            });
        let is_afl_note = name(file) == AFL_NOTE
            && (wanted == Wanted::Crashes
                || file
                    .parent()
                    .is_some_and(|folder| Wanted::Crashes.takes_subfolder(name(folder))));
        match (BugFolder::holding(file), place) {
            (Some(_), Some((Bugs::HANGS_FOLDER_NAME, _))) if wanted == Wanted::Crashes => false,
            (Some(bug), _) => bug.input_path() == *file && wanted != Wanted::Corpus,
            _ if is_afl_note => false,
            (None, Some((subfolder, Role::Instance))) => wanted.takes_subfolder(subfolder),
            (None, Some((UNCONFIRMED_FOLDER, Role::Output))) => wanted != Wanted::Corpus,
            // The inputs from other hosts are in a queue too.
            (None, Some((_, Role::Output))) => {
                let subfolder = file.parent().map_or("", name);
                let is_own = name(file) == KEY_FILE
                    || file.extension().is_some_and(|it| it == "html" || it == "sarif");
                strangers += usize::from(!is_own && !Wanted::Everything.takes_subfolder(subfolder));
                wanted.takes_subfolder(subfolder)
            }
            (None, None) => true,
        }
    });
    if strangers > 0 {
        let others = counted(strangers, "other file");
        warn(&format!("{} holds a campaign's output; {others} passed over", shown(root)));
    }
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

/// A folder of which only some parts are inputs.
#[derive(Clone, Copy)]
enum Role {
    Instance,
    /// What a campaign or a triage got after `-o`.
    Output,
}

impl Role {
    fn of(folder: &Path) -> Option<Self> {
        let output = Output::new(folder);
        let is_own = |member: &Instance| member.has_begun() && !member.path().is_symlink();
        let is_output = || output.members().iter().any(is_own) || output.bugs().count() > 0;
        let is_instance = Instance(folder.to_owned()).has_begun();
        is_instance.then_some(Self::Instance).or_else(|| is_output().then_some(Self::Output))
    }
}

/// Such as `crash-SHA1`, after any prefix.
fn is_libfuzzer_crash(file: &Path) -> bool {
    name(file).rsplit_once('-').is_some_and(|(kind, hash)| {
        (kind.ends_with("crash") || kind.ends_with("leak"))
            && hash.len() == 40
            && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}
