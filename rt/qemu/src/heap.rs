//! The guest's heap: the runtime's spans and records, with shadow bits in place of its tokens.

use crate::modules::{self, Module};
use crate::report::{self, Report};
use crate::settings::SETTINGS;
use crate::shadow;
use crate::thread::Thread;
use memrezz_abi::emulation::Depth;
use memrezz_abi::token::redzone;
use memrezz_rt_core::fuzzer;
use memrezz_rt_core::heap::classes::{self, CLASSES};
use memrezz_rt_core::heap::fresh::{self, Contents};
use memrezz_rt_core::heap::quarantine::Quarantine;
use memrezz_rt_core::heap::slot::{Family, Record, Slot, State};
use memrezz_rt_core::heap::space::{self, Place};
use memrezz_rt_core::heap::{pages, total_memory};
use memrezz_rt_core::options::OPTIONS;
use memrezz_rt_core::output::fatal;
use memrezz_rt_core::report::FreeError;
use memrezz_rt_core::sync::Lock;
use memrezz_rt_core::sys::{self, PAGE, round_down, round_up};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MIN_ALIGNMENT: usize = 16;
/// More than any class holds, and little enough that sums cannot overflow.
const MAX_REQUEST: usize = 1 << 40;
/// The guest is told to expose this much more than it needs.
const EXPOSED_AHEAD: usize = 4 << 20;

static POOL: Lock<Pool> = Lock::new(sys::zeroed());
/// For each zone, how far QEMU knows it to be the guest's. No snapshot restores that.
static EXPOSED: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// Nor how far the huge zone is open. QEMU must be told of no gap, so it never closes.
static HUGE_OPEN_END: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
struct Pool {
    quarantine: Quarantine,
    quarantine_limit: usize,
    live_bytes: usize,
    live_limit: usize,
    address_space: usize,
    /// Huge objects below this are part of a snapshot, and must keep their pages.
    saved_end: usize,
    /// For each class, the handle of the first free slot, or 0.
    free_lists: [u32; classes::COUNT],
}

/// Call once QEMU has put its translated code near the plugin. With the heap between them, every
/// callback would be an indirect call.
pub fn reserve() {
    if SETTINGS.depth != Depth::Checks || !space::zones().is_empty() {
        return;
    }
    // The shadow covers both zones, and takes a quarter of what each can hold.
    let (limit, place) = (pages::limit(), Place::OnDemandAt(pages::far_place()));
    let on_demand = || space::reserve_compact(limit.min(total_memory()) / 4 * 3, 0, place);
    if !((space::reserve_whole(0) || on_demand()) && shadow::reserve(space::zones())) {
        fatal(format_args!("cannot reserve address space for the heap; raise `ulimit -v`"));
    }
    (0..2).for_each(|zone| EXPOSED[zone].store(space::carved(zone).start, Relaxed));
    HUGE_OPEN_END.store(space::carved(1).start, Relaxed);
    let mut pool = POOL.lock();
    pool.address_space = limit;
    pool.set_limits(!fuzzer::is_present());
}

pub fn allocate(
    thread: &Thread,
    size: usize,
    alignment: usize,
    family: Family,
    contents: Contents,
) -> Option<usize> {
    if size | alignment >= MAX_REQUEST {
        return None;
    }
    let alignment = alignment.max(MIN_ALIGNMENT).next_power_of_two();
    let class = classes::for_bytes(alignment - MIN_ALIGNMENT + size + redzone(size))?;
    let history = report::remember_caller(thread, 0);
    let slot = {
        let mut pool = POOL.lock();
        let slot = pool.take(class, size)?;
        slot.update(|record| *record = Record::live(size, alignment, family, history));
        // A live slot is in no list, so its link is free to say who allocated it.
        slot.update(|record| record.link = page_number(thread.caller));
        slot
    };
    let object = slot.object();
    contents.fill(object.clone(), if slot.class().is_huge() { 0 } else { usize::MAX });
    if !slot.class().is_huge() {
        shadow::allow(object.clone());
    }
    Some(object.start)
}

/// `size` is what a sized `delete` believes it to be.
pub fn free(thread: &Thread, address: usize, family: Family, size: Option<usize>) {
    let history =
        space::find(address).map(|slot| report::remember_caller(thread, slot.record().history));
    let mut pool = POOL.lock();
    let slot = vet(thread, address, family, size);
    slot.update(|record| record.history = history.unwrap_or(0));
    pool.give_back(slot);
}

/// Always moves the object, so that every stale pointer is caught.
pub fn reallocate(thread: &Thread, address: usize, size: usize) -> Option<usize> {
    let old = vet(thread, address, Family::Malloc, None).object();
    let new = allocate(thread, size, MIN_ALIGNMENT, Family::Malloc, Contents::Unset)?;
    sys::copy(new, address, old.len().min(size));
    fresh::fill_growth(new..new + size, old.len().min(size));
    free(thread, address, Family::Malloc, None);
    Some(new)
}

/// Returns only if the object may be freed.
fn vet(thread: &Thread, address: usize, family: Family, size: Option<usize>) -> Slot {
    let fail = |error| Report::bad_free(address, family, error);
    let found = space::find(address).filter(|slot| slot.object().start == address);
    let Some(slot) = found.filter(|slot| slot.record().state != State::Unused) else {
        fail(FreeError::NotAllocated)
    };
    let record = slot.record();
    if record.state != State::Live {
        fail(FreeError::AlreadyFreed);
    } else if record.family != family {
        if OPTIONS.alloc_dealloc_mismatch && is_true_mismatch(&record, family, thread.caller) {
            fail(FreeError::WrongFamily(record.family));
        }
    } else if let Some(size) = size
        && size != record.size()
        && OPTIONS.new_delete_type_mismatch
    {
        fail(FreeError::WrongSize { allocated: record.size(), deallocated: size });
    }
    slot
}

/// A module may have its own copy of `new` and `delete`, which call `malloc` and `free`. So only
/// within one module is mixing those with the C++ library's sure to be wrong.
#[cold]
fn is_true_mismatch(record: &Record, family: Family, caller: usize) -> bool {
    let allocated_it = |module: &Module| {
        record.link.wrapping_sub(page_number(module.image.start)) as usize
            <= module.image.len() / PAGE
    };
    ![record.family, family].contains(&Family::Malloc)
        || modules::at(caller).is_some_and(allocated_it)
}

fn page_number(address: usize) -> u32 {
    (address / PAGE) as u32
}

fn zone_of(address: usize) -> usize {
    usize::from(address >= space::carved(1).start)
}

/// The pages that the guest must expose before it uses `object`; usually none.
pub fn unexposed(object: usize) -> Range<usize> {
    let zone = zone_of(object);
    let (exposed, unused) = (EXPOSED[zone].load(Relaxed), space::unused(zone));
    if unused.start <= exposed {
        return 0..0;
    }
    let open_end = [space::open_end(), HUGE_OPEN_END.load(Relaxed)][zone];
    exposed..round_up(unused.start + EXPOSED_AHEAD, PAGE).min(open_end)
}

pub fn note_exposed(pages: Range<usize>) {
    EXPOSED[zone_of(pages.start)].fetch_max(pages.end, Relaxed);
}

pub fn begin_run(has_long_quarantine: bool) {
    POOL.lock().set_limits(has_long_quarantine);
}

impl Pool {
    fn set_limits(&mut self, has_long_quarantine: bool) {
        let quarantine = (OPTIONS.quarantine_megabytes(!has_long_quarantine) as usize) << 20;
        self.quarantine_limit = quarantine.min(self.address_space / 16);
        self.live_limit = self.live_bytes.saturating_add(OPTIONS.memory_limit());
    }

    fn take(&mut self, class: usize, size: usize) -> Option<Slot> {
        if self.free_lists[class] == 0 {
            self.carve(class, size)?;
        }
        let slot = space::from_handle(self.free_lists[class])?;
        self.free_lists[class] = slot.record().link;
        self.live_bytes += size;
        if self.live_bytes > self.live_limit {
            Report::out_of_memory(size);
        }
        Some(slot)
    }

    #[cold]
    fn carve(&mut self, class: usize, size: usize) -> Option<()> {
        if CLASSES[class].is_huge() && size > total_memory() {
            return None;
        }
        let tops = space::tops();
        let mut slot = space::carve(class)?;
        let unopened = HUGE_OPEN_END.load(Relaxed)..space::carved(1).end;
        if !unopened.is_empty() && !pages::open(unopened.clone()) {
            space::rewind(tops);
            return None;
        }
        HUGE_OPEN_END.fetch_max(unopened.end, Relaxed);
        self.free_lists[class] = space::handle(slot);
        for _ in 1..CLASSES[class].slots {
            slot.update(|record| record.link = space::handle(slot.neighbour()));
            slot = slot.neighbour();
        }
        Some(())
    }

    /// Makes a live slot's object inaccessible, and delays the slot's reuse.
    fn give_back(&mut self, slot: Slot) {
        let object = slot.object();
        self.live_bytes -= object.len();
        if slot.class().is_huge() && slot.start >= self.saved_end {
            discard(slot.span());
        } else {
            shadow::forbid(object);
        }
        slot.update(|record| record.state = State::Freed);
        self.quarantine.push(slot);
        while let Some((oldest, handle)) = self.quarantine.pop_above(self.quarantine_limit) {
            // A huge slot is taken to be zero, which one that has kept its pages is not.
            if !oldest.class().is_huge() || oldest.start >= self.saved_end {
                let next = std::mem::replace(&mut self.free_lists[oldest.class_index], handle);
                oldest.update(|record| record.link = next);
            }
        }
    }
}

/// For whole spans of the huge zone.
fn discard(spans: Range<usize>) {
    sys::discard(shadow::of(spans.clone()));
    sys::discard(spans);
}

/// The heap as it is when the program is suspended, but for its pages.
pub struct Checkpoint {
    pool: Pool,
    tops: space::Tops,
    ends: [usize; 2],
}

impl Checkpoint {
    /// Sets start-up's objects apart, so that runs allocate from pages of their own.
    pub fn take() -> Self {
        let mut pool = POOL.lock();
        space::skip_to_fresh_pages();
        space::open_ahead(EXPOSED_AHEAD);
        let ends = [0, 1].map(|zone| space::carved(zone).end);
        pool.quarantine = Quarantine::EMPTY;
        (pool.free_lists, pool.saved_end) = ([0; _], ends[1]);
        Self { pool: *pool, tops: space::tops(), ends }
    }

    /// The pages that hold start-up's objects, their records and their shadow.
    pub fn pages(&self) -> Vec<Range<usize>> {
        let mut pages = Vec::new();
        let unused = space::unused_pages();
        memrezz_rt_core::maps::for_each_part(space::whole(), &unused, |part| pages.push(part));
        let shadows = [0, 1].map(|zone| shadow::of(space::carved(zone)));
        pages.extend(shadows.map(|bits| round_down(bits.start, PAGE)..round_up(bits.end, PAGE)));
        pages
    }

    pub fn restore(&self) {
        let mut pool = POOL.lock();
        let [ordinary, huge] = [0, 1].map(|zone| self.ends[zone]..space::carved(zone).end);
        shadow::forbid(ordinary);
        if !huge.is_empty() {
            discard(huge);
        }
        space::rewind(self.tops);
        *pool = self.pool;
    }
}
