//! `__AFL_FUZZ_TESTCASE_BUF`. It is forbidden past the input's length, but AFL++ promises its whole
//! size and programs append to the input. So a store there is no error: it makes the input longer.

use crate::metadata;
use crate::sync::Setting;
use crate::sys::{self, peek, poke, round_down, round_up};
use core::ops::Range;
use memrezz_abi::token::{self, WORD};

const CAPACITY: usize = 1 << 20;
const REDZONE: usize = token::redzone(CAPACITY);

#[unsafe(export_name = "__memrezz_afl_buffer")]
static START: Setting<usize> = Setting::new(0);
static LEN: Setting<usize> = Setting::new(0);
/// Where the forbidden bytes end, or 0 before the first input.
static GUARDED_END: Setting<usize> = Setting::new(0);

pub fn reserve() {
    START.set(sys::reserve(CAPACITY + REDZONE).unwrap_or(0));
}

/// Returns how much of `input` it holds.
pub fn fill(input: &[u8]) -> usize {
    let len = input.len().min(CAPACITY);
    if *START != 0 {
        resize(len);
        sys::copy(*START, input.as_ptr() as usize, len);
    }
    len
}

/// The input, if `address` is in the buffer past its end.
pub fn overflowed_at(address: usize) -> Option<Range<usize>> {
    (*START + *LEN..*GUARDED_END).contains(&address).then(|| *START..*START + *LEN)
}

/// For a store that has overflowed the input. Returns whether the buffer has room for it.
pub fn extend_to(end: usize) -> bool {
    let fits = end <= *START + CAPACITY;
    if fits {
        let old = *START + *LEN;
        resize(end - *START);
        sys::zero(old..end);
    }
    fits
}

/// For a call that may fill `bytes`.
#[inline]
pub fn make_room(bytes: Range<usize>) {
    if (*START..*GUARDED_END).contains(&bytes.start) && bytes.end > *START + *LEN {
        extend_to(bytes.end);
    }
}

/// The bytes that the input had and still has stay as they are.
fn resize(len: usize) {
    let (old, new) = (*START + *LEN, *START + len);
    LEN.set(len);
    if !metadata::is_sanitized() {
        return;
    }
    let (last_word, limit) = (round_down(new, WORD), round_up(new, WORD) + token::redzone(len));
    let (data, room_end) = (peek::<[u8; WORD]>(last_word), limit.max(round_up(old, WORD) + WORD));
    metadata::surround(*START..new, *START..room_end, old.min(last_word)..limit, 0);
    (last_word..new).zip(data).for_each(|(address, byte)| poke(address, byte));
    GUARDED_END.set(room_end.max(*GUARDED_END));
}
