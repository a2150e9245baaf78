//! Writes files so that a kill or a full disk leaves nothing half done.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const DRAFT_FILE: &str = ".draft";

/// `path` appears whole or not at all. It is drafted in `folder`, where nobody else may draft.
pub fn write_whole(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = folder.join(DRAFT_FILE);
    let written = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Opens a file to add lines to. An unfinished last line is dropped, or it would spoil the next.
pub fn open_lines(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).read(true).append(true).open(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    if last != [b'\n'] {
        file.set_len(memchr::memrchr(b'\n', &fs::read(path)?).map_or(0, |at| at as u64 + 1))?;
    }
    Ok(file)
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
