//! This process's token, and writing and finding it in memory.

use crate::sync::Setting;
use crate::sys::{PAGE, call, is_readable, peek, poke, round_down, round_up};
use core::arch::x86_64::{__m256i, _mm256_set1_epi64x};
use core::ops::Range;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::token::{self, MIN_REDZONE, STATIC_TOKEN, TAG, WORD};

#[unsafe(export_name = "__memrezz_token")]
pub static TOKEN: Setting<u64> = Setting::new(STATIC_TOKEN);
pub static SANITIZER: Setting<Sanitizer> = Setting::new(Sanitizer::Token);
static HAS_AVX2: Setting<bool> = Setting::new(false);

/// Four tokens: the unit of fills, and the least redzone.
pub type Block = [u64; MIN_REDZONE / WORD];

/// Draws the nonce. The sanitizer is known from the symbols that the program's modules define.
pub fn initialize() {
    let sanitizer =
        match (weak_symbol!("__memrezz_sanitizer"), weak_symbol!("__memrezz_unsanitized")) {
            (0, 0) => Sanitizer::Token,
            (0, _) => Sanitizer::None,
            (number, _) => Sanitizer::from_number(peek(number)).unwrap_or_default(),
        };
    let mut random = 0u64;
    if call!(SYS_getrandom, &raw mut random, WORD, libc::GRND_NONBLOCK) != WORD as isize {
        // SAFETY: takes a constant. The kernel's start-up entropy serves where the call is refused.
        random = peek::<u64>(unsafe { libc::getauxval(libc::AT_RANDOM) } as usize + WORD)
            .rotate_left(17);
    }
    let is_paper = sanitizer == Sanitizer::TokenPaper;
    TOKEN.set(if is_paper { token::untagged(random) } else { token::tagged(random) });
    SANITIZER.set(sanitizer);
    HAS_AVX2.set(memrezz_abi::cpu::has_avx2());
}

#[inline(always)]
pub fn is_token(word: u64) -> bool {
    token::matches(word, *TOKEN) || token::matches(word, STATIC_TOKEN)
}

/// Whether the word that holds `address` is a token.
#[inline(always)]
pub fn is_token_at(address: usize) -> bool {
    is_token(peek(round_down(address, WORD)))
}

/// Whether the byte at `address` looks like padding.
#[inline(always)]
pub fn may_be_padding(address: usize) -> bool {
    let looks_padded = peek::<u8>(address) == TAG || *SANITIZER == Sanitizer::TokenPaper;
    let next = round_down(address, WORD) + WORD;
    looks_padded
        && (!next.is_multiple_of(PAGE) || is_readable(next))
        && is_token(peek(next))
        && token::is_padding(address, peek(next))
}

/// Fills whole words with tokens.
#[inline]
pub fn fill(words: Range<usize>) {
    let (size, token) = (words.len(), *TOKEN);
    if size < MIN_REDZONE {
        (0..MIN_REDZONE / WORD - 1)
            .filter(|i| i * WORD < size)
            .for_each(|i| poke(words.start + i * WORD, token));
    } else if size <= 2 * MIN_REDZONE {
        poke::<Block>(words.start, [token; _]);
        poke::<Block>(words.end - MIN_REDZONE, [token; _]);
    } else if *HAS_AVX2 && size <= PAGE {
        // SAFETY: the processor has AVX2.
        unsafe { fill_avx2(words, token) }
    } else {
        // SAFETY: writes `words` only. On long runs this matches any vector loop.
        unsafe {
            core::arch::asm!(
                "rep stosq",
                inout("rdi") words.start => _, inout("rcx") size / WORD => _, in("rax") token,
                options(nostack, preserves_flags),
            );
        }
    }
}

/// For at least two blocks. The ends overlap the aligned stores between them.
#[target_feature(enable = "avx2")]
fn fill_avx2(words: Range<usize>, token: u64) {
    let block = _mm256_set1_epi64x(token as i64);
    poke(words.start, block);
    let mut address = round_up(words.start, MIN_REDZONE);
    while address + 2 * MIN_REDZONE <= words.end {
        // SAFETY: aligned, and inside `words`. Volatile keeps the compiler from unrolling further.
        unsafe { (address as *mut __m256i).write_volatile(block) };
        poke(address + MIN_REDZONE, block);
        address += 2 * MIN_REDZONE;
    }
    poke::<[__m256i; 2]>(words.end - 2 * MIN_REDZONE, [block; 2]);
}

/// Marks where an object ends: the padding of its last word, and the boundary of the token after
/// it. The rest of that word becomes zero.
#[inline(always)]
pub fn mark_end(object: usize, size: usize) {
    let end = object + round_up(size, WORD);
    if !size.is_multiple_of(WORD) {
        poke(end - WORD, if SANITIZER.tags_padding() { token::padding(size) } else { 0 });
    }
    poke(end, *TOKEN | SANITIZER.boundary(size));
}

/// Zeroes the tokens among these words, and nothing else.
#[inline(always)]
pub fn erase(words: Range<usize>) {
    words
        .step_by(WORD)
        .filter(|&word| token::matches(peek(word), *TOKEN))
        .for_each(|word| poke(word, 0u64));
}
