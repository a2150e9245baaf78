//! The dynamic symbols of the loaded files.

use crate::linkage::is_runtime_code;
use crate::loader::{self, DT_HASH, DT_STRTAB, DT_SYMTAB, File};
use crate::sys::{c_string, peek, view};
use alloc::collections::BTreeMap;
use core::ffi::{CStr, c_char};
use libc::Elf64_Sym;
use memrezz_abi::symbols::PREFIX;

const DT_GNU_HASH: usize = 0x6fff_fef5;

impl File {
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
}

/// The runtime's symbols, but for those that the program has replaced.
pub fn of_runtime() -> BTreeMap<&'static CStr, usize> {
    let own =
        loader::files().into_iter().filter(|file| file.holds(of_runtime as *const () as usize));
    own.flat_map(|file| {
        file.definitions().map(move |(name, it, _)| (name, file.base + it.st_value as usize))
    })
    .filter(|&(name, address)| {
        is_runtime_code(address) || name.to_bytes().starts_with(PREFIX.as_bytes())
    })
    .collect()
}
