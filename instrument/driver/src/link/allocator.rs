//! Heap checks need the runtime's allocator, so code may bring no other.

use super::elf::Elf;
use anyhow::{Result, bail, ensure};
use memrezz_abi::symbols::RUNTIME_SECTION;

/// The other functions, such as `calloc` or `posix_memalign`, are often built on these.
const BASICS: [&str; 2] = ["malloc", "free"];

/// Functions of jemalloc and tcmalloc that trade objects with `malloc` and `free`.
#[rustfmt::skip]
const RIVALS: &[&str] = &[
    "mallocx", "rallocx", "xallocx", "sallocx", "dallocx", "sdallocx",
    "tc_malloc", "tc_calloc", "tc_realloc", "tc_memalign", "tc_posix_memalign", "tc_free", "tc_free_sized",
    "tc_new", "tc_newarray", "tc_delete", "tc_deletearray", "tc_malloc_size",
];

const REMEDY: &str =
    "Build it with the system's allocator, or without checks: MEMREZZ_SANITIZER=none";

pub fn vet(elf: &Elf, is_program: bool, binds_symbolically: bool) -> Result<()> {
    let is_replaced = if is_program {
        BASICS.iter().any(|name| elf.export(name).is_none_or(|own| own.section != RUNTIME_SECTION))
    } else {
        // The program's definitions take the place of those that a library exports.
        let is_bound = |name: &&str| match elf.export(name) {
            Some(own) => own.is_protected || binds_symbolically,
            None => elf.defines(name),
        };
        BASICS.iter().all(is_bound)
    };
    ensure!(
        !is_replaced,
        "it has its own malloc or free, which would replace MemRezz's allocator and turn the heap's checks off. {REMEDY}"
    );
    if let Some(name) = RIVALS.iter().find(|name| elf.needs(name)) {
        bail!(
            "it calls {name}, which belongs to another allocator than MemRezz's malloc. {REMEDY}"
        );
    }
    Ok(())
}
