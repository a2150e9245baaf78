//! What the plugin knows about each of the guest's threads: above all, its shadow call stack.
//!
//! Each frame remembers where the guest's stack stood. Frames that `longjmp` or an exception has
//! left are dropped as soon as the stack is seen to stand higher.

use crate::qemu::{Cpu, Shape};
use crate::settings::SETTINGS;
use arrayvec::ArrayVec;
use memrezz_abi::emulation::Depth;
use memrezz_rt_core::fuzzer;
use memrezz_rt_core::report::{MAX_FRAMES, Trace};
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::peek;
use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// Code that calls and never returns must not use up the memory.
const MOST_FRAMES: usize = 1 << 22;
/// On aarch64, the place of a frame that has not saved its link.
const UNSAVED: usize = usize::MAX;

static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);
static HAS_OTHERS: AtomicBool = AtomicBool::new(false);
/// Spares the first thread, which is usually the only one, the cost of a thread-local.
static FIRST: Setting<*mut Thread> = Setting::new(std::ptr::null_mut());

thread_local! {
    static OWN: UnsafeCell<Thread> = UnsafeCell::new(Thread {
        number: NEXT_NUMBER.fetch_add(1, Relaxed),
        ..Thread::default()
    });
}

#[derive(Clone, Copy)]
struct Frame {
    /// An address within the call.
    site: usize,
    /// Where its return address is kept.
    place: usize,
}

#[derive(Default)]
pub struct Thread {
    pub number: u32,
    frames: Vec<Frame>,
    last_left: Option<Frame>,
    /// The library function that the plugin is performing.
    pub function: Option<&'static CStr>,
    /// The address that the last hypercall's function returns to.
    pub caller: usize,
    /// Of the system call that it is making.
    pub arguments: [usize; 4],
    /// How much of a short operand QEMU has yet to load.
    pub operand_left: usize,
}

pub fn adopt_first() {
    FIRST.set(current());
}

/// For the thread that starts another, which itself may not run for a long time.
pub fn note_start() {
    HAS_OTHERS.store(true, Relaxed);
}

pub fn have_been_started() -> bool {
    HAS_OTHERS.load(Relaxed)
}

/// A campaign gets its stacks by replaying the input.
pub fn keeps_stacks() -> bool {
    SETTINGS.depth != Depth::Edges && !fuzzer::is_present()
}

pub fn current() -> &'static mut Thread {
    // SAFETY: QEMU runs each guest thread on a thread of its own, and callbacks do not nest.
    unsafe { &mut *OWN.with(UnsafeCell::get) }
}

#[inline(always)]
fn first(cpu: Cpu) -> Option<&'static mut Thread> {
    // SAFETY: as for `current`; number 0 is the thread that installed the plugin.
    (cpu == 0).then(|| unsafe { &mut **FIRST })
}

#[inline(always)]
pub fn of(cpu: Cpu) -> &'static mut Thread {
    first(cpu).unwrap_or_else(current)
}

impl Thread {
    fn enter(&mut self, frame: Frame) {
        if self.frames.len() >= MOST_FRAMES {
            self.frames.drain(..MOST_FRAMES / 2);
        }
        self.frames.push(frame);
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.frames.len() != self.frames.capacity()
    }

    /// Drops the frames that lie below `stack_pointer`, and the leaves among them.
    pub fn unwind_to(&mut self, stack_pointer: usize) {
        while self.frames.pop_if(|it| it.place < stack_pointer || it.place == UNSAVED).is_some() {}
    }

    /// On aarch64, a signal handler's return has taken a frame that no call had made.
    pub fn undo_return(&mut self) {
        self.frames.extend(self.last_left.take());
    }

    pub fn stack_pointer(&self) -> usize {
        let mut places = self.frames.iter().rev().map(|frame| frame.place);
        places.find(|&place| place != UNSAVED).unwrap_or(0)
    }

    /// At most `limit` frames, from the instruction at `top` outwards.
    pub fn trace(&self, top: Option<usize>, limit: usize) -> Trace {
        // Every allocation takes a trace, so this copies with as few tests as it can.
        let mut frames = ArrayVec::from_iter(top);
        let count = self.frames.len().min(limit.min(MAX_FRAMES).saturating_sub(frames.len()));
        frames
            .extend(self.frames[self.frames.len() - count..].iter().rev().map(|frame| frame.site));
        Trace { function: None, frames }
    }

    /// The stack of the library function that made the present hypercall.
    pub fn call_trace(&self, limit: usize) -> Trace {
        let top = self.frames.is_empty().then(|| self.caller.wrapping_sub(1));
        Trace { function: self.function, ..self.trace(top, limit) }
    }
}

// QEMU 7.2 also sends the next two the accesses of a later `xsave` or x87 instruction, so each makes
// sure that the access is its own. The usual case calls nothing, and so saves no registers.

pub extern "C" fn on_pushing_call(cpu: Cpu, shape: Shape, place: usize, site: usize) {
    #[inline(never)]
    extern "C" fn unusually(place: usize, site: usize) {
        let thread = current();
        thread.unwind_to(place + 1);
        thread.enter(Frame { site, place });
    }
    if !shape.is_store() || shape.size() != size_of::<usize>() || peek::<usize>(place) != site + 1 {
        return;
    }
    match first(cpu) {
        Some(it) if it.frames.last().is_some_and(|top| top.place > place) && it.has_room() => {
            it.frames.push(Frame { site, place })
        }
        _ => unusually(place, site),
    }
}

pub extern "C" fn on_popping_return(cpu: Cpu, _: Shape, place: usize, _: usize) {
    #[inline(never)]
    extern "C" fn unusually(place: usize) {
        let frames = &mut current().frames;
        let own = frames.iter().rposition(|frame| frame.place >= place);
        if let Some(own) = own.filter(|&own| frames[own].place == place) {
            frames.truncate(own);
        }
    }
    if first(cpu).and_then(|thread| thread.frames.pop_if(|top| top.place == place)).is_none() {
        unusually(place);
    }
}

pub extern "C" fn on_linking_call(cpu: Cpu, site: usize) {
    of(cpu).enter(Frame { site, place: UNSAVED });
}

pub extern "C" fn on_linked_return(cpu: Cpu, _: usize) {
    let thread = of(cpu);
    thread.last_left = thread.frames.pop();
}

pub extern "C" fn on_saved_link(cpu: Cpu, _: Shape, place: usize, _: usize) {
    let thread = of(cpu);
    if let Some(frame) = thread.frames.pop_if(|frame| frame.place == UNSAVED) {
        thread.unwind_to(place + 1);
        thread.frames.push(Frame { place, ..frame });
    }
}
