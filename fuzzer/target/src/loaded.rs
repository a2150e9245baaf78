//! The program and libraries that a target has loaded, and what their sections say.

use elf::endian::AnyEndian;
use elf::{ElfBytes, ElfStream};
use memrezz_abi::symbols::REGISTER_MODULE;
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The files that a process has code from. There are none without `/proc`.
pub(crate) fn files(process: Pid) -> Vec<PathBuf> {
    // Not through `procfs`, which gives up at a path that is not UTF-8.
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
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
    imports(library, REGISTER_MODULE)
}

/// Whether the name of one of a library's dynamic symbols holds `text`.
pub fn imports(library: &Path, text: &str) -> bool {
    section(library, ".dynstr")
        .is_some_and(|names| memchr::memmem::find(&names, text.as_bytes()).is_some())
}

/// How far from its entry point a program, given as its bytes, defines `function`.
pub(crate) fn distance_from_entry(program: &[u8], function: &str) -> Option<i32> {
    let elf = ElfBytes::<AnyEndian>::minimal_parse(program).ok()?;
    let tables = [elf.symbol_table(), elf.dynamic_symbol_table()];
    let symbol = tables.into_iter().flatten().flatten().find_map(|(symbols, names)| {
        let mut defined = symbols.into_iter().filter(|symbol| !symbol.is_undefined());
        defined.find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|name| name == function))
    })?;
    symbol.st_value.checked_signed_diff(elf.ehdr.e_entry)?.try_into().ok()
}
