//! The program and libraries that a target has loaded, and what their sections say.

use crate::client::Client;
use elf::ElfStream;
use elf::endian::AnyEndian;
use memrezz_abi::symbols::REGISTER_MODULE;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The files that the target has code from. There are none without `/proc`.
pub(crate) fn files(client: &Client) -> Vec<PathBuf> {
    let maps = fs::read(client.process_folder().join("maps")).unwrap_or_default();
    let mut files: Vec<PathBuf> = maps.split(|&byte| byte == b'\n').filter_map(code_file).collect();
    files.dedup();
    files
}

fn code_file(mapping: &[u8]) -> Option<PathBuf> {
    let permissions = mapping.split(|&byte| byte == b' ').nth(1)?;
    let path = &mapping[memchr::memchr(b'/', mapping)?..];
    permissions.contains(&b'x').then(|| OsStr::from_bytes(path).into())
}

/// The bytes of an ELF file's section. Little else of the file is read.
pub fn section(file: &Path, name: &str) -> Option<Vec<u8>> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(file).ok()?).ok()?;
    let header = *elf.section_header_by_name(name).ok()??;
    Some(elf.section_data(&header).ok()?.0.to_vec())
}

pub(crate) fn is_instrumented(library: &Path) -> bool {
    section(library, ".dynstr")
        .is_some_and(|names| memchr::memmem::find(&names, REGISTER_MODULE.as_bytes()).is_some())
}
