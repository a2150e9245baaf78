//! Gives each module its own range of the fuzzer's edge map and marks, and its own site numbers.

use crate::sync::Setting;
use crate::sys::{self, call};
use crate::{fuzzer, program};
use memrezz_abi::channel::Channel;
use memrezz_abi::edges::BLOCK;
use memrezz_abi::module::Module;
use memrezz_abi::sites::ModuleRange;

/// AFL++ keeps the first counter for itself.
const FIRST_EDGE: usize = 1;
const LATE_MODULES: usize = 1 << 14;

static MAP: Setting<Option<Map>> = Setting::new(None);

#[derive(Clone, Copy)]
struct Map {
    address: usize,
    capacity: usize,
    /// Shared with all workers and servers, so that a library which runs load has the same place in each.
    placements: *mut Placements,
    /// A late server numbers the modules of start-up apart, since the first server has done that for all.
    is_apart: bool,
}

#[derive(Clone, Copy)]
struct Placement {
    identity: u64,
    first_edge: u32,
    first_site: u32,
    first_element: u32,
}

struct Placements {
    edges: usize,
    sites: usize,
    elements: usize,
    has_late: usize,
    late: [Placement; LATE_MODULES],
}

impl Placements {
    /// Of what an earlier process has left.
    fn cleared(&mut self) -> *mut Self {
        if core::mem::take(&mut self.has_late) != 0 {
            self.late.fill(sys::zeroed());
        }
        (self.edges, self.sites, self.elements) = (0, 0, 0);
        self
    }

    fn place(&mut self, module: &Module) -> Placement {
        let placement = Placement {
            identity: module.identity,
            first_edge: (FIRST_EDGE + self.edges) as u32,
            first_site: self.sites as u32,
            first_element: self.elements as u32,
        };
        if let Some(channel) = fuzzer::channel().filter(|_| !is_apart()) {
            let Placement { identity, first_site, first_edge, .. } = placement;
            channel.hello.modules.push(ModuleRange {
                identity,
                first_site,
                sites: module.sites,
                first_edge,
            });
        }
        self.edges += module.edges as usize;
        self.sites += module.sites as usize;
        self.elements += module.elements;
        placement
    }

    fn place_late(&mut self, module: &Module) -> Placement {
        let mut indexes = (0..LATE_MODULES)
            .map(|step| (module.identity as usize).wrapping_add(step) % LATE_MODULES);
        let Some(index) = indexes.find(|&index| {
            self.late[index].first_edge == 0 || self.late[index].identity == module.identity
        }) else {
            return self.place(module);
        };
        if self.late[index].first_edge == 0 {
            (self.late[index], self.has_late) = (self.place(module), 1);
        }
        self.late[index]
    }
}

fn map() -> Option<Map> {
    if MAP.is_none() && fuzzer::is_present() {
        let (address, capacity) = match fuzzer::channel() {
            Some(channel) => (channel.counters.as_mut_ptr() as usize, channel.counters.len()),
            None => attach(memrezz_abi::afl::MAP_VARIABLE)?,
        };
        let is_apart = fuzzer::starts_late();
        let common = fuzzer::channel().filter(|_| !is_apart).map(|it| placements_in(it).cleared());
        let placements = common.unwrap_or_else(fuzzer::shared_memory);
        MAP.set(Some(Map { address, capacity, placements, is_apart }));
    }
    *MAP
}

fn is_apart() -> bool {
    MAP.is_some_and(|map| map.is_apart)
}

fn placements_in(channel: &mut Channel) -> &mut Placements {
    assert!(size_of::<Placements>() <= size_of_val(&channel.placements));
    // SAFETY: it fits, and is valid with any bits.
    unsafe { &mut *channel.placements.as_mut_ptr().cast() }
}

/// In a late server, at the point where the first is suspended.
pub fn join_first_server(channel: &mut Channel) {
    MAP.set(map().map(|map| Map { placements: placements_in(channel), is_apart: false, ..map }));
}

/// The address and size of the System V segment that one of AFL++'s variables names.
pub fn attach(variable: &core::ffi::CStr) -> Option<(usize, usize)> {
    let id: i32 = str::from_utf8(crate::environment::variable(variable)?).ok()?.parse().ok()?;
    let mut segment: libc::shmid_ds = sys::zeroed();
    call!(SYS_shmctl, id, libc::IPC_STAT, &raw mut segment);
    let address = call!(SYS_shmat, id, 0, 0);
    (address > 0).then_some((address as usize, segment.shm_segsz))
}

impl Map {
    fn placements(&self) -> &'static mut Placements {
        // SAFETY: the loader registers one module at a time, and the server waits for its worker.
        unsafe { &mut *self.placements }
    }
}

/// Without a fuzzer, a module keeps counting into the sink.
pub fn adopt(module: &mut Module) {
    let Some(map) = map() else { return };
    let placements = map.placements();
    let placement = if fuzzer::is_served() || fuzzer::starts_late() && !map.is_apart {
        placements.place_late(module)
    } else {
        placements.place(module)
    };
    module.first_site = placement.first_site;
    // What does not fit, as in a map whose size AFL++ has already fixed, shares counters.
    if let Some(last_fit) = map.capacity.checked_sub(module.edges as usize) {
        module.counters = (map.address + placement.first_edge as usize % (last_fit + 1)) as *mut u8;
    }
    if let Some(channel) = fuzzer::channel() {
        if !map.is_apart {
            (channel.hello.edges, channel.hello.sites) =
                (counters().len() as u32, placements.sites as u32);
        }
        place_marks(module, placement.first_element as usize, channel);
    }
}

/// Room for counters that belong to no module. Call before any module has its place.
pub fn reserve(count: usize) -> Option<usize> {
    let map = map().filter(|map| FIRST_EDGE + count <= map.capacity)?;
    map.placements().edges += count;
    Some(map.address + FIRST_EDGE)
}

/// Marks that do not fit stay in the sink.
pub fn place_marks(module: &mut Module, first: usize, channel: &mut Channel) {
    let end = first + module.elements;
    if let Some(marks) = channel.elements.get_mut(first..end) {
        module.marks = marks.as_mut_ptr();
        channel.hello.elements = channel.hello.elements.max(end.next_multiple_of(BLOCK) as u32);
    }
}

/// How many counters the modules need, in whole blocks.
pub fn needed() -> usize {
    let placed =
        (FIRST_EDGE + map().map_or(0, |map| map.placements().edges)).next_multiple_of(BLOCK);
    placed.max(program::FIRST_START.map_or(0, |known| known.counters))
}

/// For AFL++, which reads no more of the map than it was told at the start.
pub fn freeze() {
    MAP.set(map().map(|map| Map { capacity: map.capacity.min(needed()), ..map }));
}

/// The counters in use.
pub fn counters() -> &'static mut [u8] {
    // SAFETY: the map stays attached, and the program does not run while the caller uses it.
    map().map_or(&mut [], |map| unsafe {
        core::slice::from_raw_parts_mut(map.address as *mut u8, map.capacity.min(needed()))
    })
}

/// Up to `len` bytes of the map that follow the counters. Call before [`freeze`].
pub fn after_counters(len: usize) -> *mut [u8] {
    let (address, room) =
        map().map_or((1, 0), |map| (map.address + needed(), map.capacity.saturating_sub(needed())));
    core::ptr::slice_from_raw_parts_mut(address as *mut u8, len.min(room))
}

/// For a new process. A write faults in one page of the map, and a read the 64 KiB around it.
pub fn fault_in() {
    for counter in counters().iter().step_by(64 << 10) {
        // SAFETY: a reference can be read. Volatile keeps the read, whose value is not needed.
        unsafe { core::ptr::read_volatile(counter) };
    }
}

/// From AFL++, which would take a wholly empty map for a target with no instrumentation.
pub fn hide_edges() {
    counters().fill(0);
    counters()[0] = 1;
}
