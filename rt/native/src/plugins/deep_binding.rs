//! `RTLD_DEEPBIND`, under which a library finds the C library's `malloc` before the program's.
//!
//! Dropping the flag would change which of its own functions the library calls. Instead, the symbol
//! tables of the C and C++ libraries are made to point to the runtime's functions.

use crate::linkage::{self, is_runtime_code};
use crate::loader::{self, File};
use crate::output;
use crate::sync::Lock;
use crate::sys::{self, PAGE, poke, round_down, round_up};
use alloc::collections::BTreeMap;
use core::ffi::CStr;
use libc::Elf64_Sym;

const C_LIBRARY: &[u8] = b"libc.so";
const CXX_LIBRARIES: [&[u8]; 3] = [b"libstdc++.so", b"libc++.so", b"libc++abi.so"];
const STT_FUNC: u8 = 2;

/// A C++ library that comes later is left alone: a plugin may have bound to its `new` by then.
static IS_PREPARED: Lock<bool> = Lock::new(false);

pub fn prepare() {
    let files = loader::files();
    let mut is_prepared = IS_PREPARED.lock();
    let Some((program, libraries)) = files.split_first().filter(|_| !*is_prepared) else { return };
    let runtime = super::symbols::of_runtime();
    // The runtime's other operators would then call the program's, which the plugin never asked for.
    let replaces_operators = program.definitions().any(|(name, symbol, _)| {
        [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"].iter().any(|start| name.to_bytes().starts_with(*start))
            && name.to_bytes().len() <= b"_ZdlPvm".len()
            && !is_runtime_code(program.base + symbol.st_value as usize)
    });
    for library in libraries {
        let name = library.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let is_cxx = CXX_LIBRARIES.iter().any(|start| name.starts_with(start));
        if name.starts_with(C_LIBRARY) || is_cxx && !replaces_operators {
            redirect(library, &runtime);
        }
    }
    *is_prepared = true;
}

fn redirect(library: &File, runtime: &BTreeMap<&CStr, usize>) {
    // A preloaded wrapper, which the runtime calls, must still find the function that it wraps.
    let is_wrapped = |name: &CStr| {
        let original = linkage::originals().iter().find(|original| original.name == name);
        original.and_then(|original| original.found()).is_some_and(|at| !library.holds(at))
    };
    for (name, symbol, place) in library.definitions() {
        if let Some(address) = runtime.get(name).filter(|_| !is_wrapped(name)) {
            // It may have been an indirect function.
            let st_info = symbol.st_info & 0xF0 | STT_FUNC;
            let st_value = address.wrapping_sub(library.base) as u64;
            overwrite(library, place, Elf64_Sym { st_info, st_value, ..symbol });
        }
    }
}

fn overwrite(library: &File, place: usize, symbol: Elf64_Sym) {
    let flags = library.segment_at(place).map_or(0, |segment| segment.p_flags);
    let protection = [(libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)]
        .into_iter()
        .filter(|(flag, _)| flags & flag != 0)
        .fold(libc::PROT_READ, |all, (_, protection)| all | protection);
    let pages = round_down(place, PAGE)..round_up(place + size_of::<Elf64_Sym>(), PAGE);
    if !sys::protect(pages.clone(), protection | libc::PROT_WRITE) {
        output::fatal(format_args!(
            "cannot check a library that is opened with RTLD_DEEPBIND: the system lets nothing change {:?}",
            library.path
        ));
    }
    poke(place, symbol);
    sys::protect(pages, protection);
}
