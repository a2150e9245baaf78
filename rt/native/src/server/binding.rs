//! Resolves the lazy calls between the modules of start-up, which every worker would otherwise
//! resolve again.
//!
//! `LD_BIND_NOW` would do that too, but it also refuses a library or a plugin that names a function
//! which is never called. Here a call that is in any doubt is left to the loader.

use crate::loader::{self, DT_STRTAB, DT_SYMTAB, File};
use crate::sys::{peek, poke, view};
use core::ffi::c_char;
use libc::{Elf64_Rela, Elf64_Sym, RTLD_DEFAULT};

// More tags of a dynamic section.
const CALLS_SIZE: usize = 2;
const CALLS: usize = 23;
const BIND_NOW: usize = 24;
const FLAGS: usize = 30;
const FLAGS_1: usize = 0x6fff_fffb;
const VERSIONS: usize = 0x6fff_fff0;
const DEFINED_VERSIONS: usize = 0x6fff_fffc;
const NEEDED_VERSIONS: usize = 0x6fff_fffe;

const JUMP_SLOT: u32 = 7;

/// Call before any constructor, while every module looks symbols up in the one global scope.
pub fn bind_all() {
    let modules = loader::files();
    let Some(program) = modules.first() else { return };
    for module in modules.iter().filter(|module| is_lazy(module)) {
        let (Some(calls), Some(size)) = (module.table(CALLS), module.value(CALLS_SIZE)) else {
            continue;
        };
        let calls = view::<Elf64_Rela>(calls, size / size_of::<Elf64_Rela>());
        for call in calls.iter().filter(|call| call.r_info as u32 == JUMP_SLOT) {
            if let Some(function) = resolve(module, (call.r_info >> 32) as usize, program) {
                poke(module.base + call.r_offset as usize, function);
            }
        }
    }
    // SAFETY: takes no arguments. It drops the error that a missing function leaves.
    unsafe { libc::dlerror() };
}

/// The table of calls of any other module may be read-only. The loader's own always is.
fn is_lazy(module: &File) -> bool {
    let has = |tag, flag| module.value(tag).is_some_and(|flags| flags & flag != 0);
    // SAFETY: reads a number that the kernel gave the process.
    let is_loader = module.base == unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    !is_loader && module.value(BIND_NOW).is_none() && !has(FLAGS, 8) && !has(FLAGS_1, 1)
}

fn resolve(module: &File, symbol: usize, program: &File) -> Option<usize> {
    let entry: Elf64_Sym = peek(module.table(DT_SYMTAB)? + symbol * size_of::<Elf64_Sym>());
    let name = string(module, entry.st_name)?;
    // SAFETY: the names are C strings.
    let (first, exact) = unsafe {
        let exact = version(module, symbol).map(|it| libc::dlvsym(RTLD_DEFAULT, name, it) as usize);
        (libc::dlsym(RTLD_DEFAULT, name) as usize, exact)
    };
    let is_default_visibility = entry.st_other & 3 == 0;
    let is_sure = if program.holds(first) {
        // A program at a fixed address may give its own stub as the address of an imported function.
        program.base != 0 || crate::linkage::is_runtime_code(first)
    } else {
        first != 0 && exact.is_none_or(|exact| exact == first)
    };
    (is_default_visibility && is_sure).then_some(first)
}

/// The version of `symbol` that `module` asks for.
fn version(module: &File, symbol: usize) -> Option<*const c_char> {
    let wanted = peek::<u16>(module.table(VERSIONS)? + 2 * symbol) & 0x7fff;
    // Each list is linked by offsets, at these places in its entries.
    let list = |first: Option<usize>, link: usize| {
        core::iter::successors(first, move |&entry| match peek::<u32>(entry + link) {
            0 => None,
            offset => Some(entry + offset as usize),
        })
    };
    let follow = |entry: usize, link: usize| entry + peek::<u32>(entry + link) as usize;
    let needed = list(module.table(NEEDED_VERSIONS), 12)
        .flat_map(|library| list(Some(follow(library, 8)), 12))
        .map(|version| (peek::<u16>(version + 6), peek(version + 8)));
    let defined = list(module.table(DEFINED_VERSIONS), 16)
        .map(|version| (peek::<u16>(version + 4), peek(follow(version, 12))));
    let (_, name) = needed.chain(defined).find(|&(number, _)| number == wanted && wanted > 1)?;
    string(module, name)
}

fn string(module: &File, offset: u32) -> Option<*const c_char> {
    Some((module.table(DT_STRTAB)? + offset as usize) as *const c_char)
}
