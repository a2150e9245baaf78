//! This process's token, and writing and finding it in memory.

use super::objects::{Frame, GlobalObject};
use super::state::{SANITIZER, TOKEN, has_tags};
use crate::sync::Setting;
use crate::sys::{self, PAGE, call, is_readable, peek, poke, round_down, round_up};
use core::arch::x86_64::{__m256i, _mm256_set1_epi64x};
use core::ops::Range;
use memrezz_abi::frame::*;
use memrezz_abi::token::{self, MIN_REDZONE, STATIC_TOKEN, TAG, WORD};
use memrezz_rt_core::heap::space;

/// The bits of padding that hold the tag: all, or none.
static PADDING_KEPT: Setting<u64> = Setting::new(0);
/// The bits of a size that a boundary holds: three, or none.
static BOUNDARY_KEPT: Setting<u64> = Setting::new(0);
static HAS_AVX2: Setting<bool> = Setting::new(false);

const TAGS: u64 = u64::from_ne_bytes([TAG; WORD]);

/// Four tokens: the unit of fills, and the least redzone.
type Block = [u64; MIN_REDZONE / WORD];

/// Draws the nonce for `make_token`, and returns whether it could reserve the heap.
pub fn initialize(make_token: fn(u64) -> u64) -> bool {
    let mut random = 0u64;
    if call!(SYS_getrandom, &raw mut random, WORD, libc::GRND_NONBLOCK) != WORD as isize {
        // SAFETY: takes a constant. The kernel's start-up entropy serves where the call is refused.
        random = peek::<u64>(unsafe { libc::getauxval(libc::AT_RANDOM) } as usize + WORD)
            .rotate_left(17);
    }
    // Some library calls are caught by the byte that they change, and a string ends with a zero.
    if token::untagged(random) as u8 == 0 {
        random |= 0x80;
    }
    TOKEN.set(make_token(random));
    PADDING_KEPT.set(if SANITIZER.tags_padding() { u64::MAX } else { 0 });
    BOUNDARY_KEPT.set(SANITIZER.boundary(WORD - 1));
    HAS_AVX2.set(memrezz_abi::cpu::has_avx2());
    space::reserve(|_| 0)
}

#[inline(always)]
fn is_token(word: u64) -> bool {
    token::matches(word, *TOKEN) || token::matches(word, STATIC_TOKEN)
}

/// Whether the word that holds `address` is a token.
#[inline(always)]
pub fn is_token_at(address: usize) -> bool {
    is_token(peek(round_down(address, WORD)))
}

/// Whether the byte at `address` looks like padding.
#[inline(always)]
fn may_be_padding(address: usize) -> bool {
    let looks_padded = peek::<u8>(address) == TAG || !has_tags();
    let next = round_down(address, WORD) + WORD;
    looks_padded
        && (!next.is_multiple_of(PAGE) || is_readable(next))
        && is_token(peek(next))
        && token::is_padding(address, peek(next))
}

/// For a suspect byte, which is in a token or in the word before one.
pub fn is_near_static_token(address: usize) -> bool {
    let word = round_down(address, WORD) + if is_token_at(address) { 0 } else { WORD };
    token::matches(peek(word), STATIC_TOKEN)
}

pub fn is_suspect(address: usize) -> bool {
    is_token_at(address) || may_be_padding(address)
}

/// Looks once in each stretch that could hold a redzone, and at the end.
#[inline(always)]
pub fn first_confirmed<T>(
    bytes: Range<usize>,
    judge: impl Fn(usize) -> Option<T>,
) -> Option<(usize, T)> {
    let (last, confirm) = (bytes.end - 1, |address| Some((address, judge(address)?)));
    let samples = (bytes.start..last).step_by(MIN_REDZONE).filter(|&address| is_token_at(address));
    let end = core::iter::once(last).filter(|&last| is_token_at(last) || may_be_padding(last));
    let found = samples.chain(end).find_map(confirm)?;
    // The suspect byte may lie deep in the redzone, even nearer to the next object.
    let before = bytes.start.max(found.0.saturating_sub(MIN_REDZONE + WORD))..found.0;
    before.filter(|&address| is_suspect(address)).find_map(confirm).or(Some(found))
}

/// A stale token lies in bytes that the program has not set, unless unchecked code has written
/// some at an end of the word; so only a middle byte changes.
pub fn spoil(word: usize) {
    if token::matches(peek(word), *TOKEN) {
        poke(word + WORD / 2, !peek::<u8>(word + WORD / 2));
    }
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
    mark_end_after(0, object, size);
}

/// As [`mark_end`], with `byte` for the rest of the word. That also stands in for padding that is
/// not tagged, where a zero would end a string.
#[inline(always)]
pub fn mark_end_after(byte: u8, object: usize, size: usize) {
    let (end, word) = (object + round_up(size, WORD), u64::from_ne_bytes([byte; WORD]));
    if !size.is_multiple_of(WORD) {
        let tagged = *PADDING_KEPT & token::padding_mask(size);
        poke(end - WORD, word ^ (word ^ TAGS) & tagged);
    }
    poke(end, token_after(size));
}

#[inline(always)]
fn token_after(size: usize) -> u64 {
    *TOKEN | size as u64 & *BOUNDARY_KEPT
}

#[inline(always)]
pub fn hand_out(object: usize, size: usize, byte: u8) {
    let end = object + round_up(size, WORD);
    if size > 2 * MIN_REDZONE {
        sys::fill(object..end, byte);
    } else {
        // Whole blocks may run into the redzone, which the last store puts right.
        poke(object, [byte; MIN_REDZONE]);
        if size > MIN_REDZONE {
            poke(object + MIN_REDZONE, [byte; MIN_REDZONE]);
        }
        poke::<Block>(end, [*TOKEN; _]);
    }
    mark_end_after(byte, object, size);
}

/// Unchecked code that overflows leaves its trace in the padding or the nearest tokens.
#[inline(always)]
pub fn are_intact_around(object: &Range<usize>) -> bool {
    let (size, end) = (object.len(), round_up(object.end, WORD));
    let differences =
        |block: usize| peek::<Block>(block).iter().fold(0, |all, word| all | word ^ *TOKEN);
    (differences(object.start - MIN_REDZONE) | differences(end)) <= token::BOUNDARY_MASK
        && peek::<u64>(end) == token_after(size)
        && (peek::<u64>(end - WORD) ^ TAGS) & token::padding_mask(size) & *PADDING_KEPT == 0
}

#[cold]
pub fn first_damaged_byte(object: &Range<usize>) -> usize {
    let end = round_up(object.end, WORD);
    let is_damaged = |&byte: &usize| match byte % WORD {
        _ if (object.end..end).contains(&byte) => *PADDING_KEPT != 0 && peek::<u8>(byte) != TAG,
        0 if byte == end => peek::<u8>(byte) != token_after(object.len()) as u8,
        0 => !token::matches(peek::<u8>(byte).into(), *TOKEN & 0xFF),
        index => peek::<u8>(byte) != TOKEN.to_le_bytes()[index],
    };
    let before = (object.start - MIN_REDZONE..object.start).rev();
    (object.end..end + MIN_REDZONE).chain(before).find(is_damaged).unwrap_or(object.end)
}

/// The other globals have their tokens in the file.
pub fn guard_global(global: &GlobalObject) {
    if !global.needs_tokens() {
        return;
    }
    let bytes = global.bytes();
    let last_word = round_down(bytes.end, WORD);
    // An earlier constructor may have stored into the last word already.
    let data = peek::<u64>(last_word) & !token::padding_mask(bytes.len());
    fill(global.redzone());
    mark_end(bytes.start, bytes.len());
    if last_word != bytes.end {
        poke(last_word, peek::<u64>(last_word) | data);
    }
}

/// Whether the compiler's tokens follow a global.
pub fn follow_in_file(global: &GlobalObject) -> bool {
    let (page, redzone) = (global.bytes().start / PAGE, global.redzone());
    [redzone.start, redzone.end - WORD].into_iter().all(|word| {
        (word / PAGE == page || is_readable(word)) && token::matches(peek(word), STATIC_TOKEN)
    })
}

#[inline(always)]
pub fn guard_alloca(object: usize, size: usize) {
    let end = object + round_up(size, WORD);
    fill(object - MIN_REDZONE..object);
    poke(object - MIN_REDZONE + MARK_OFFSET, *TOKEN | MARK_FRAME_START);
    fill(end..end + MIN_REDZONE);
    mark_end(object, size);
}

pub fn guard_frame(frame: Frame) {
    let mut gap = frame.start + size_of::<Header>();
    for object in frame.objects() {
        fill(gap..object.start);
        gap = round_up(object.end, WORD);
    }
    fill(gap..frame.end());
    frame.objects().for_each(|object| mark_end(object.start, object.len()));
    poke(frame.start + START_MARK_OFFSET, *TOKEN | MARK_FRAME_START);
}

/// An object that is in scope holds no tokens, and may be long.
pub fn unguard_frame(frame: Frame) {
    let (mut gap, end) = (frame.start + size_of::<Header>(), frame.end());
    for object in frame.objects() {
        let mark = peek::<u64>(round_up(object.end, WORD) + MARK_OFFSET);
        if mark != *TOKEN | MARK_OUT_OF_SCOPE {
            sys::zero(gap..object.start);
            gap = round_down(object.end, WORD);
        }
    }
    sys::zero(gap..end);
}

pub fn enclose(frame: &Frame) -> bool {
    let first = peek::<Block>(frame.start + FIRST_OBJECT - MIN_REDZONE);
    first.into_iter().chain([peek(frame.end() - WORD)]).all(|word| token::matches(word, *TOKEN))
}

/// How deep the abandoned frames went is not known, so this stops where the tokens do. Any that it
/// misses are dismissed when they are met.
#[inline(always)]
pub fn sweep_stack(floor: usize) {
    const LONGEST_GAP: usize = 16 << 10;
    // The nearest abandoned frame may be small, so this one must be too, and call nothing more.
    let mut address = round_down(sys::stack_pointer(), MIN_REDZONE);
    let mut last_token = address;
    while address >= floor + 2 * MIN_REDZONE && last_token - address < LONGEST_GAP {
        address -= MIN_REDZONE;
        if is_token_at(address) {
            // The next word to be sampled must stay as it is.
            erase(address - MIN_REDZONE + WORD..address + MIN_REDZONE);
            last_token = address;
        }
    }
}

pub fn holds_poison(word: usize, usable: usize) -> bool {
    match usable {
        0 => peek::<u64>(word) == *TOKEN,
        _ => peek::<u64>(word) & token::padding_mask(usable) == token::padding(usable),
    }
}

/// ASan leaves poisoned bytes as they were, and pools rely on that, so `saved` holds them. Only
/// bytes that change sides are written, since another thread may be using the rest.
pub fn move_poison(word: usize, before: usize, after: usize, saved: &mut u64) {
    let mut bytes = saved.to_le_bytes();
    bytes[..before].copy_from_slice(&peek::<[u8; WORD]>(word)[..before]);
    *saved = u64::from_le_bytes(bytes);
    if after == 0 {
        return poke(word, *TOKEN);
    }
    (before.min(after)..WORD)
        .for_each(|byte| poke(word + byte, if byte < after { bytes[byte] } else { TAG }));
}

/// Zeroes the tokens among these words, and nothing else.
#[inline(always)]
pub fn erase(words: Range<usize>) {
    words
        .step_by(WORD)
        .filter(|&word| token::matches(peek(word), *TOKEN))
        .for_each(|word| poke(word, 0u64));
}
