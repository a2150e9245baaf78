//! Notices when a program is rebuilt under a campaign. What was learnt from the old one would
//! mislead with the new, and the old one's crashes would not recur.

use anyhow::{Result, ensure};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

type Stamp = Option<(u64, u64, SystemTime)>;

#[derive(Clone)]
pub struct Stamps(Vec<(PathBuf, Stamp)>);

impl Stamps {
    pub fn of<'a>(programs: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self(programs.map(|path| (path.clone(), stamp(path))).collect())
    }

    pub fn check(&self) -> Result<()> {
        for (path, earlier) in &self.0 {
            ensure!(
                stamp(path) == *earlier,
                "{} has changed since the campaign began; resume with `-i -` to fuzz the new build",
                path.display()
            );
        }
        Ok(())
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.modified().ok()?))
}
