//! The symbols of what the linker has written.

use anyhow::{Context, Result};
use memmap2::Mmap;
use object::elf::{SHT_GNU_VERSYM, STV_PROTECTED};
use object::read::elf::{ElfFile64, ElfSymbol64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// An entry of the table of versions: global, and with no version.
const NO_VERSION: [u8; 2] = 1u16.to_le_bytes();

pub struct Export {
    pub section: String,
    pub is_protected: bool,
    index: usize,
}

pub struct Elf {
    exports: HashMap<String, Export>,
    /// Weak references aside.
    imports: HashSet<String>,
    /// Empty if the file is stripped.
    definitions: HashSet<String>,
    /// Where the table of versions lies in the file.
    versions: Option<u64>,
}

impl Elf {
    /// `None` for a file of another format.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = map(path)?;
        let Ok(file) = ElfFile64::<Endianness>::parse(&*bytes) else { return Ok(None) };
        let export = |symbol: ElfSymbol64| {
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            let export = Export {
                section: section.name().ok()?.to_owned(),
                is_protected: symbol.elf_symbol().st_visibility() == STV_PROTECTED,
                index: symbol.index().0,
            };
            Some((name_of(symbol)?, export))
        };
        let imports = file.dynamic_symbols().filter(|each| each.is_undefined() && !each.is_weak());
        let definitions = file.symbols().filter(|each| each.is_definition());
        let versions = file
            .sections()
            .find(|section| section.elf_section_header().sh_type(file.endian()) == SHT_GNU_VERSYM);
        let exports = file.dynamic_symbols().filter(|each| each.is_global());
        Ok(Some(Self {
            exports: exports.filter_map(export).collect(),
            imports: imports.filter_map(name_of).collect(),
            definitions: definitions.filter_map(name_of).collect(),
            versions: versions.and_then(|section| Some(section.file_range()?.0)),
        }))
    }

    pub fn export(&self, name: &str) -> Option<&Export> {
        self.exports.get(name)
    }

    pub fn needs(&self, name: &str) -> bool {
        self.imports.contains(name)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.contains(name)
    }

    /// A library asks for the C library's version of `malloc`, and takes no other but none at all.
    pub fn remove_versions(&self, path: &Path, names: &[&str]) -> Result<()> {
        let Some(table) = self.versions else { return Ok(()) };
        let file = File::options().write(true).open(path)?;
        names.iter().filter_map(|name| self.export(name)).try_for_each(|export| {
            file.write_all_at(&NO_VERSION, table + (export.index * NO_VERSION.len()) as u64)
                .context("cannot write to it")
        })
    }
}

/// Inputs and outputs can be very large, and little of each is read.
pub fn map(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: a build does not change a link's files during the link; linkers map them too.
    unsafe { Mmap::map(&File::open(path)?) }
}

fn name_of(symbol: ElfSymbol64) -> Option<String> {
    symbol.name().ok().map(str::to_owned)
}
