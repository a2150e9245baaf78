//! Seeds in a zip archive, as OSS-Fuzz's builds ship them.

use crate::cleanup::roomy_folder;
use crate::inputs::{self, Listing};
use crate::terminal::shown;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use zip::ZipArchive;

const MOST_BYTES: u64 = 4 << 30;

/// The seeds in folders and archives. A seed that is an archive itself belongs in a folder.
pub fn list(paths: &[impl AsRef<Path>]) -> Result<Listing> {
    let mut all = Listing::default();
    for path in paths {
        let Listing { files, problems, unpacked } = list_one(path.as_ref())?;
        all.files.extend(files);
        all.problems.extend(problems);
        all.unpacked.extend(unpacked);
    }
    all.files.sort();
    Ok(all)
}

fn list_one(path: &Path) -> Result<Listing> {
    let name = shown(path);
    if !path.is_file() || !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("zip")) {
        return inputs::list(path).with_context(|| {
            format!("cannot read the seed folder {name}; check it, or leave out -i to start from nothing")
        });
    }
    let folder = roomy_folder()?;
    let root = folder.path().join(path.file_name().unwrap_or_default());
    unpack(path, &root).with_context(|| format!("cannot unpack the zip archive {name}"))?;
    Ok(Listing { unpacked: vec![folder], ..inputs::list(&root)? })
}

/// Each member gets a folder of its own, so that no name can lead elsewhere or meet another. A link
/// becomes a plain file.
fn unpack(path: &Path, root: &Path) -> Result<()> {
    let mut archive = ZipArchive::new(File::open(path)?)?;
    let too_large = || format!("it holds over {} GiB; unpack it yourself", MOST_BYTES >> 30);
    ensure!(archive.decompressed_size().unwrap_or(0) <= MOST_BYTES.into(), too_large());
    fs::create_dir(root)?;
    let mut room = MOST_BYTES;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let name = member.mangled_name()?;
        let is_hidden = name.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        if member.is_dir() || is_hidden {
            continue;
        }
        let folder = root.join(index.to_string());
        fs::create_dir(&folder)?;
        let mut file = File::create(folder.join(name.file_name().unwrap_or("seed".as_ref())))?;
        // The sizes that an archive states may be false.
        let size = io::copy(&mut member.by_ref().take(room + 1), &mut file)?;
        room = room.checked_sub(size).with_context(too_large)?;
    }
    Ok(())
}
