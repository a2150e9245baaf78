//! Bitcode that plain clang has made. A linker would compile it without the pass.

use super::elf::map;
use crate::request::Request;
use anyhow::{Context, Result, bail};
use memrezz_abi::symbols::REGISTER_MODULE;
use object::read::archive::ArchiveFile;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub const MAGIC: &[u8] = b"BC\xC0\xDE";

/// Bitcode keeps its symbols' names as plain text.
fn is_plain(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) && memchr::memmem::rfind(bytes, REGISTER_MODULE.as_bytes()).is_none()
}

fn is_plain_file(path: &Path) -> bool {
    path.is_file() && map(path).is_ok_and(|bytes| is_plain(&bytes))
}

/// Gives each such object a name that makes clang compile it. The names last as long as the result.
pub fn send_through_the_pass(request: &mut Request) -> Result<Vec<TempDir>> {
    let rename = |path: &mut std::ffi::OsString| {
        let folder = TempDir::new()?;
        let name = Path::new(path).file_name().unwrap_or_default();
        let link = folder.path().join(name).with_extension("bc");
        std::os::unix::fs::symlink(std::path::absolute(&path)?, &link)?;
        *path = link.into();
        std::io::Result::Ok(folder)
    };
    let objects = request.linker_files_mut().filter(|path| is_plain_file(path.as_ref()));
    objects.map(rename).collect::<Result<_, _>>().context("cannot make a temporary file")
}

/// Refuses what has reached the linker all the same, as in an archive.
pub fn vet(input: &Path) -> Result<()> {
    let Some(name) = first_plain(input) else { return Ok(()) };
    bail!(
        "{name} is bitcode that MemRezz has not compiled, so it would have no checks. Compile it with memrezz-cc, from its \
         source or with -x ir"
    )
}

fn first_plain(input: &Path) -> Option<String> {
    let bytes = map(input.is_file().then_some(input)?).ok()?;
    let Ok(archive) = ArchiveFile::parse(&*bytes) else {
        return is_plain(&bytes).then(|| input.display().to_string());
    };
    archive.members().map_while(Result::ok).find_map(|member| {
        let name = PathBuf::from(OsStr::from_bytes(member.name()));
        let is_plain = match member.is_thin() {
            true => is_plain_file(&input.with_file_name("").join(&name)),
            false => member.data(&*bytes).is_ok_and(is_plain),
        };
        is_plain.then(|| format!("{}({})", input.display(), name.display()))
    })
}
