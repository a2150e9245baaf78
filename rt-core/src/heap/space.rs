//! The heap's address space: carving spans from it, and finding the slot for an address in
//! constant time, without a lock.
//!
//! Spans are carved in order from one of two zones, so the pages in use stay together, which keeps
//! `fork` cheap, and a run's allocations are undone by moving the tops back.

use super::classes::{CLASSES, GRANULES, SMALL_SPAN};
use super::slot::{Record, Slot};
use crate::sync::Setting;
use crate::sys::{self, PAGE, peek, poke, round_down, round_up};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The zones' sizes, where the address space is not limited. A handle must cover them.
const ZONE_BYTES: [usize; 2] = [1 << 35, 1 << 40];
const MAX_SHRINK: usize = 12;
const HUGE_HANDLE: u32 = 1 << 31;
const SLOT_ALIGNMENT: usize = 16;
const MAX_SLOTS_PER_SPAN: usize = SMALL_SPAN / 48;

/// One for each granule of a span.
#[derive(Clone, Copy)]
struct MapEntry {
    first_record: u32,
    granules_before: u16,
    class: u16,
}

/// A part of the address space that is handed out from the bottom up.
struct Area {
    start: Setting<usize>,
    size: Setting<usize>,
    used: AtomicUsize,
}

impl Area {
    const fn new() -> Self {
        Self { start: Setting::new(0), size: Setting::new(0), used: AtomicUsize::new(0) }
    }

    #[inline(always)]
    fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn unused(&self) -> Range<usize> {
        *self.start + self.used()..*self.start + *self.size
    }
}

static ZONES: [Area; 2] = [const { Area::new() }; 2];
static RECORDS: Area = Area::new();
static MAPS: [Setting<usize>; 2] = [const { Setting::new(0) }; 2];
static CAPACITY: Setting<usize> = Setting::new(0);
static WHOLE: Setting<Range<usize>> = Setting::new(0..0);

/// Takes as much address space as the process may have, up to [`ZONE_BYTES`].
pub fn reserve() -> bool {
    reserve_with_metadata(|_| 0)
}

/// As [`reserve`], with a size for [`metadata`] that depends on that of the ordinary zone.
pub fn reserve_with_metadata(metadata_bytes: fn(usize) -> usize) -> bool {
    (0..=MAX_SHRINK).any(|shrink| {
        let zones = [(ZONE_BYTES[0] >> shrink).max(1 << 27), ZONE_BYTES[1] >> shrink];
        reserve_zones(zones, zones[0] + zones[1], metadata_bytes(zones[0]), None).is_some()
    })
}

/// For a heap that holds `capacity` bytes. Its objects lie within [`compact_extent`] bytes of
/// `place`, if that is given.
pub fn reserve_compact(capacity: usize, metadata_bytes: usize, place: Option<usize>) -> bool {
    reserve_zones([capacity; 2], capacity, metadata_bytes, place).is_some()
}

/// Either zone may hold it all.
pub const fn compact_extent(capacity: usize) -> usize {
    2 * capacity
}

fn reserve_zones(
    zones: [usize; 2],
    capacity: usize,
    metadata_bytes: usize,
    place: Option<usize>,
) -> Option<()> {
    let maps = [0, 1].map(|zone| round_up(map_bytes(zone, zones[zone]), PAGE));
    let records =
        round_up(zones[0] / SMALL_SPAN * (MAX_SLOTS_PER_SPAN + 1) * size_of::<Record>(), PAGE);
    let before_zones = metadata_bytes + maps[0] + maps[1] + records;
    let size = before_zones + zones[0] + zones[1];
    let mut next = match place {
        Some(place) => sys::reserve_at(place.checked_sub(before_zones)?, size)?,
        None => sys::reserve(size)?,
    };
    WHOLE.set(next..next + size);
    CAPACITY.set(capacity);
    // Huge pages would multiply the cost of each first touch.
    sys::call!(SYS_madvise, next, size, libc::MADV_NOHUGEPAGE);
    let mut take = |size| {
        next += size;
        next - size
    };
    take(metadata_bytes);
    MAPS[1].set(take(maps[1]));
    MAPS[0].set(take(maps[0]));
    for (area, size) in [(&RECORDS, records), (&ZONES[0], zones[0]), (&ZONES[1], zones[1])] {
        area.start.set(take(size));
        area.size.set(size);
    }
    // Record 0 stays unused: it is what the map gives for a gap between spans.
    RECORDS.used.store(size_of::<Record>(), Relaxed);
    Some(())
}

/// Pages for the sanitizer's own use.
pub fn metadata() -> Range<usize> {
    WHOLE.start..*MAPS[1]
}

/// How many bytes the spans of both zones may take together.
pub fn capacity() -> usize {
    *CAPACITY
}

const fn map_bytes(zone: usize, zone_bytes: usize) -> usize {
    zone_bytes / GRANULES[zone] * size_of::<MapEntry>()
}

/// Everything that [`reserve`] took.
pub fn whole() -> Range<usize> {
    WHOLE.clone()
}

/// Whether objects can lie at `address`.
#[inline(always)]
pub fn contains(address: usize) -> bool {
    address.wrapping_sub(*ZONES[0].start) < *ZONES[0].size + *ZONES[1].size
}

/// What is left of a zone.
pub fn unused(zone: usize) -> Range<usize> {
    ZONES[zone].unused()
}

/// The first slot of a new span. Call with the heap locked.
pub fn carve(class_index: usize) -> Option<Slot> {
    let class = &CLASSES[class_index];
    let zone = usize::from(class.is_huge());
    let (span, records) = (ZONES[zone].unused(), RECORDS.unused());
    let record_bytes = usize::from(class.slots) * size_of::<Record>();
    let is_full = ZONES[0].used() + ZONES[1].used() + class.span > capacity();
    if is_full || span.len() < class.span || records.len() < record_bytes {
        return None;
    }
    sys::zero(records.start..records.start + record_bytes);
    let first_record = (RECORDS.used() / size_of::<Record>()) as u32;
    let entries = *MAPS[zone] + map_bytes(zone, ZONES[zone].used());
    for granule in 0..class.span / GRANULES[zone] {
        let entry =
            MapEntry { first_record, granules_before: granule as u16, class: class_index as u16 };
        poke(entries + granule * size_of::<MapEntry>(), entry);
    }
    RECORDS.used.store(RECORDS.used() + record_bytes, Relaxed);
    ZONES[zone].used.store(ZONES[zone].used() + class.span, Relaxed);
    Some(Slot {
        start: span.start + usize::from(class.lead),
        class_index,
        record: records.start as *mut Record,
    })
}

/// The slot that holds `address`, or the nearest of its span.
#[inline(always)]
pub fn find(address: usize) -> Option<Slot> {
    find_in::<0>(address).or_else(|| find_in::<1>(address))
}

#[inline(always)]
fn find_in<const ZONE: usize>(address: usize) -> Option<Slot> {
    let (granule, offset) = (GRANULES[ZONE], address.wrapping_sub(*ZONES[ZONE].start));
    if offset >= ZONES[ZONE].used() {
        return None;
    }
    let entry: MapEntry = peek(*MAPS[ZONE] + map_bytes(ZONE, offset));
    let span = round_down(offset, granule) - usize::from(entry.granules_before) * granule;
    let record = (*RECORDS.start as *mut Record).wrapping_add(entry.first_record as usize);
    let first = Slot { start: *ZONES[ZONE].start + span, class_index: entry.class.into(), record };
    let class = first.class();
    let index = class.slot_at(offset - span);
    let start = first.start + usize::from(class.lead) + index * class.slot;
    (entry.first_record != 0).then_some(Slot { start, record: record.wrapping_add(index), ..first })
}

/// Every slot, in address order.
pub fn slots() -> impl Iterator<Item = Slot> {
    [0, 1].into_iter().flat_map(|zone| {
        let granules = (*ZONES[zone].start..ZONES[zone].unused().start).step_by(GRANULES[zone]);
        let first_slots = granules.filter_map(|address| {
            find(address).filter(|slot| slot.start == address + usize::from(slot.class().lead))
        });
        first_slots.flat_map(|first| {
            core::iter::successors(Some(first), |slot| Some(slot.neighbour()))
                .take(first.class().slots.into())
        })
    })
}

/// A slot in 32 bits, never 0.
#[inline(always)]
pub fn handle(slot: Slot) -> u32 {
    match slot.start.checked_sub(*ZONES[1].start) {
        None => ((slot.start - *ZONES[0].start) / SLOT_ALIGNMENT) as u32,
        Some(offset) => HUGE_HANDLE | (offset / GRANULES[1]) as u32,
    }
}

#[inline(always)]
pub fn from_handle(handle: u32) -> Option<Slot> {
    match handle {
        0 => None,
        HUGE_HANDLE.. => {
            find_in::<1>(*ZONES[1].start + (handle - HUGE_HANDLE) as usize * GRANULES[1])
        }
        _ => find_in::<0>(*ZONES[0].start + handle as usize * SLOT_ALIGNMENT),
    }
}

/// Moves on to fresh pages, so that what is carved from now on shares no page with what was.
pub fn skip_to_fresh_pages() {
    let granules_per_map_page = PAGE / size_of::<MapEntry>();
    RECORDS.used.store(round_up(RECORDS.used(), PAGE), Relaxed);
    ZONES[0].used.store(round_up(ZONES[0].used(), granules_per_map_page * GRANULES[0]), Relaxed);
}

/// The pages that hold nothing yet. Each is written before it is read, so a snapshot skips them.
pub fn unused_pages() -> [Range<usize>; 5] {
    let map = |zone: usize| {
        let at = |zone_bytes| round_up(*MAPS[zone] + map_bytes(zone, zone_bytes), PAGE);
        at(ZONES[zone].used())..at(*ZONES[zone].size)
    };
    [map(0), map(1), RECORDS.unused(), unused(0), unused(1)]
}

/// How much of the heap has been carved.
#[derive(Clone, Copy)]
pub struct Tops([usize; 3]);

const CARVED: [&Area; 3] = [&ZONES[0], &ZONES[1], &RECORDS];

pub fn tops() -> Tops {
    Tops(CARVED.map(Area::used))
}

/// Forgets the spans that were carved since. Call with the heap locked.
pub fn rewind(tops: Tops) {
    CARVED.into_iter().zip(tops.0).for_each(|(area, used)| area.used.store(used, Relaxed));
}

/// Both zones, which adjoin.
#[inline(always)]
pub fn zones() -> Range<usize> {
    *ZONES[0].start..*ZONES[1].start + *ZONES[1].size
}

/// What has been carved from a zone.
pub fn carved(zone: usize) -> Range<usize> {
    *ZONES[zone].start..unused(zone).start
}
