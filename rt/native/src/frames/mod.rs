//! Finding the guarded frame around a stack address, and telling whether it is still live.
//!
//! Redzones outlive their frames after `longjmp`, `throw` and thread exit, and a token gets copied
//! when a register is spilled. So a redzone counts only in a frame whose call is still in progress.

pub mod entered;
pub mod fake_stack;
pub mod jumps;

use crate::metadata::{self, Frame, TOKEN};
use crate::sys::{self, PAGE, peek, poke, round_down, round_up};
use crate::{loader, threads, unwind};
use core::ops::{ControlFlow, Range};
use memrezz_abi::frame::*;
use memrezz_abi::token::{MIN_REDZONE, WORD};

/// Frames larger than this are not found on a stack of unknown extent.
const LONGEST_SEARCH: usize = 16 << 20;

#[derive(Clone)]
pub struct StackObject {
    pub bytes: Range<usize>,
    pub frame: Frame,
    /// Its place among the frame's objects.
    pub index: usize,
}

impl StackObject {
    pub fn has_returned(&self) -> bool {
        fake_stack::Slot::at(self.frame.start).is_some_and(|slot| slot.open_frame().is_none())
    }

    pub fn error_kind(&self, address: usize) -> &'static str {
        if self.has_returned() {
            "stack-use-after-return"
        } else if self.frame.layout().is_none() {
            "dynamic-stack-buffer-overflow"
        } else if self.bytes.contains(&address) {
            "stack-use-after-scope"
        } else if address < self.bytes.start && self.index == 0 {
            "stack-buffer-underflow"
        } else {
            "stack-buffer-overflow"
        }
    }

    fn is_out_of_scope(&self) -> bool {
        peek::<u64>(round_up(self.bytes.end, WORD) + MARK_OFFSET) == *TOKEN | MARK_OUT_OF_SCOPE
    }
}

impl Frame {
    /// The frame whose first redzone has its mark at `mark`, if its header and its end are whole.
    fn marked_at(mark: usize) -> Option<Self> {
        let redzone = mark - MARK_OFFSET;
        let start = redzone - size_of::<Header>();
        let can_read = |address: usize| {
            round_down(address, PAGE) == round_down(mark, PAGE)
                || is_in_use_here(address)
                || sys::is_readable(address)
        };
        if !can_read(start) || !can_read(redzone + MIN_REDZONE - 1) {
            return None;
        }
        let frame = Self::new(start);
        let layout = frame.header.layout;
        let has_layout = frame.alloca_size().is_some()
            || layout.is_multiple_of(WORD)
                && sys::is_readable(layout)
                && peek::<u64>(layout) == LAYOUT_MAGIC;
        (has_layout && can_read(frame.end() - WORD) && metadata::is_whole(&frame)).then_some(frame)
    }

    /// The nearest object, if the frame forbids `address`.
    fn fault_at(&self, address: usize) -> Option<StackObject> {
        let distance = |object: &Range<usize>| {
            object.start.saturating_sub(address).max((address + 1).saturating_sub(object.end))
        };
        let (index, bytes) =
            self.objects().enumerate().min_by_key(|(_, object)| distance(object))?;
        Some(StackObject { bytes, frame: *self, index })
            .filter(|it| !it.bytes.contains(&address) || it.is_out_of_scope() || it.has_returned())
    }

    /// Whether this thread's calls show that the frame has been left. They say nothing about the
    /// stack of another thread or coroutine.
    fn is_stale(&self) -> bool {
        let (mut callee_start, mut callee, mut is_stale) = (usize::MAX, 0, false);
        let base = |address| loader::locate(address).map(|location| location.base);
        unwind::walk(|call| {
            if !(callee_start..call.stack_pointer).contains(&self.start) {
                (callee_start, callee) = (call.stack_pointer, call.address);
                return ControlFlow::Continue(());
            }
            // One indirect call may reach several functions, so the module must fit too.
            is_stale = call.address != self.header.return_address
                || self.end() > call.stack_pointer
                || self.layout().is_some() && base(callee) != base(self.header.layout);
            ControlFlow::Break(())
        });
        is_stale
    }
}

/// Whether `address` is in a frame of one of this thread's calls.
pub fn is_in_use_here(address: usize) -> bool {
    address >= sys::stack_pointer()
        && threads::current_stack().is_some_and(|stack| address < stack.end)
}

fn is_start_mark(word: usize) -> bool {
    peek::<u64>(word) & !MARK_HAS_POISON == *TOKEN | MARK_FRAME_START
}

/// The whole frames that cover `address`, innermost first, with headers no lower than `floor`.
fn frames_over(address: usize, floor: usize) -> impl Iterator<Item = Frame> {
    // No live frame spans the stack pointer, whichever stack the address is on.
    let stack_pointer = sys::stack_pointer();
    let is_known_readable = is_in_use_here(address);
    let is_dead = address < stack_pointer
        && threads::current_stack().is_some_and(|stack| stack.contains(&address));
    let floor = floor
        .max(address.saturating_sub(metadata::longest_frame()))
        .max(if address >= stack_pointer || is_dead { stack_pointer } else { 0 })
        .max(if is_known_readable { 0 } else { address.saturating_sub(LONGEST_SEARCH) });
    // Reading would make the main stack grow, and the search go on to its limit.
    let exists = |word: usize| !threads::is_main_stack(word) || sys::is_mapped(word);
    let can_read = move |word: usize| is_known_readable || exists(word) && sys::is_readable(word);
    // The mark is above an address at the very start of its frame.
    let word = round_down(address, WORD);
    let first = word + START_MARK_OFFSET;
    let is_cut_off = first / PAGE != word / PAGE && !can_read(first);
    let first = if is_cut_off { round_down(first, PAGE) - WORD } else { first };
    (floor.div_ceil(WORD)..=first / WORD)
        .rev()
        .map(|index| index * WORD)
        .take_while(move |&word| word % PAGE != PAGE - WORD || can_read(word))
        .filter(|&word| is_start_mark(word))
        .filter_map(Frame::marked_at)
        .filter(move |frame| (frame.start..frame.end()).contains(&address))
}

/// Live frames never overlap: one inside another's object is what an earlier call left.
pub fn live_frame_over(address: usize, floor: usize) -> Option<Frame> {
    match fake_stack::Slot::at(address) {
        Some(slot) => slot.open_frame(),
        None => frames_over(address, floor).filter(|frame| !frame.is_stale()).last(),
    }
}

/// Much quicker than finding the live frame, and wrong only about one that was abandoned unseen.
pub fn has_poisoned_frame_over(address: usize) -> bool {
    let slot = fake_stack::Slot::at(address);
    let frame = slot.map_or_else(|| frames_over(address, 0).next(), fake_stack::Slot::open_frame);
    frame.is_some_and(|frame| frame.has_poison())
}

/// Unmarks the frames that a jump to `stack_pointer` is about to leave, if it stays on this stack.
pub fn abandon_below(stack_pointer: usize) {
    if !is_in_use_here(stack_pointer) {
        return;
    }
    let lowest = round_up(sys::stack_pointer(), ALIGNMENT);
    for start in (lowest..stack_pointer.saturating_sub(FIRST_OBJECT)).step_by(ALIGNMENT) {
        let mark = start + START_MARK_OFFSET;
        // A saved register may hold a mark too, but has no redzone around it.
        if is_start_mark(mark)
            && metadata::is_suspect(mark - WORD)
            && metadata::is_suspect(mark + WORD)
        {
            poke(mark, *TOKEN);
        }
    }
}

/// The stack object that an access at `address` violates.
pub fn judge(address: usize, floor: usize) -> Option<StackObject> {
    if let Some(slot) = fake_stack::Slot::at(address) {
        return slot.frame().filter(|frame| address < frame.end())?.fault_at(address);
    }
    // Unwinding is slow, so first see whether any frame objects at all.
    let fault = frames_over(address, floor)
        .find_map(|frame| frame.fault_at(address))
        .and_then(|_| live_frame_over(address, floor)?.fault_at(address));
    let is_on_a_stack = is_in_use_here(address)
        || threads::is_main_stack(address)
        || floor != 0 && (floor..address).contains(&sys::stack_pointer());
    if fault.is_none() {
        metadata::dismiss(round_down(address, WORD), is_on_a_stack);
    }
    fault
}

/// The object in scope at `address`, if its frame's header is close by. Frames keep their large
/// objects last, so it usually is.
pub fn object_near_header(address: usize) -> Option<Range<usize>> {
    const CLOSE_BY: usize = 1024;
    if !is_in_use_here(address) {
        return None;
    }
    let frame = frames_over(address, address - CLOSE_BY).next()?;
    frame.fault_at(address).is_none().then(|| frame.object_at(address))?
}
