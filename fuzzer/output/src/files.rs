//! Writes files that are private to their owner, and that no accident leaves half done. Inputs may
//! hold secrets, and a crash is an exploit in waiting.

use memrezz_target::terminal::shown;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const DRAFT_FILE: &str = ".draft";

/// A folder that exists keeps its mode, and those above a new one get the usual mode.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.map_or(Ok(()), fs::create_dir_all)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(_) if path.is_dir() => Ok(()),
        created => created.and_then(|()| flush_folder(parent.unwrap_or(Path::new(".")))),
    }
}

/// `path` appears whole or not at all. It is drafted in `folder`, where nobody else may draft.
pub fn write_whole(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_by_way_of(&folder.join(DRAFT_FILE), path, |draft| write(draft, bytes, 0o600).map(drop))
}

/// The same, and it survives a power cut.
pub fn write_durably(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_by_way_of(&folder.join(DRAFT_FILE), path, |draft| {
        write(draft, bytes, 0o600)?.sync_all()
    })?;
    flush_folder(&path.with_file_name("."))
}

fn write_by_way_of(
    draft: &Path,
    path: &Path,
    fill: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let written = fill(draft).and_then(|()| fs::rename(draft, path));
    written.inspect_err(|_| _ = fs::remove_file(draft))
}

pub(crate) fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<File> {
    let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(path)?;
    file.write_all(bytes).and(Ok(file))
}

/// Has the names in a folder reach the disk.
pub(crate) fn flush_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some file systems cannot, and a folder may be one that can be written but not read.
        Err(error) if error.kind() != io::ErrorKind::StorageFull => Ok(()),
        flushed => flushed,
    }
}

/// Opens a file to add lines to. An unfinished last line is dropped, or it would spoil the next.
pub fn open_lines(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).read(true).append(true).mode(0o600).open(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    if last != [b'\n'] {
        file.set_len(memchr::memrchr(b'\n', &fs::read(path)?).map_or(0, |at| at as u64 + 1))?;
    }
    Ok(file)
}

/// Whether another process holds the lock on an open folder. If not, this one now does. Some
/// network file systems have no locks, and must do without.
pub fn is_taken(folder: &File) -> bool {
    matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Empty if it is not UTF-8, which no name that MemRezz or AFL++ gives is.
pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; check its permissions, or make room on its disk", shown(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_failed_write_leaves_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        assert!(write_whole(folder.path(), &folder.path().join("no/file"), b"x").is_err());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }

    #[test]
    fn a_line_that_was_cut_short_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lines");
        for text in ["cut", "one\n", "two\ncut", "three\n"] {
            open_lines(&path).unwrap().write_all(text.as_bytes()).unwrap();
        }
        assert_eq!(fs::read_to_string(path).unwrap(), "one\ntwo\nthree\n");
    }
}
