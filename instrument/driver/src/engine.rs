//! The archive from which a harness gets the fuzzer, for when it is given libFuzzer's flags.
//!
//! It holds the `memrezz-fuzz` that stands beside the driver. Carrying a copy instead would mean
//! building the whole engine twice.

use anyhow::{Context, Result};
use memrezz_abi::libfuzzer::ENGINE;
use object::write::{Object, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, Object as _, ObjectSegment, SectionKind};
use object::{SymbolFlags, SymbolKind, SymbolScope};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const PROGRAM: &str = "memrezz-fuzz";
/// Of miniz's ten. Higher ones save a few percent, in several times the time.
const DEFLATE_LEVEL: u8 = 3;

/// `files` is the toolchain's folder, where the archive is kept.
pub fn archive(files: &Path) -> Result<PathBuf> {
    let beside = std::env::current_exe()?.with_file_name(PROGRAM);
    let program = which::which(beside).or_else(|_| which::which(PROGRAM)).ok();
    let file = program.as_ref().map(fs::metadata).transpose()?;
    let (size, time) = file.map_or((0, 0), |file| (file.len(), file.mtime()));
    let path = files.join(format!("engine-{size:x}-{time:x}.a"));
    if !path.exists() {
        let write = || {
            let program = program.map(fs::read).transpose()?.unwrap_or_default();
            let members = [
                (ENGINE, object_with(loaded_part(&program))?),
                ("LLVMFuzzerRunDriver", fs::read(files.join("run_driver.o"))?),
            ];
            let draft = tempfile::NamedTempFile::new_in(files)?;
            fs::write(&draft, archive_of(&members))?;
            anyhow::Ok(draft.persist(&path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}

/// Without its symbols, which running it does not need.
fn loaded_part(program: &[u8]) -> &[u8] {
    let file = object::File::parse(program).ok();
    let ends = file.iter().flat_map(|file| file.segments()).map(|it| it.file_range());
    let end = ends.map(|(start, size)| (start + size) as usize).max();
    program.get(..end.unwrap_or(0)).unwrap_or_default()
}

/// It defines a [`memrezz_abi::libfuzzer::Engine`].
fn object_with(program: &[u8]) -> Result<Vec<u8>> {
    let deflated = miniz_oxide::deflate::compress_to_vec(program, DEFLATE_LEVEL);
    let sizes = [program.len(), deflated.len()].map(usize::to_le_bytes);
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    // Without it, the linker would make the stack executable.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    let section =
        object.add_section(Vec::new(), b"memrezz_engine".into(), SectionKind::ReadOnlyData);
    let symbol = object.add_symbol(Symbol {
        name: ENGINE.into(),
        value: 0,
        size: 0,
        kind: SymbolKind::Data,
        scope: SymbolScope::Linkage,
        weak: false,
        section: SymbolSection::Undefined,
        flags: SymbolFlags::None,
    });
    object.add_symbol_data(symbol, section, &[sizes.as_flattened(), &deflated].concat(), 8);
    Ok(object.write()?)
}

/// Each member comes with the one symbol that it is taken for.
fn archive_of(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    let entry = |name: &str, bytes: &[u8]| {
        let header = format!("{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    let entries: Vec<_> = members
        .iter()
        .zip(0..)
        .map(|((_, bytes), number)| entry(&format!("{number}.o/"), bytes))
        .collect();
    let index = |first: usize| {
        let starts =
            entries.iter().scan(first, |next, it| Some(std::mem::replace(next, *next + it.len())));
        let numbers =
            [members.len()].into_iter().chain(starts).flat_map(|it| (it as u32).to_be_bytes());
        let names = members.iter().flat_map(|(symbol, _)| symbol.bytes().chain([0]));
        entry("/", &numbers.chain(names).collect::<Vec<_>>())
    };
    [MAGIC, &index(MAGIC.len() + index(0).len()), &entries.concat()].concat()
}
