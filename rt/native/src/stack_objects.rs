//! The work on stack objects that is too long, or too variable, to emit inline.

use crate::frames::{entered, fake_stack};
use crate::metadata::{self, Frame, TOKEN};
use crate::sys::{self, peek, poke, round_up, view};
use crate::threads;
use memrezz_abi::frame::{
    FIRST_OBJECT, Header, Layout, MARK_OFFSET, MARK_OUT_OF_SCOPE, alloca_layout,
};
use memrezz_abi::token::WORD;
use memrezz_rt_core::heap::fresh::PATTERN;

#[unsafe(no_mangle)]
extern "C" fn __memrezz_open_frame(
    room: usize,
    layout: usize,
    return_address: usize,
    may_move: u32,
) -> usize {
    let size = view::<Layout>(layout, 1)[0].size as usize;
    let slot = (may_move != 0).then(|| fake_stack::Slot::take(size, room)).flatten();
    let start = slot.map_or(room, fake_stack::Slot::start);
    if slot.is_some() {
        sys::fill(start..start + size, PATTERN);
    }
    poke(start, Header { layout: layout ^ start, return_address });
    metadata::guard_frame(Frame::new(start));
    entered::enter(start);
    start
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_close_frame(start: usize) {
    match fake_stack::Slot::at(start) {
        Some(slot) => slot.close(),
        None => metadata::unguard_frame(Frame::new(start)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_end_scope(object: usize, size: usize) {
    let end = object + round_up(size, WORD);
    poke(end + MARK_OFFSET, *TOKEN | MARK_OUT_OF_SCOPE);
    metadata::forbid(object..end);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_begin_scope(object: usize, size: usize) {
    let mark = object + round_up(size, WORD) + MARK_OFFSET;
    if peek::<u64>(mark) == *TOKEN | MARK_OUT_OF_SCOPE {
        poke(mark, *TOKEN);
        metadata::revive(object, size);
    }
}

/// The pass has left room for a header before the object, and for a redzone after it.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_guard_alloca(object: usize, size: usize, return_address: usize) {
    let header = object - FIRST_OBJECT;
    poke(header, Header { layout: alloca_layout(size, header) ^ header, return_address });
    metadata::guard_alloca(Frame::new(header), object, size);
    entered::enter(header);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_release_stack(low: usize, high: usize) {
    metadata::release_stack(low..high);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_landed() {
    if let Some(floor) = stack_floor() {
        metadata::sweep_stack(floor);
    }
}

#[inline(never)]
fn stack_floor() -> Option<usize> {
    threads::current_stack().map(|stack| stack.start)
}
