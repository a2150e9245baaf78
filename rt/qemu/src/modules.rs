//! The program and its libraries, found as their code first runs.

use crate::settings::SETTINGS;
use elf::ElfStream;
use elf::abi::{PF_X, PT_GNU_EH_FRAME, PT_LOAD};
use elf::endian::AnyEndian;
use memrezz_abi::emulation::{
    GUEST_NAME, file_name, is_named, is_release_of, is_toolchain_library,
};
use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use xxhash_rust::xxh3::xxh3_64;

/// Modules are only ever added, so that looking one up takes no lock.
static NEWEST: AtomicPtr<Module> = AtomicPtr::new(std::ptr::null_mut());

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Checked, and explored by campaigns.
    Target,
    /// Only checked.
    Support,
    /// Checked, but for the vectors that its string functions load.
    CLibrary,
    GuestLibrary,
    /// As the loader is, whose own string functions cannot be replaced.
    Ignored,
}

pub struct Module {
    /// Empty for code that the program has made.
    pub path: &'static CStr,
    pub role: Role,
    /// What was added to its addresses when it was loaded.
    pub base: usize,
    pub image: Range<usize>,
    pub code_bytes: usize,
    /// Where its `.eh_frame_hdr` is.
    pub unwind_index: Option<usize>,
    /// A hash of its file's name, the same in every process.
    pub identity: u64,
    is_loaded: AtomicBool,
    older: Option<&'static Module>,
}

impl Module {
    pub fn is_c_library(&self) -> bool {
        is_release_of(&self.path.to_string_lossy(), "libc")
    }
}

/// Newest first, with those that have been unloaded.
pub fn all() -> impl Iterator<Item = &'static Module> {
    // SAFETY: modules are leaked, and complete before they are listed.
    std::iter::successors(unsafe { NEWEST.load(Acquire).as_ref() }, |module| module.older)
}

pub fn at(address: usize) -> Option<&'static Module> {
    all().find(|module| module.image.contains(&address) && module.is_loaded.load(Relaxed))
}

pub fn is_target(address: usize) -> bool {
    at(address).is_some_and(|module| module.role == Role::Target)
}

/// QEMU translates one block at a time, so calls never overlap.
pub fn of_code(address: usize) -> Option<&'static Module> {
    at(address).or_else(|| {
        let found = Mapping::around(address)?.module(address);
        let is_same = |old: &&Module| (old.path, &old.image) == (found.path, &found.image);
        if let Some(old) = all().find(is_same) {
            old.is_loaded.store(true, Relaxed);
            return Some(old);
        }
        let module = Box::leak(Box::new(Module { older: all().next(), ..found }));
        NEWEST.store(module, Release);
        Some(module)
    })
}

pub fn forget(unmapped: Range<usize>) {
    let is_gone = |module: &&Module| unmapped.contains(&module.image.start);
    all().filter(is_gone).for_each(|module| module.is_loaded.store(false, Relaxed));
}

fn role(path: &str) -> Role {
    let is_among = |names: &[&str]| names.iter().any(|name| is_named(path, name));
    let is_library = |name| is_toolchain_library(path) && is_named(path, name);
    match () {
        _ if is_library("ld") || is_among(&SETTINGS.excluded_modules) => Role::Ignored,
        _ if is_library("libc") => Role::CLibrary,
        _ if is_among(&SETTINGS.modules) => Role::Target,
        _ if !SETTINGS.modules.is_empty() => Role::Ignored,
        _ if path.is_empty() || is_toolchain_library(path) => Role::Support,
        _ => Role::Target,
    }
}

struct Mapping {
    pages: Range<usize>,
    file_offset: usize,
    path: Vec<u8>,
}

impl Mapping {
    fn around(address: usize) -> Option<Self> {
        // The process's own list is empty once its first thread has ended.
        let maps = std::fs::read("/proc/thread-self/maps").ok()?;
        let mut mappings = maps.split(|&byte| byte == b'\n').filter_map(Self::parse);
        mappings.find(|mapping| mapping.pages.contains(&address))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let number = |text: &str| usize::from_str_radix(text, 16).ok();
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let file_offset = number(str::from_utf8(fields.nth(1)?).ok()?)?;
        let path = fields.nth(2).unwrap_or_default().trim_ascii_start().to_vec();
        Some(Self { pages: number(start)?..number(end)?, file_offset, path })
    }

    fn module(&self, code: usize) -> Module {
        let shown = String::from_utf8_lossy(&self.path);
        let (path, role) = match shown.strip_prefix("/memfd:") {
            Some(name) if name.starts_with(GUEST_NAME) => (GUEST_NAME.into(), Role::GuestLibrary),
            _ => (self.path.clone(), role(&shown)),
        };
        let mut module = Module {
            path: Box::leak(CString::new(path).unwrap_or_default().into()),
            role,
            base: self.pages.start.wrapping_sub(self.file_offset),
            image: self.pages.clone(),
            code_bytes: self.pages.len(),
            unwind_index: None,
            identity: xxh3_64(file_name(&shown).as_bytes()),
            is_loaded: AtomicBool::new(true),
            older: None,
        };
        self.refine(&mut module, code);
        module
    }

    /// By the file's program headers, if it can still be read.
    fn refine(&self, module: &mut Module, code: usize) -> Option<()> {
        let file = File::open(OsStr::from_bytes(&self.path)).ok()?;
        let elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let of_type = |kind| elf.segments().iter().filter(move |segment| segment.p_type == kind);
        let offset = (code - self.pages.start + self.file_offset) as u64;
        let own = of_type(PT_LOAD).find(|it| offset.wrapping_sub(it.p_offset) < it.p_filesz)?;
        let base = code.wrapping_sub((offset - own.p_offset + own.p_vaddr) as usize);
        let start = of_type(PT_LOAD).map(|segment| segment.p_vaddr).min()?;
        let end = of_type(PT_LOAD).map(|segment| segment.p_vaddr + segment.p_memsz).max()?;
        let loaded = |address: u64| base.wrapping_add(address as usize);
        (module.base, module.image) = (base, loaded(start)..loaded(end));
        let code = of_type(PT_LOAD).filter(|segment| segment.p_flags & PF_X != 0);
        module.code_bytes = code.map(|segment| segment.p_filesz as usize).sum();
        module.unwind_index = of_type(PT_GNU_EH_FRAME).next().map(|index| loaded(index.p_vaddr));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_keeps_the_spaces_in_its_path() {
        let file = Mapping::parse(b"1000-3000 r--p 00004000 fe:00 12     /opt/a b").unwrap();
        assert_eq!((file.pages, file.file_offset), (0x1000..0x3000, 0x4000));
        assert_eq!(file.path, b"/opt/a b");
        assert_eq!(Mapping::parse(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap().path, b"");
    }
}
