//! The dynamic symbols of the loaded files.

use crate::linkage::is_runtime_code;
use crate::sys::{c_string, peek, view};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};
use libc::{Elf64_Phdr, Elf64_Sym};
use memrezz_abi::symbols::PREFIX;

pub const DT_HASH: usize = 4;
pub const DT_STRTAB: usize = 5;
pub const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

pub struct File {
    pub path: &'static CStr,
    pub base: usize,
    segments: &'static [Elf64_Phdr],
}

/// The program, and then its libraries.
pub fn files() -> Vec<File> {
    extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes its own record, and the list below.
        let (info, files) = unsafe { (&*info, &mut *files.cast::<Vec<File>>()) };
        let segments = view(info.dlpi_phdr as usize, info.dlpi_phnum.into());
        files.push(File {
            path: c_string(info.dlpi_name),
            base: info.dlpi_addr as usize,
            segments,
        });
        0
    }
    let mut files = Vec::new();
    // SAFETY: `add` gets `files` back with its own type.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut files).cast()) };
    files
}

impl File {
    pub fn segment_at(&self, address: usize) -> Option<&'static Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base) as u64;
        self.segments.iter().find(|segment| {
            segment.p_type == libc::PT_LOAD
                && offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz
        })
    }

    fn table(&self, tag: usize) -> Option<usize> {
        let dynamic = self.segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let entries = (self.base + dynamic.p_vaddr as usize..).step_by(16).map(peek::<[usize; 2]>);
        let [_, value] = entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?;
        // The loader has added the base, unless the entries are read-only.
        Some(if value < self.base { self.base + value } else { value })
    }

    /// Only the hash table tells.
    fn symbol_count(&self) -> Option<usize> {
        if let Some(table) = self.table(DT_HASH) {
            return Some(peek::<[u32; 2]>(table)[1] as usize);
        }
        let table = self.table(DT_GNU_HASH)?;
        let [buckets, first, filter_words, _] = peek::<[u32; 4]>(table).map(|field| field as usize);
        let buckets: &[u32] = view(table + 16 + 8 * filter_words, buckets);
        let chains = buckets.as_ptr_range().end as usize;
        let last_chain = Some(*buckets.iter().max()? as usize).filter(|&start| start >= first)?;
        let ends_chain = |index: &usize| peek::<u32>(chains + 4 * (index - first)) & 1 != 0;
        (last_chain..).find(ends_chain).map(|last| last + 1)
    }

    /// Each symbol that the file defines, and where its entry lies.
    pub fn definitions(&self) -> impl Iterator<Item = (&'static CStr, Elf64_Sym, usize)> + use<> {
        let tables =
            || Some((self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?, self.symbol_count()?));
        let (symbols, names, count) = tables().unwrap_or_default();
        (0..count).filter_map(move |index| {
            let place = symbols + index * size_of::<Elf64_Sym>();
            let symbol: Elf64_Sym = peek(place);
            let name = c_string((names + symbol.st_name as usize) as *const c_char);
            (symbol.st_shndx != 0).then_some((name, symbol, place))
        })
    }

    /// For the program: the runtime's symbols, but for those that it has replaced.
    pub fn runtime_symbols(&self) -> BTreeMap<&'static CStr, usize> {
        self.definitions()
            .map(|(name, symbol, _)| (name, self.base + symbol.st_value as usize))
            .filter(|&(name, address)| {
                is_runtime_code(address) || name.to_bytes().starts_with(PREFIX.as_bytes())
            })
            .collect()
    }
}
