//! Where instrumented code calls for a check.

use crate::metadata::baselines::{self, shadow::SHADOW};
use crate::metadata::{self, STRUCTURE, Structure, TOKEN};
use crate::poison;
use crate::report::Access;
use crate::sync::Setting;
use crate::sys::peek;
use core::mem::offset_of;
use memrezz_abi::shadow::Shadow;
use memrezz_abi::symbols::unpack_shape;
use memrezz_abi::token::{MIN_REDZONE, STATIC_TOKEN, TAG, WORD};

static HAS_AVX: Setting<bool> = Setting::new(false);

pub fn choose_register_saving() {
    HAS_AVX.set(memrezz_abi::cpu::has_avx());
}

// The inline check's slow path. It keeps every register but r11, so that checks cost their callers
// no spills. Its first part settles the common cases: data that ends in the tag, and valid bytes of
// a partial last word. Only a real suspicion pays for saving the registers.
core::arch::global_asm!(
    ".pushsection .text.memrezz_suspect, \"ax\"",
    ".globl __memrezz_suspect",
    ".type __memrezz_suspect, @function",
    ".globl __memrezz_suspect_in_c",
    ".type __memrezz_suspect_in_c, @function",
    ".macro if_token_at address, target",
    "    mov r11, [\\address]",
    "    xor r11, [rip + {token}]",
    "    cmp r11, 7",
    "    jbe \\target",
    "    movabs r11, {static_token}",
    "    xor r11, [\\address]",
    "    cmp r11, 7",
    "    jbe \\target",
    ".endm",
    ".macro load_shadow number",
    "    and \\number, [rip + {shadow} + {mask}]",
    "    add \\number, [rip + {shadow} + {start}]",
    "    movsx \\number, byte ptr [\\number]",
    "    test \\number, \\number",
    ".endm",
    "__memrezz_suspect:",
    "__memrezz_suspect_in_c:",
    ".cfi_startproc",
    "    push rbp",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rbp, -16",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    push rax",
    "    push rcx",
    "    mov ecx, esi",
    "    shr ecx, 1",
    "    cmp ecx, {min_redzone}",
    "    ja 4f",
    "    lea rcx, [rdi + rcx - 1]", // The last byte.
    "    mov rax, rdi",
    "    cmp byte ptr [rip + {structure}], {tagged_tokens}",
    "    jne 7f",
    "    and rax, -8",
    "    if_token_at rax, 4f",
    "    mov rax, rcx",
    "    and rax, -8",
    "    if_token_at rax, 4f",
    "    cmp byte ptr [rcx], {tag}",
    "    je 2f",
    "1:  .cfi_remember_state",
    "    pop rcx",
    "    pop rax",
    "    pop rbp",
    "    .cfi_def_cfa rsp, 8",
    "    ret",
    "    .cfi_restore_state",
    "2:  cmp byte ptr [rip + {poisoning}], 0",
    "    jne 4f",
    "    add rax, 8",
    "    test eax, 4095", // The next word may be on a page that is not mapped.
    "    jz 4f",
    "    if_token_at rax, 3f",
    "    jmp 1b",
    "3:  and r11d, 7", // The boundary.
    "    jz 1b",
    "    and ecx, 7",
    "    cmp ecx, r11d",
    "    jb 1b",
    "4:  push rdx",
    "    push rsi",
    "    push rdi",
    "    push r8",
    "    push r9",
    "    push r10",
    "    sub rsp, 832", // The x87, SSE and AVX state.
    "    and rsp, -64",
    "    cmp byte ptr [rip + {has_avx}], 0",
    "    je 5f",
    "    xor edx, edx",
    "    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
    "    mov [rsp + \\offset], rdx",
    "    .endr",
    "    mov eax, 7",
    "    xsave [rsp]",
    "    call {examine}",
    "    xor edx, edx",
    "    mov eax, 7",
    "    xrstor [rsp]",
    "    jmp 6f",
    "5:  fxsave [rsp]",
    "    call {examine}",
    "    fxrstor [rsp]",
    "6:  lea rsp, [rbp - 64]",
    "    pop r10",
    "    pop r9",
    "    pop r8",
    "    pop rdi",
    "    pop rsi",
    "    pop rdx",
    "    jmp 1b",
    "7:  cmp byte ptr [rip + {structure}], {has_shadow}",
    "    jne 4b",
    "    mov r11, rcx",
    "    shr r11, 3",
    "    shr rax, 3",
    "    cmp rax, r11",
    "    je 8f",
    "    load_shadow rax", // A first word that is not also the last must be wholly usable.
    "    jnz 4b",
    "8:  load_shadow r11",
    "    jz 1b",
    "    and ecx, 7",
    "    cmp rcx, r11",
    "    jl 1b",
    "    jmp 4b",
    ".cfi_endproc",
    ".size __memrezz_suspect, . - __memrezz_suspect",
    ".popsection",
    token = sym TOKEN,
    structure = sym STRUCTURE,
    shadow = sym SHADOW,
    poisoning = sym poison::IN_USE,
    has_avx = sym HAS_AVX,
    examine = sym examine,
    static_token = const STATIC_TOKEN,
    tagged_tokens = const Structure::TaggedTokens as u8,
    has_shadow = const Structure::Shadow as u8,
    mask = const offset_of!(Shadow, mask),
    start = const offset_of!(Shadow, start),
    min_redzone = const MIN_REDZONE,
    tag = const TAG,
);

#[inline(never)]
extern "C" fn examine(address: usize, shape: u32) {
    let (size, is_store) = unpack_shape(shape);
    if !baselines::lite_allows(address, size) {
        super::range(Access { function: None, address, size, is_store });
    }
}

/// A whole check, for the copies of functions that log.
#[inline(always)]
pub fn check_access(address: usize, shape: u32) {
    let size = unpack_shape(shape).0;
    let is_tagged = |address: usize| peek::<u8>(address | (WORD - 1)) == TAG;
    if !metadata::has_tags()
        || is_tagged(address)
        || is_tagged(address + size - 1)
        || size > MIN_REDZONE
    {
        examine(address, shape);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_range(address: usize, size: usize, is_store: u32) {
    super::range(Access { function: None, address, size, is_store: is_store != 0 });
}
