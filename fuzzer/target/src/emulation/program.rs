//! What a program's ELF file says about how it can be emulated.

use anyhow::{Context, Result, bail, ensure};
use elf::abi::{EM_AARCH64, EM_X86_64, ET_DYN, ET_EXEC, PT_INTERP};
use elf::endian::AnyEndian;
use elf::file::Class;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;
use elf::to_str::e_machine_to_human_str;
use elf::{ElfStream, ParseError};
use memrezz_abi::emulation::Architecture;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::path::{Path, PathBuf};

type Elf<'a> = ElfStream<AnyEndian, &'a File>;

pub struct Program {
    pub architecture: Architecture,
    /// `None` for a static binary.
    pub loader: Option<PathBuf>,
    /// It was linked against glibc 2.34 or later, which has taken in `libdl`.
    pub needs_recent_glibc: bool,
    pub has_own_malloc: bool,
    /// `None` if its section headers have been removed.
    symbols: Option<Vec<Symbol>>,
}

struct Symbol {
    name: String,
    is_defined: bool,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let file = File::open(path).with_context(|| format!("cannot read {shown}"))?;
        let mut magic = [0; 4];
        _ = file.read_at(&mut magic, 0);
        ensure!(
            !magic.starts_with(b"#!"),
            "{shown} is a script, and only machine code can be emulated; name the program that it \
             starts, or its interpreter with the script as an argument"
        );
        ensure!(
            &magic == b"\x7fELF",
            "{shown} is not an ELF file; only Linux programs for x86-64 and aarch64 can be emulated"
        );
        let damaged = || format!("{shown} is a damaged ELF file; copy it again");
        let mut elf = Elf::open_stream(&file).with_context(damaged)?;
        let architecture = architecture(&elf, path)?;
        ensure!(
            [ET_EXEC, ET_DYN].contains(&elf.ehdr.e_type) && elf.ehdr.e_entry != 0,
            "{shown} is a library or an object file; name a program that uses it"
        );
        let loader = loader(&elf, &file).with_context(damaged)?;
        let needs_recent_glibc = has_version(&mut elf, "GLIBC_2.34").with_context(damaged)?;
        let symbols = symbols(elf.dynamic_symbol_table().with_context(damaged)?);
        // One that is hidden from the loader shows only in the full table.
        let unexported = self::symbols(elf.symbol_table().unwrap_or_default());
        let mut all = symbols.iter().chain(&unexported).flatten();
        let has_own_malloc = all.any(|symbol| symbol.is_defined && symbol.name == "malloc");
        Ok(Self { architecture, loader, needs_recent_glibc, has_own_malloc, symbols })
    }

    pub fn defines(&self, name: &str) -> bool {
        self.symbols.iter().flatten().any(|symbol| symbol.is_defined && symbol.name == name)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.symbols.iter().flatten().any(|symbol| symbol.name == name)
    }

    /// Other C libraries go by their loaders' names.
    pub fn has_glibc(&self) -> bool {
        let loader = self.loader.as_deref().and_then(Path::file_name).map(OsStr::to_string_lossy);
        loader.is_some_and(|name| !["musl", "uClibc", "linker"].iter().any(|it| name.contains(it)))
    }

    pub fn starts_through_c_library(&self) -> bool {
        self.symbols.is_none() || self.mentions("__libc_start_main")
    }
}

fn architecture(elf: &Elf, path: &Path) -> Result<Architecture> {
    let header = &elf.ehdr;
    match (header.e_machine, header.class, header.endianness) {
        (EM_X86_64, Class::ELF64, AnyEndian::Little) => Ok(Architecture::X86_64),
        (EM_AARCH64, Class::ELF64, AnyEndian::Little) => Ok(Architecture::Aarch64),
        (machine, class, order) => bail!(
            "{} is for an unsupported architecture: {} ({}-bit, {}-endian). Checks and campaigns \
             work on 64-bit little-endian x86-64 and aarch64 programs only; QEMU by itself may \
             still run this one, unchecked",
            path.display(),
            e_machine_to_human_str(machine).map_or(format!("machine {machine}"), str::to_owned),
            if class == Class::ELF64 { 64 } else { 32 },
            if order == AnyEndian::Little { "little" } else { "big" },
        ),
    }
}

fn loader(elf: &Elf, file: &File) -> Result<Option<PathBuf>> {
    let Some(segment) = elf.segments().iter().find(|segment| segment.p_type == PT_INTERP) else {
        return Ok(None);
    };
    let mut name = [0; 4096];
    let len = file.read_at(&mut name, segment.p_offset)?;
    Ok(Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&name[..len])?.to_bytes()).into()))
}

fn has_version(elf: &mut Elf, version: &str) -> Result<bool, ParseError> {
    let Some((_, names)) = elf.dynamic_symbol_table()? else { return Ok(false) };
    let mut offset = 0;
    while let Ok(name) = names.get_raw(offset) {
        if name == version.as_bytes() {
            return Ok(true);
        }
        offset += name.len() + 1;
    }
    Ok(false)
}

fn symbols(table: Option<(SymbolTable<AnyEndian>, StringTable)>) -> Option<Vec<Symbol>> {
    let (table, names) = table?;
    let symbol = |entry: elf::symbol::Symbol| {
        let name = names.get(entry.st_name as usize).ok()?.to_owned();
        Some(Symbol { name, is_defined: !entry.is_undefined() })
    };
    Some(table.iter().filter_map(symbol).collect())
}
