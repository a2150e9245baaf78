//! The one seam between the runtime and the structure that says which bytes are forbidden.
//!
//! [`tokens`] lie in the forbidden bytes themselves. The [`marks`] of two [`baselines`] lie apart
//! from them. Either only raises a suspicion, so neither a stale one nor a lost one can cause a
//! report. Tokens are the default, so their side of each operation is inline and the other a call.

pub mod baselines;
mod objects;
mod state;
pub mod tokens;

pub use objects::{Frame, GlobalObject};
pub use state::{SANITIZER, STRUCTURE, Structure, TOKEN, has_tags, has_tokens, is_sanitized};

use crate::output::fatal;
use crate::sync::Setting;
use crate::sys::{self, peek};
use baselines::{marks, shadow};
use core::ops::Range;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::token::{self, WORD};

static IS_INITIALIZED: Setting<bool> = Setting::new(false);

/// The driver points a symbol at one of these.
#[unsafe(export_name = "__memrezz_sanitizer_numbers")]
static NUMBERS: [u32; Sanitizer::ALL.len()] = [0, 1, 2, 3, 4, 5];

/// Known from the symbols that the program's modules define, or else from how it was linked.
fn program_sanitizer() -> Sanitizer {
    let numbers = [weak_symbol!("__memrezz_sanitizer"), weak_symbol!("__memrezz_linked_sanitizer")];
    match numbers.into_iter().find(|&number| number != 0) {
        Some(number) => Sanitizer::from_number(peek(number)).unwrap_or_default(),
        None if weak_symbol!("__memrezz_unsanitized") != 0 => Sanitizer::None,
        None => Sanitizer::Token,
    }
}

/// Sets up the program's structure, and reserves the heap that goes with it. The dynamic loader may
/// allocate before any initializer runs.
#[inline]
pub fn ensure_heap() {
    #[cold]
    fn initialize() {
        IS_INITIALIZED.set(true);
        SANITIZER.set(program_sanitizer());
        let has_heap = match *SANITIZER {
            Sanitizer::Token | Sanitizer::None => tokens::initialize(token::tagged),
            _ => baselines::initialize(),
        };
        if !has_heap {
            fatal(format_args!("cannot reserve address space for the heap; raise `ulimit -v`"));
        }
    }
    if !*IS_INITIALIZED {
        initialize();
    }
}

/// Makes whole words forbidden.
#[inline(always)]
pub fn forbid(words: Range<usize>) {
    if has_tokens() { tokens::fill(words) } else { marks::forbid(words) }
}

/// Makes forbidden words usable, for a caller that fills them too.
#[inline(always)]
pub fn lift(words: Range<usize>) {
    if !has_tokens() {
        marks::lift(words);
    }
}

/// Forbids what lies within `room` around an object that is filled with `byte`. An earlier object
/// has `used` some memory.
#[inline(always)]
pub fn surround(object: Range<usize>, room: Range<usize>, used: Range<usize>, byte: u8) {
    if has_tokens() {
        tokens::fill(room.start..object.start);
        tokens::fill(sys::round_up(object.end, WORD)..room.end);
        tokens::mark_end_after(byte, object.start, object.len());
    } else {
        marks::lift(used);
        marks::forbid(room.start..object.start);
        marks::forbid(object.end..room.end);
    }
}

/// Makes an object full of `byte` out of forbidden memory that goes on for a redzone's length.
#[inline(always)]
pub fn hand_out(object: usize, size: usize, byte: u8) {
    if has_tokens() {
        tokens::hand_out(object, size, byte)
    } else {
        marks::hand_out(object, size, byte)
    }
}

/// The byte next to a heap object that unchecked code has overwritten. Only tokens show that.
#[inline(always)]
pub fn damage_around(object: &Range<usize>) -> Option<usize> {
    (has_tokens() && !tokens::are_intact_around(object)).then(|| tokens::first_damaged_byte(object))
}

/// For the heap that a run has used, once a snapshot has restored the rest.
pub fn rewind(ordinary: Range<usize>, huge: Range<usize>) {
    if *STRUCTURE == Structure::Shadow {
        shadow::allow(ordinary);
        shadow::lift(huge);
    }
}

/// Where the metadata of `pages` lies, if a snapshot must restore it with them.
pub fn pages_for(pages: Range<usize>) -> [Range<usize>; 2] {
    if *STRUCTURE == Structure::Shadow { shadow::pages_for(pages) } else { [0..0, 0..0] }
}

/// Whether the byte at `address` may be forbidden.
pub fn is_suspect(address: usize) -> bool {
    if has_tokens() { tokens::is_suspect(address) } else { marks::is_marked(address) }
}

/// A quick test for a short range, where there are no tokens and no poison. It never accepts a
/// marked byte.
#[inline(always)]
pub fn is_unmarked(start: usize, size: usize) -> bool {
    match *STRUCTURE {
        Structure::Shadow => shadow::is_unmarked(start, size),
        Structure::Tree => marks::first(start..start.saturating_add(size)).is_none(),
        Structure::TaggedTokens | Structure::BareTokens => false,
    }
}

/// The first suspect among `bytes` that `judge` confirms, and its verdict.
#[inline(always)]
pub fn first_confirmed<T>(
    bytes: Range<usize>,
    judge: impl Fn(usize) -> Option<T>,
) -> Option<(usize, T)> {
    if has_tokens() {
        tokens::first_confirmed(bytes, judge)
    } else {
        marks::first_confirmed(bytes, judge)
    }
}

/// Keeps a word that has proved harmless from raising the same suspicion again.
pub fn dismiss(word: usize, is_on_a_stack: bool) {
    if !has_tokens() {
        marks::allow(word..word + WORD);
    } else if is_on_a_stack {
        tokens::spoil(word);
    }
}

pub fn guard_global(global: &GlobalObject) {
    if has_tokens() {
        tokens::guard_global(global);
    } else if has_redzone(global) {
        marks::forbid(global.bytes().end..global.redzone().end);
    }
}

/// The linker may have chosen an uninstrumented copy of the variable. Tokens are simply absent then.
pub fn has_redzone(global: &GlobalObject) -> bool {
    has_tokens() || global.needs_tokens() || tokens::follow_in_file(global)
}

/// For a frame whose header has been written.
#[inline(always)]
pub fn guard_frame(frame: Frame) {
    if has_tokens() { tokens::guard_frame(frame) } else { marks::guard_frame(frame) }
}

#[inline(always)]
pub fn unguard_frame(frame: Frame) {
    if has_tokens() {
        tokens::unguard_frame(frame)
    } else {
        marks::unguard_frame(frame.start, frame.end() - frame.start)
    }
}

/// The same as [`guard_frame`], for a frame of one object.
#[inline(always)]
pub fn guard_alloca(frame: Frame, object: usize, size: usize) {
    if has_tokens() { tokens::guard_alloca(object, size) } else { marks::guard_frame(frame) }
}

/// Whether the first and the last redzone of a frame are there. Both can be read.
pub fn is_whole(frame: &Frame) -> bool {
    if has_tokens() { tokens::enclose(frame) } else { marks::enclose(frame) }
}

/// No frame has been longer than this.
pub fn longest_frame() -> usize {
    if has_tokens() { usize::MAX } else { marks::longest_frame() }
}

/// Makes a stack object usable again, as its scope begins anew.
#[inline(always)]
pub fn revive(object: usize, size: usize) {
    if has_tokens() {
        sys::zero(object..object + sys::round_up(size, WORD));
        tokens::mark_end(object, size);
    } else {
        marks::allow(object..object + size);
    }
}

/// For stack that is being given back.
#[inline(always)]
pub fn release_stack(words: Range<usize>) {
    tokens::erase(words.clone());
    if !has_tokens() {
        marks::allow(words);
    }
}

/// Removes what abandoned frames have left between `floor` and the stack pointer.
#[inline(always)]
pub fn sweep_stack(floor: usize) {
    if has_tokens() { tokens::sweep_stack(floor) } else { marks::sweep_stack(floor, 0) }
}

/// The next thread on this stack will overwrite tokens, but not marks.
pub fn end_thread(stack: &Range<usize>) {
    if !has_tokens() && stack.contains(&sys::stack_pointer()) {
        marks::sweep_stack(stack.start, stack.end);
    }
}

/// Whether unmapping memory leaves its poison behind.
pub fn outlives_memory() -> bool {
    !has_tokens()
}

/// Whether a word is still poisoned from its byte `usable` on.
pub fn holds_poison(word: usize, usable: usize) -> bool {
    if has_tokens() { tokens::holds_poison(word, usable) } else { marks::is_marked(word + usable) }
}

/// Changes how many bytes of a word poison leaves usable. `saved` keeps what the poison replaces.
pub fn move_poison(word: usize, before: usize, after: usize, saved: &mut u64) {
    if has_tokens() {
        tokens::move_poison(word, before, after, saved);
    } else {
        marks::move_poison(word, before, after, saved);
    }
}
