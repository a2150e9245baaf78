//! The work on stack objects that is too long, or too variable, to emit inline.

use crate::sys::{self, peek, poke, round_up};
use crate::threads;
use crate::tokens::{self, TOKEN};
use memrezz_abi::frame::{FIRST_OBJECT, Header, MARK_FRAME_START, MARK_OFFSET, MARK_OUT_OF_SCOPE};
use memrezz_abi::token::{MIN_REDZONE, WORD};

#[unsafe(no_mangle)]
extern "C" fn __memrezz_end_scope(object: usize, size: usize) {
    let end = object + round_up(size, WORD);
    tokens::fill(object..end);
    poke(end + MARK_OFFSET, *TOKEN | MARK_OUT_OF_SCOPE);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_begin_scope(object: usize, size: usize) {
    let end = object + round_up(size, WORD);
    if peek::<u64>(end + MARK_OFFSET) == *TOKEN | MARK_OUT_OF_SCOPE {
        sys::zero(object..end);
        tokens::mark_end(object, size);
        poke(end + MARK_OFFSET, *TOKEN);
    }
}

/// The pass has left room for a header before the object, and for a redzone after it.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_guard_alloca(object: usize, size: usize, return_address: usize) {
    let (header, end) = (object - FIRST_OBJECT, object + round_up(size, WORD));
    poke(header, Header { layout: (size << 1 | 1) ^ header, return_address });
    tokens::fill(object - MIN_REDZONE..object);
    poke(object - MIN_REDZONE + MARK_OFFSET, *TOKEN | MARK_FRAME_START);
    tokens::fill(end..end + MIN_REDZONE);
    tokens::mark_end(object, size);
    crate::log::enter_frame(header);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_release_stack(low: usize, high: usize) {
    tokens::erase(low..high);
}

/// How deep the abandoned frames went is not known, so this stops where the tokens do. Any that it
/// misses are acquitted when they are met.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_landed() {
    const LONGEST_GAP: usize = 16 << 10;
    let Some(floor) = stack_floor() else { return };
    // The nearest abandoned frame may be small, so this one must be too, and call nothing more.
    let mut address = sys::round_down(sys::stack_pointer(), MIN_REDZONE);
    let mut last_token = address;
    while address >= floor + 2 * MIN_REDZONE && last_token - address < LONGEST_GAP {
        address -= MIN_REDZONE;
        if tokens::is_token_at(address) {
            // The next word to be sampled must stay as it is.
            tokens::erase(address - MIN_REDZONE + WORD..address + MIN_REDZONE);
            last_token = address;
        }
    }
}

#[inline(never)]
fn stack_floor() -> Option<usize> {
    threads::current_stack().map(|stack| stack.start)
}
