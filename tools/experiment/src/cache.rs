//! The folder that holds downloads, builds and finished trials.

use crate::files;
use anyhow::{Context, Result};
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn locate() -> Result<Self> {
        Ok(Self { root: memrezz_target::cache::root()? })
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }
}

/// Waits until no other thread or process works on `path`, and keeps them out until dropped.
pub fn lock(path: &Path) -> Result<File> {
    files::create_folder(path.parent().unwrap_or(path))?;
    let lock_path = path.with_added_extension("lock");
    File::create(&lock_path)
        .and_then(|file| file.lock().map(|()| file))
        .with_context(|| format!("cannot lock {}", lock_path.display()))
}

/// Has `fill` make `folder`, unless an earlier call finished doing so.
pub fn fill_once(folder: &Path, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    let _lock = lock(folder)?;
    let stamp = folder.join(".complete");
    if !stamp.exists() {
        files::create_empty_folder(folder)?;
        fill()?;
        files::write(&stamp, "")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::bail;

    #[test]
    fn a_failed_fill_starts_afresh_and_a_finished_one_is_kept() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("entry");
        let failed = fill_once(&folder, || {
            files::write(&folder.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(failed.is_err());
        fill_once(&folder, || files::write(&folder.join("whole"), "")).unwrap();
        fill_once(&folder, || bail!("filled twice")).unwrap();
        assert_eq!(files::list(&folder).unwrap(), [folder.join("whole")]);
    }
}
