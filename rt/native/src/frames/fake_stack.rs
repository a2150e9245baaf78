//! Where frames lie in a run with the check `return`. They outlive their calls here, and are
//! forbidden until their slots are used again.
//!
//! Each size of slot has a ring. Threads and signal handlers share them, so a slot is taken with one
//! atomic step. A frame that finds none stays on the real stack.

use crate::metadata::{self, Frame};
use crate::sync::{Pauses, Setting};
use crate::sys::{self, call, view};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use memrezz_abi::frame::Header;

const SMALLEST_SLOT: usize = 128;
const RINGS: usize = 10;
const RING_BYTES: usize = 512 << 10;
const FRAME_BYTES: usize = RINGS * RING_BYTES;
/// Each ring has half the slots of the one before.
const SLOTS: usize = 2 * RING_BYTES / SMALLEST_SLOT;
const BYTES: usize = FRAME_BYTES + SLOTS * size_of::<AtomicUsize>();
const MOST_TRIES: usize = 64;

/// An open slot's owner is the address of its room on the real stack.
const UNUSED: usize = 0;
const CLOSED: usize = 2;
/// Added to an owner that `longjmp` has left. A coroutine may come back to it, so its slot stays
/// open until no other is to be had.
const IS_LEFT: usize = 1;

static START: Setting<usize> = Setting::new(0);
/// The frames' part of the memory, once it is mapped.
static FRAMES: Setting<Range<usize>> = Setting::new(0..0);
static IS_MAPPED: AtomicBool = AtomicBool::new(false);
/// During one, new frames stay on the real stack.
pub static PAUSES: Pauses = Pauses::none();
static NEXT: [AtomicUsize; RINGS] = [const { AtomicUsize::new(0) }; RINGS];

/// Fixes the address, so that runs which are compared agree on it. No snapshot saves such memory.
pub fn reserve() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    START.set(sys::map(BYTES, libc::PROT_NONE, flags, -1).unwrap_or(0));
}

/// Restoring a snapshot makes this start afresh.
pub fn enable() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    if *START != 0
        && !IS_MAPPED.swap(true, Relaxed)
        && call!(SYS_mmap, *START, BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1isize) > 0
    {
        FRAMES.set(*START..*START + FRAME_BYTES);
    }
}

#[inline(always)]
pub fn contains(address: usize) -> bool {
    FRAMES.contains(&address)
}

/// Empty unless frames are moved.
pub fn bytes() -> Range<usize> {
    FRAMES.clone()
}

#[derive(Clone, Copy)]
pub struct Slot {
    ring: usize,
    index: usize,
}

impl Slot {
    #[inline]
    pub fn at(address: usize) -> Option<Self> {
        let offset = contains(address).then(|| address - FRAMES.start)?;
        let ring = offset / RING_BYTES;
        Some(Self { ring, index: offset % RING_BYTES / (SMALLEST_SLOT << ring) })
    }

    /// For a frame of `size` bytes that would otherwise lie at `room`.
    #[inline]
    pub fn take(size: usize, room: usize) -> Option<Self> {
        let ring = size.div_ceil(SMALLEST_SLOT).next_power_of_two().ilog2() as usize;
        let next = NEXT.get(ring).filter(|_| !FRAMES.is_empty() && !PAUSES.any())?;
        let first = next.load(Relaxed);
        let takes = |slot: &Self, left: usize| {
            let if_free = |owner| (owner <= CLOSED || owner & left != 0).then_some(room);
            slot.owner().fetch_update(Acquire, Relaxed, if_free).is_ok()
        };
        let nth = |nth| Self { ring, index: (first + nth) & (slots_of(ring) - 1) };
        let find = |left| (0..MOST_TRIES.min(slots_of(ring))).map(nth).find(|it| takes(it, left));
        let slot = find(0).or_else(|| find(IS_LEFT));
        next.store(slot.map_or(first + MOST_TRIES, |slot| slot.index + 1), Relaxed);
        slot
    }

    pub fn start(self) -> usize {
        FRAMES.start + self.ring * RING_BYTES + self.index * (SMALLEST_SLOT << self.ring)
    }

    fn owner(self) -> &'static AtomicUsize {
        &view(FRAMES.end, SLOTS)[slots_of(self.ring) + self.index]
    }

    /// For an open slot.
    pub fn room(self) -> usize {
        self.owner().load(Relaxed) & !IS_LEFT
    }

    /// The frame that is or was here.
    pub fn frame(self) -> Option<Frame> {
        (self.owner().load(Relaxed) != UNUSED).then(|| Frame::new(self.start()))
    }

    pub fn open_frame(self) -> Option<Frame> {
        self.frame().filter(|_| self.owner().load(Relaxed) != CLOSED)
    }

    /// The header stays, for a report to name the variable.
    pub fn close(self) {
        let frame = Frame::new(self.start());
        metadata::forbid(frame.start + size_of::<Header>()..frame.end());
        self.owner().store(CLOSED, Release);
    }
}

fn slots_of(ring: usize) -> usize {
    (RING_BYTES / SMALLEST_SLOT) >> ring
}

fn owned_within(stack: Range<usize>) -> impl Iterator<Item = Slot> {
    let rings = 0..if FRAMES.is_empty() { 0 } else { RINGS };
    let slots = rings.flat_map(|ring| (0..slots_of(ring)).map(move |index| Slot { ring, index }));
    slots.filter(move |slot| stack.contains(&slot.owner().load(Relaxed)))
}

/// For the part of a real stack that an exception leaves.
pub fn close_within(stack: Range<usize>) {
    owned_within(stack)
        .filter(|slot| slot.owner().load(Relaxed) & IS_LEFT == 0)
        .for_each(Slot::close);
}

/// For the part that `longjmp` leaves.
pub fn leave_within(stack: Range<usize>) {
    owned_within(stack).for_each(|slot| _ = slot.owner().fetch_or(IS_LEFT, Relaxed));
}
