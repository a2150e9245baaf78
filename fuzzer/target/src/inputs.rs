//! Reads inputs from folders.

use crate::executor::MAX_INPUT_LEN;
use crate::target::Target;
use crate::terminal::shown;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

#[derive(Default)]
pub struct Listing {
    /// With their sizes, smallest first.
    pub files: Vec<(u64, PathBuf)>,
    /// What could not be listed, and why.
    pub problems: Vec<String>,
    /// Where the files of archives are for as long as this lives.
    pub unpacked: Vec<TempDir>,
}

/// The regular files at any depth under `folder`, except hidden ones. A file lists as itself.
pub fn list(folder: &Path) -> io::Result<Listing> {
    if !fs::metadata(folder)?.is_file() {
        fs::read_dir(folder)?;
    }
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).follow_links(true).into_iter();
    let mut listing = Listing::default();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry)) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) if metadata.is_file() => {
                listing.files.push((metadata.len(), path))
            }
            Ok(_) => {}
            Err(error) => listing.problems.push(error.to_string()),
        }
    }
    listing.files.sort();
    Ok(listing)
}

/// The first `limit` bytes of a file.
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut input = Vec::new();
    File::open(path)?.take(limit as u64).read_to_end(&mut input)?;
    Ok(input)
}

/// A whole input. A file that is longer than any may be is refused.
pub fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let input = read(path, MAX_INPUT_LEN + 1).with_context(|| cannot_read(path))?;
    let (name, most) = (shown(path), MAX_INPUT_LEN >> 20);
    ensure!(input.len() <= MAX_INPUT_LEN, "the input {name} is over {most} MiB; shorten it");
    Ok(input)
}

/// The file that `-f` names is moved aside while the command runs, so it cannot be an input too.
pub fn ensure_spared<'a>(
    target: &Target,
    mut inputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let Some(Ok(file)) = target.input_file.as_ref().map(|file| file.canonicalize()) else {
        return Ok(());
    };
    ensure!(
        !inputs.any(|input| input.canonicalize().is_ok_and(|input| input == file)),
        "-f would overwrite the input {}; copy that elsewhere first",
        shown(&file)
    );
    Ok(())
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}; check the path, and that it is a file or a folder", shown(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_files_are_listed_by_size_and_a_loop_of_links_is_only_a_problem() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::create_dir(path("deep")).unwrap();
        for (name, text) in [("long", "xx"), ("deep/short", "x"), (".hidden", "")] {
            fs::write(path(name), text).unwrap();
        }
        std::os::unix::fs::symlink(folder.path(), path("deep/loop")).unwrap();
        let listing = list(folder.path()).unwrap();
        assert_eq!(listing.files, [(1, path("deep/short")), (2, path("long"))]);
        assert_eq!(listing.problems.len(), 1);
    }
}
