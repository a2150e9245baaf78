//! The heap's address space: carving spans from it, and finding the slot for an address in
//! constant time, without a lock.
//!
//! Spans are carved in order from one of two zones, so the pages in use stay together, which keeps
//! `fork` cheap, and a run's allocations are undone by moving the tops back.

use super::classes::{CLASSES, GRANULES, SMALL_SPAN};
use super::pages;
use super::slot::{Record, Slot};
use crate::sync::Setting;
use crate::sys::{self, PAGE, peek, poke, round_down, round_up};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The zones' greatest sizes. A handle must cover them.
const ZONE_BYTES: [usize; 2] = [1 << 35, 1 << 40];
const MAX_SHRINK: usize = 12;
/// How much of an area is opened at once.
const OPENING_STEP: usize = 1 << 20;
/// This much of the ordinary zone past the last span is always open, for the tokens that go there.
const OPEN_AHEAD: usize = 512 << 10;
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
    /// The bytes that [`pages::open`] has readied.
    opened: AtomicUsize,
}

impl Area {
    const fn new() -> Self {
        let (used, opened) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { start: Setting::new(0), size: Setting::new(0), used, opened }
    }

    #[inline(always)]
    fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn unused(&self) -> Range<usize> {
        *self.start + self.used()..*self.start + *self.size
    }

    fn unopened(&self) -> Range<usize> {
        *self.start + self.opened.load(Relaxed)..*self.start + *self.size
    }

    /// Makes sure that the first `bytes` can be used.
    #[inline(always)]
    fn open(&self, bytes: usize) -> bool {
        bytes <= self.opened.load(Relaxed) || self.open_more(bytes)
    }

    #[cold]
    fn open_more(&self, bytes: usize) -> bool {
        let opened = round_up(bytes, OPENING_STEP).min(*self.size);
        let more = self.unopened().start..*self.start + opened;
        let is_open = more.is_empty() || pages::open(more);
        if is_open {
            self.opened.store(opened, Relaxed);
        }
        is_open
    }
}

static ZONES: [Area; 2] = [const { Area::new() }; 2];
static RECORDS: Area = Area::new();
static MAPS: [Area; 2] = [const { Area::new() }; 2];
static CAPACITY: Setting<usize> = Setting::new(0);
static WHOLE: Setting<Range<usize>> = Setting::new(0..0);

/// Huge spans are opened one by one, by whoever carves them.
const OPENED_IN_ORDER: [&Area; 4] = [&ZONES[0], &RECORDS, &MAPS[0], &MAPS[1]];

/// Where the zones start, and how they get their [`pages`].
#[derive(Clone, Copy)]
pub enum Place {
    Anywhere,
    ReservedAt(usize),
    OnDemandAt(usize),
}

/// The largest heap, with a size for [`metadata`] that depends on what its ordinary zone can hold.
pub fn reserve(metadata_bytes: fn(usize) -> usize) -> bool {
    let on_demand = || {
        let most = pages::limit().min(ZONE_BYTES[0]);
        let place = Place::OnDemandAt(pages::far_place());
        reserve_zones(ZONE_BYTES, usize::MAX, round_up(metadata_bytes(most), PAGE), place)
    };
    // Valgrind, for one, has neither a terabyte nor far addresses.
    let shrunk = |shrink: usize| {
        let zones = [(ZONE_BYTES[0] >> shrink).max(1 << 27), ZONE_BYTES[1] >> shrink];
        reserve_zones(zones, usize::MAX, metadata_bytes(zones[0]), Place::Anywhere)
    };
    reserve_whole(metadata_bytes(ZONE_BYTES[0])) || on_demand() || (0..=MAX_SHRINK).any(shrunk)
}

/// As [`reserve`], unless the address space is limited.
pub fn reserve_whole(metadata_bytes: usize) -> bool {
    let place = Place::ReservedAt(pages::far_place());
    pages::limit() == usize::MAX && reserve_zones(ZONE_BYTES, usize::MAX, metadata_bytes, place)
}

/// For a heap that holds `capacity` bytes. Its objects lie within [`compact_extent`] bytes.
pub fn reserve_compact(capacity: usize, metadata_bytes: usize, place: Place) -> bool {
    let capacity = round_down(capacity, GRANULES[1]).min(ZONE_BYTES[0]);
    reserve_zones([capacity; 2], capacity, metadata_bytes, place)
}

/// Either zone may hold it all.
pub const fn compact_extent(capacity: usize) -> usize {
    2 * capacity
}

fn reserve_zones(zones: [usize; 2], capacity: usize, metadata_bytes: usize, place: Place) -> bool {
    let maps = [0, 1].map(|zone| round_up(map_bytes(zone, zones[zone]), PAGE));
    let records =
        round_up(zones[0] / SMALL_SPAN * (MAX_SLOTS_PER_SPAN + 1) * size_of::<Record>(), PAGE);
    let before_zones = metadata_bytes + maps[0] + maps[1] + records;
    let size = before_zones + zones[0] + zones[1];
    let below = |zones: usize, size| sys::reserve_at(zones.checked_sub(before_zones)?, size);
    let start = match place {
        Place::Anywhere => sys::reserve(size),
        Place::ReservedAt(zones) => below(zones, size),
        Place::OnDemandAt(zones) => below(zones, metadata_bytes + PAGE),
    };
    let Some(mut next) = start else { return false };
    WHOLE.set(next..next + size);
    CAPACITY.set(capacity.min(zones[0] + zones[1]));
    pages::set_on_demand(matches!(place, Place::OnDemandAt(_)));
    pages::keep_small(whole());
    let mut take = |size| {
        next += size;
        next - size
    };
    take(metadata_bytes);
    let areas = [&MAPS[1], &MAPS[0], &RECORDS, &ZONES[0], &ZONES[1]];
    for (area, size) in areas.into_iter().zip([maps[1], maps[0], records, zones[0], zones[1]]) {
        area.start.set(take(size));
        area.size.set(size);
    }
    if pages::is_on_demand() {
        // That page came with the metadata, to show that the place can be had.
        MAPS[1].opened.store(PAGE, Relaxed);
    }
    // Record 0 stays unused: it is what the map gives for a gap between spans.
    RECORDS.used.store(size_of::<Record>(), Relaxed);
    true
}

/// Maps the heap on demand from now on. Call with the heap locked.
pub fn give_up_reservation() {
    // The kernel would put other mappings where a heap that is not far away must grow.
    if !pages::is_on_demand() && pages::is_far(*ZONES[0].start) {
        let unopened = OPENED_IN_ORDER.map(Area::unopened).into_iter().chain([unused(1)]);
        unopened.for_each(|pages| _ = sys::unmap(pages));
        pages::set_on_demand(true);
    }
}

/// Puts what the heap uses, now and later, into core dumps.
pub fn dump_used() {
    pages::start_dumping();
    OPENED_IN_ORDER.iter().for_each(|it| pages::set_dumped(*it.start..it.unopened().start, true));
}

/// Readies the ordinary zone for so many more bytes, if there is room. Call with the heap locked.
pub fn open_ahead(bytes: usize) -> bool {
    ZONES[0].open(ZONES[0].used() + bytes)
}

/// Pages for the sanitizer's own use.
pub fn metadata() -> Range<usize> {
    WHOLE.start..*MAPS[1].start
}

/// How many bytes the spans of both zones may take together.
pub fn capacity() -> usize {
    *CAPACITY
}

const fn map_bytes(zone: usize, zone_bytes: usize) -> usize {
    zone_bytes / GRANULES[zone] * size_of::<MapEntry>()
}

/// All the heap's addresses.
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

/// The first slot of a new span. Call with the heap locked. A huge span is not yet open.
pub fn carve(class_index: usize) -> Option<Slot> {
    let class = &CLASSES[class_index];
    let zone = usize::from(class.is_huge());
    let (span, records) = (ZONES[zone].unused(), RECORDS.unused());
    let record_bytes = usize::from(class.slots) * size_of::<Record>();
    let is_full = ZONES[0].used() + ZONES[1].used() + class.span > capacity();
    if is_full || span.len() < class.span || records.len() < record_bytes {
        return None;
    }
    let top = ZONES[zone].used() + class.span;
    if !(RECORDS.open(RECORDS.used() + record_bytes)
        && MAPS[zone].open(map_bytes(zone, top))
        && (class.is_huge() || ZONES[0].open(top + OPEN_AHEAD)))
    {
        return None;
    }
    sys::zero(records.start..records.start + record_bytes);
    let first_record = (RECORDS.used() / size_of::<Record>()) as u32;
    let entries = *MAPS[zone].start + map_bytes(zone, ZONES[zone].used());
    for granule in 0..class.span / GRANULES[zone] {
        let entry =
            MapEntry { first_record, granules_before: granule as u16, class: class_index as u16 };
        poke(entries + granule * size_of::<MapEntry>(), entry);
    }
    RECORDS.used.store(RECORDS.used() + record_bytes, Relaxed);
    ZONES[zone].used.store(top, Relaxed);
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
    let entry: MapEntry = peek(*MAPS[ZONE].start + map_bytes(ZONE, offset));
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
        let at = |zone_bytes| round_up(*MAPS[zone].start + map_bytes(zone, zone_bytes), PAGE);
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

/// How much of the heap has been opened.
#[derive(Clone, Copy)]
pub struct Opened([usize; 4]);

#[inline(always)]
pub fn opened() -> Opened {
    Opened(OPENED_IN_ORDER.map(|area| area.unopened().start))
}

/// For a heap on demand whose variables a snapshot has restored, and which was `opened` further.
pub fn close_since(opened: Opened) {
    for (area, end) in OPENED_IN_ORDER.into_iter().zip(opened.0) {
        sys::unmap(area.unopened().start..end);
    }
}

/// Where the usable part of the ordinary zone ends.
pub fn open_end() -> usize {
    if pages::is_on_demand() { ZONES[0].unopened().start } else { unused(0).end }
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
