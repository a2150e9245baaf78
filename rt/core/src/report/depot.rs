//! The stacks at which objects were allocated and freed. Each distinct one is stored once.

use super::trace::Trace;
use super::writer::Process;
use crate::heap::{pages, space};
use crate::options::OPTIONS;
use crate::sync::{Lock, Pauses, Setting};
use crate::sys::{self, peek, poke, view};

const BYTES: usize = 1 << 28;
const BUCKETS: usize = 1 << 16;
const WORD: usize = size_of::<usize>();

/// A table of buckets, then the entries. An entry's id is its offset in words.
static MEMORY: Setting<usize> = Setting::new(0);
static SIZE: Setting<usize> = Setting::new(BYTES);
/// The bytes in use.
pub static DEPOT: Lock<usize> = Lock::new(BUCKETS * size_of::<u32>());
static IS_ENABLED: Setting<bool> = Setting::new(false);
/// During one, objects get no history, which exempts them from the leak check.
pub static PAUSES: Pauses = Pauses::none();

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    next_in_bucket: u32,
    earlier: u32,
    thread: u32,
    frames: u32,
}

pub struct Entry {
    pub trace: Trace,
    pub thread: u32,
    /// For a free, the entry of the allocation.
    pub earlier: u32,
}

/// Goes below the heap, since the room above a compact heap is kept for the program's mappings.
pub fn enable() {
    SIZE.set(share_of(pages::limit()));
    let place = space::whole().start.checked_sub(*SIZE);
    let below_heap = place.and_then(|place| sys::reserve_at(place, *SIZE));
    MEMORY.set(below_heap.or_else(|| sys::reserve(*SIZE)).unwrap_or(0));
    switch(true);
}

fn share_of(address_space: usize) -> usize {
    sys::round_up((address_space / 32).clamp(1 << 20, BYTES), sys::PAGE)
}

/// For a limit on the address space that the program sets itself.
pub fn fit_in(address_space: usize) {
    let used = DEPOT.lock();
    let size = share_of(address_space).max(sys::round_up(*used, sys::PAGE));
    if *MEMORY != 0 && size < *SIZE && sys::unmap(*MEMORY + size..*MEMORY + *SIZE) {
        SIZE.set(size);
    }
}

/// Between runs. While it is off, objects get no history and cost no time.
pub fn switch(is_on: bool) {
    IS_ENABLED.set(is_on && *MEMORY != 0);
}

#[inline(always)]
pub fn is_enabled() -> bool {
    *IS_ENABLED
}

/// The id for the stack that `trace` takes, of at most so many frames, or 0 if none is kept.
#[inline(always)]
pub fn remember<P: Process>(earlier: u32, trace: impl FnOnce(usize) -> Trace) -> u32 {
    if PAUSES.any() {
        return 0;
    }
    let (frames, thread) = (trace(OPTIONS.malloc_context_size).frames, P::thread());
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(
        view(frames.as_ptr() as usize, frames.len() * WORD),
        earlier.into(),
    );
    let bucket = *MEMORY + (hash as usize ^ thread as usize) % BUCKETS * size_of::<u32>();
    let mut used = DEPOT.lock();
    let mut id = peek(bucket);
    while id != 0 {
        let (header, stored) = stored(id);
        if (header.earlier, header.thread) == (earlier, thread) && *stored == *frames {
            return id;
        }
        id = header.next_in_bucket;
    }
    let size = size_of::<Header>() + frames.len() * WORD;
    if *used + size > *SIZE {
        return 0;
    }
    let (address, id) = (*MEMORY + *used, (*used / WORD) as u32);
    poke(
        address,
        Header { next_in_bucket: peek(bucket), earlier, thread, frames: frames.len() as u32 },
    );
    sys::copy(address + size_of::<Header>(), frames.as_ptr() as usize, frames.len() * WORD);
    poke(bucket, id);
    *used += size;
    id
}

fn stored(id: u32) -> (Header, &'static [usize]) {
    let address = *MEMORY + id as usize * WORD;
    let header: Header = peek(address);
    (header, view(address + size_of::<Header>(), header.frames as usize))
}

pub fn entry(id: u32) -> Option<Entry> {
    let (header, frames) = (id != 0).then(|| stored(id))?;
    let trace = Trace { function: None, frames: frames.iter().copied().collect() };
    Some(Entry { trace, thread: header.thread, earlier: header.earlier })
}
