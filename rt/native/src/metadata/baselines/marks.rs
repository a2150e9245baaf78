//! What the shadow and the tree have in common: both mark ranges of bytes as forbidden.
//!
//! A word's forbidden bytes are always its last, so a range to forbid ends on a word's boundary,
//! and a range to allow starts on one.

use super::shadow;
use super::tree::{self, Tree};
use crate::metadata::objects::Frame;
use crate::metadata::state::{STRUCTURE, Structure, TOKEN};
use crate::sync::Setting;
use crate::sys::{self, poke, round_down, round_up, view};
use core::ops::Range;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use memrezz_abi::frame::{FIRST_OBJECT, MARK_FRAME_START, MARK_OFFSET, START_MARK_OFFSET};
use memrezz_abi::shadow::LONGEST_INLINE_FRAME;
use memrezz_abi::token::WORD;
use memrezz_rt_core::heap::space;

const KEY_BIAS: usize = 1 << 62;

static TREE: Tree = Tree::new();
static ACCESSES: Setting<Option<&AtomicU32>> = Setting::new(None);
static LONGEST_FRAME: AtomicUsize = AtomicUsize::new(LONGEST_INLINE_FRAME);

pub fn reserve_tree() -> bool {
    /// A node for each 256 bytes of the ordinary heap.
    const SHARE: usize = 256 / size_of::<tree::Cell>();
    let has_heap = space::reserve(|heap| heap / SHARE);
    let memory = space::metadata();
    TREE.give_memory(view(memory.start, memory.len() / size_of::<tree::Cell>()));
    has_heap
}

/// From now on, each use of the tree adds one to `counter`.
pub fn count_accesses_at(counter: &'static AtomicU32) {
    ACCESSES.set(Some(counter));
}

#[inline(always)]
fn tree() -> &'static Tree {
    // Threads may lose counts to one another, which costs less than a locked instruction.
    ACCESSES.inspect(|count| count.store(count.load(Relaxed).saturating_add(1), Relaxed));
    &TREE
}

/// A redzone's end is its object's address. Copies of that on a stack would hide the object's leak.
#[inline(always)]
fn keys(bytes: &Range<usize>) -> Range<usize> {
    bytes.start.saturating_add(KEY_BIAS)..bytes.end.saturating_add(KEY_BIAS)
}

/// When the fork server starts.
pub fn freeze() {
    TREE.freeze();
}

#[inline(always)]
fn has_shadow() -> bool {
    *STRUCTURE == Structure::Shadow
}

#[inline(never)]
pub fn forbid(bytes: Range<usize>) {
    match bytes {
        _ if bytes.is_empty() => {}
        _ if has_shadow() => shadow::forbid(bytes),
        _ => tree().insert(keys(&bytes)),
    }
}

/// The rest of the last word must be forbidden already.
#[inline(never)]
pub fn allow(bytes: Range<usize>) {
    match bytes {
        _ if bytes.is_empty() => {}
        _ if has_shadow() => shadow::allow(bytes),
        _ => tree().remove(keys(&bytes)),
    }
}

/// As [`allow`], for words of the heap that may be very many.
#[inline(never)]
pub fn lift(words: Range<usize>) {
    if has_shadow() { shadow::lift(words) } else { allow(words) }
}

/// The first marked byte.
#[inline(never)]
pub fn first(bytes: Range<usize>) -> Option<usize> {
    match bytes {
        _ if bytes.is_empty() => None,
        _ if has_shadow() => shadow::first(bytes),
        _ => tree().first(&keys(&bytes)).map(|found| (found.start - KEY_BIAS).max(bytes.start)),
    }
}

pub fn is_marked(address: usize) -> bool {
    first(address..address.saturating_add(1)).is_some()
}

pub fn first_confirmed<T>(
    mut bytes: Range<usize>,
    judge: impl Fn(usize) -> Option<T>,
) -> Option<(usize, T)> {
    loop {
        let suspect = first(bytes.clone())?;
        match judge(suspect) {
            Some(verdict) => return Some((suspect, verdict)),
            None => bytes.start = round_down(suspect, WORD).checked_add(WORD)?,
        }
    }
}

#[inline(never)]
pub fn hand_out(object: usize, size: usize, byte: u8) {
    sys::fill(object..object + round_up(size, WORD), byte);
    allow(object..object + size);
}

/// The words that find a frame and tell its scopes lie in its redzones, as they do among tokens.
/// There, no other stack that shares the shadow can forge them.
#[inline(never)]
pub fn guard_frame(frame: Frame) {
    let (mut gap, end) = (frame.start, frame.end());
    if end - frame.start > longest_frame() {
        LONGEST_FRAME.fetch_max(end - frame.start, Relaxed);
    }
    // What abandoned frames have left inside its objects could only mislead.
    allow(frame.start..end);
    for object in frame.objects() {
        forbid(gap..object.start);
        poke(round_up(object.end, WORD) + MARK_OFFSET, *TOKEN);
        gap = object.end;
    }
    forbid(gap..end);
    poke(frame.start + START_MARK_OFFSET, *TOKEN | MARK_FRAME_START);
}

pub fn enclose(frame: &Frame) -> bool {
    is_marked(frame.start + FIRST_OBJECT - 1) && is_marked(frame.end() - 1)
}

pub fn longest_frame() -> usize {
    LONGEST_FRAME.load(Relaxed)
}

/// Clears the stack from `ceiling` down, or from the stack pointer if that is higher. How deep the
/// abandoned frames went is not known, so this stops where the marks do.
#[inline(never)]
pub fn sweep_stack(floor: usize, ceiling: usize) {
    const LONGEST_GAP: usize = 16 << 10;
    let (pointer, reach) = (sys::stack_pointer(), LONGEST_GAP + longest_frame());
    let mut top = round_down(pointer.max(ceiling), WORD);
    while let Some(lowest) = first(top.min(pointer).saturating_sub(reach).max(floor)..top) {
        let bottom = round_down(lowest, WORD);
        allow(bottom..top);
        top = bottom;
    }
}

/// `saved` is how many bytes were usable without poison, which unpoisoning must not exceed.
pub fn move_poison(word: usize, before: usize, after: usize, saved: &mut u64) {
    if has_shadow() && shadow::is_anothers(word) {
        return;
    }
    if before == WORD {
        *saved = first(word..word + WORD).map_or(WORD, |marked| marked - word) as u64;
    }
    let end = word + after.min(*saved as usize);
    forbid(end..word + WORD);
    allow(word..end);
}

// The calls of code that does not read or write the marks by itself.

#[unsafe(no_mangle)]
extern "C" fn __memrezz_search(address: usize, size: usize) -> u32 {
    tree().first(&keys(&(address..address.saturating_add(size)))).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_guard_frame(header: usize) {
    guard_frame(Frame::new(header));
}

#[unsafe(export_name = "__memrezz_unguard_frame")]
pub extern "C" fn unguard_frame(header: usize, size: usize) {
    poke(header + START_MARK_OFFSET, 0u64);
    allow(header..header + size);
}
