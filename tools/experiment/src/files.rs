//! File operations whose errors name the file.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// For what people write, where a guess at a character could change a setting.
pub fn read_utf8(path: &Path) -> Result<String> {
    fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))
}

/// For what programs print, which need not be UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Writes a whole file or none of it, creating its folder if need be. Unlike a campaign's, it is
/// not private, and several hosts may write to its folder at once.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    create_folder(path.parent().unwrap_or(Path::new(".")))?;
    let partial = path.with_added_extension(format!("partial{}", std::process::id()));
    File::create(&partial)
        .and_then(|mut file| file.write_all(contents.as_ref()).and_then(|()| file.sync_data()))
        .and_then(|()| fs::rename(&partial, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// From `start` to the file's last change. `None` if it is gone.
pub fn seconds_to_write(path: &Path, start: SystemTime) -> Option<f64> {
    Some(seconds_between(start, path.metadata().ok()?.modified().ok()?))
}

/// File times are coarser than the clock, so a later one can seem earlier.
pub fn seconds_between(earlier: SystemTime, later: SystemTime) -> f64 {
    later.duration_since(earlier).unwrap_or_default().as_secs_f64()
}

/// The absolute path of a file that need not exist, without links or `..` if its folder does.
pub fn resolved(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(file.file_name()).map_or_else(|| file.clone(), |(folder, name)| folder.join(name))
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

pub fn create_empty_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => create_folder(path),
    }
}

/// The files directly in `folder` that are not hidden, in order. A missing folder has none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    let mut files: Vec<_> = entries
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    Ok(files)
}

/// Copies `files` into `folder`, under numbers, since two of them may share a name.
pub fn copy_into(files: &[PathBuf], folder: &Path) -> Result<()> {
    create_folder(folder)?;
    for (number, file) in files.iter().enumerate() {
        fs::copy(file, folder.join(format!("{number:06}")))
            .with_context(|| format!("cannot copy {} to {}", file.display(), folder.display()))?;
    }
    Ok(())
}
