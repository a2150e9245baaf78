//! Which x86-64 functions keep a frame pointer. Unoptimised code reaches its locals through it,
//! and those accesses need no check.

use crate::modules::Module;
use memrezz_rt_core::sys::{peek, view};
use std::ops::Range;

/// Version 1, with the encodings that linkers use: 32-bit numbers, relative to the index.
const INDEX_HEADER: [u8; 4] = [1, 0x1B, 0x03, 0x3B];
const ENDBR64: [u8; 4] = [0xF3, 0x0F, 0x1E, 0xFA];
/// `push %rbp; mov %rsp, %rbp`
const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xE5];

/// Whether `%rbp` points into the stack at `address`.
pub fn is_kept(module: &Module, address: usize) -> bool {
    function_at(module, address).is_some_and(|function| {
        let code = view::<u8>(function.start, function.len());
        code.strip_prefix(&ENDBR64).unwrap_or(code).starts_with(&PROLOGUE)
    })
}

/// From the unwind tables, which stripping leaves in place.
fn function_at(module: &Module, address: usize) -> Option<Range<usize>> {
    let index = module.unwind_index.filter(|&index| peek::<[u8; 4]>(index) == INDEX_HEADER)?;
    let (count, relative) = (peek::<u32>(index + 8), |by: i32| index.wrapping_add_signed(by as _));
    let entries = view::<[i32; 2]>(index + 12, count as usize);
    let after = entries.partition_point(|&[start, _]| relative(start) <= address);
    let [start, description] = entries[..after].last()?.map(relative);
    // Its length, its common part, the function's start, and then the function's size.
    let function = start..start + peek::<u32>(description + 12) as usize;
    function.contains(&address).then_some(function)
}
