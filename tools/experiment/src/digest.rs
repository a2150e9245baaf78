//! SHA-256, for checking downloads and for naming what is cached.

use anyhow::{Context, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::{fs::File, io, path::Path};

pub fn of_file(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    File::open(path)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// A short name that changes whenever any part of `value` does.
pub fn key(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("keys are made of strings, numbers and lists");
    format!("{:x}", Sha256::digest(json))[..12].to_owned()
}

/// A key for the contents of a folder's files, whatever their names.
pub fn of_folder(folder: &Path) -> Result<String> {
    let files = crate::files::list(folder)?;
    let mut digests: Vec<_> = files.iter().map(|file| of_file(file)).collect::<Result<_>>()?;
    digests.sort();
    Ok(key(&digests))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_digest_is_sha256() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "abc").unwrap();
        assert_eq!(
            of_file(file.path()).unwrap(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
    }

    #[test]
    fn key_keeps_parts_apart() {
        assert_ne!(key(&("ab", "c")), key(&("a", "bc")));
    }
}
