//! The files that a link has read. Only the linker knows them all, so it is asked.

use super::version_scripts::Copy;
use crate::memory_file;
use crate::request::Request;
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct InputList(PathBuf);

impl InputList {
    /// A linker writes only one list, so the user's serves if there is one.
    pub fn ask_for(request: &mut Request, users: Option<PathBuf>) -> Result<Self> {
        if let Some(path) = users {
            return Ok(Self(path));
        }
        let path = memory_file::with(b"").context("cannot make a temporary file")?;
        request.arguments.push(format!("-Wl,--dependency-file={path}").into());
        Ok(Self(path.into()))
    }

    /// Also puts the originals of `copies` back in the list, which a build system may read.
    pub fn read(&self, copies: &[Copy]) -> Result<Vec<PathBuf>> {
        let context = || format!("cannot use the linker's list {}", self.0.display());
        let mut rules = fs::read(&self.0).with_context(context)?;
        if !copies.is_empty() {
            let words = rules.split_inclusive(|byte| byte.is_ascii_whitespace() || *byte == b':');
            let restore = |word: &[u8]| {
                let (path, end) = word.split_at(word.len() - 1);
                let copy = copies.iter().find(|copy| copy.path.as_bytes() == path);
                [copy.map_or(path, |copy| copy.original.as_bytes()), end].concat()
            };
            rules = words.flat_map(restore).collect();
            fs::write(&self.0, &rules).with_context(context)?;
        }
        Ok(paths_in(&rules))
    }
}

/// Each input has an empty rule of its own. Only lld escapes their names.
fn paths_in(rules: &[u8]) -> Vec<PathBuf> {
    let names = rules.split(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b":"));
    let mut paths: Vec<PathBuf> = names
        .flat_map(|name| [name.to_vec(), unescaped(name)])
        .map(|name| OsStr::from_bytes(&name).into())
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

fn unescaped(name: &[u8]) -> Vec<u8> {
    let (mut plain, mut bytes) = (Vec::new(), name.iter().copied());
    while let Some(byte) = bytes.next() {
        plain.extend(if b"\\$".contains(&byte) { bytes.next() } else { Some(byte) });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_with_and_without_escapes() {
        let paths = paths_in(b"out: \\\n a.o \\\n b\\ $$.a\n\na.o:\n\nb\\ $$.a:\n");
        assert_eq!(paths, ["a.o", "b $.a", "b\\ $$.a"].map(PathBuf::from));
    }
}
