//! Tells a store from any other path.

use std::path::Path;

/// The object that every store has.
pub const MARKER: &str = "memrezz.json";

/// Such as `s3`. A folder's path has none.
pub fn scheme(address: &Path) -> Option<&str> {
    let (scheme, _) = address.to_str()?.trim_start().split_once("://")?;
    (!scheme.contains('/')).then_some(scheme)
}

pub fn is_store(address: &Path) -> bool {
    scheme(address).is_some() || address.join(MARKER).is_file()
}

/// Whether it is a folder in which no host has yet made a store.
pub fn is_new_folder(address: &Path) -> bool {
    let folder = address.to_str().and_then(|it| it.strip_prefix("file://"));
    !is_store(folder.map_or(address, Path::new))
}
