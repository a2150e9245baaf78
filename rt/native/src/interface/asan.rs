//! `<sanitizer/asan_interface.h>`

use super::{give, give_text};
use crate::fault::{Fault, Place};
use crate::frames::{self, fake_stack};
use crate::heap::POOL;
use crate::options::OPTIONS;
use crate::output::{Output, say};
use crate::report::callbacks::{self, LAST_ERROR};
use crate::report::{Access, depot};
use crate::sys::{peek, poke};
use crate::{check, leaks, modules, poison, report, threads};
use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use memrezz_rt_core::heap::slot::State;
use memrezz_rt_core::heap::{self, space};

fn first_forbidden(address: usize, size: usize) -> Option<usize> {
    // A large freed object cannot be searched: its pages are inaccessible.
    if size > 0 && space::contains(address) && heap::object_at(address).is_none() {
        return Some(address);
    }
    // That search ends at memory that cannot be read, which may be poisoned all the same.
    let poisoned = || Some(poison::first_poisoned(&(address..address.saturating_add(size)))?.0);
    let fault = check::find_fault_in_buffer(address, size);
    fault.map(|fault| fault.address).or_else(|| poison::is_in_use().then(poisoned)?)
}

/// The kind of memory, and the name and the bytes of the nearest object.
fn locate(address: usize) -> (&'static CStr, &'static CStr, Range<usize>) {
    if space::contains(address) {
        return heap::nearest(address)
            .map_or((c"heap-invalid", c"", 0..0), |it| (c"heap", c"", it.object()));
    }
    if let Some(global) = modules::global_near(address) {
        return (c"global", global.name(), global.bytes());
    }
    let object = match Place::of_live_object(address) {
        Some((_, Place::Stack(object))) => Some(object),
        _ => frames::judge(address, 0),
    };
    match object {
        Some(object) => {
            let described = object.frame.described_objects().get(object.index);
            (c"stack", described.map_or(c"", |it| object.frame.string(it.name)), object.bytes)
        }
        None if threads::own_stack().contains(&address) => (c"stack", c"", 0..0),
        None => (c"heap-invalid", c"", 0..0),
    }
}

/// Copies the stack at which an object was allocated, or freed. Returns how many frames it has.
fn give_history(
    address: usize,
    wants_free: bool,
    frames: usize,
    room: usize,
    thread: usize,
) -> usize {
    let entry = || {
        let record = space::contains(address).then(|| heap::nearest(address))??.record();
        let latest = depot::entry(record.history)?;
        match (record.state == State::Live, wants_free) {
            (true, true) => None,
            (false, false) => depot::entry(latest.earlier),
            _ => Some(latest),
        }
    };
    let Some(entry) = entry().filter(|_| frames != 0) else { return 0 };
    give(thread, entry.thread as c_int);
    let places = (frames..).step_by(size_of::<usize>()).take(room);
    places.zip(entry.trace.frames).map(|(place, address)| poke(place, address)).count()
}

/// Each returns 0 before the first error.
macro_rules! details {
    ($details:ident; $($name:ident = $value:expr,)*) => { export! {$(
        fn $name() -> usize { LAST_ERROR.map_or(0, |(_, $details)| $value) }
    )*} };
}

details! { details;
    __asan_get_report_pc = details.registers.pc,
    __asan_get_report_bp = details.registers.bp,
    __asan_get_report_sp = details.registers.sp,
    __asan_get_report_address = details.address,
    __asan_get_report_access_type = details.is_store.into(),
    __asan_get_report_access_size = details.size,
}

export! {
    fn __asan_poison_memory_region(address: usize, size: usize) {
        if OPTIONS.allow_user_poisoning {
            poison::poison(address..address.saturating_add(size), poison::Reason::Manual);
        }
    }

    fn __asan_unpoison_memory_region(address: usize, size: usize) {
        poison::unpoison(address..address.saturating_add(size));
    }

    fn __asan_region_is_poisoned(address: usize, size: usize) -> usize {
        first_forbidden(address, size).unwrap_or(0)
    }

    fn __asan_address_is_poisoned(address: usize) -> c_int {
        first_forbidden(address, 1).is_some().into()
    }

    /// With the next function, lets a collector that scans the stack find the frames that have moved.
    fn __asan_get_current_fake_stack() -> usize {
        fake_stack::bytes().start
    }

    fn __asan_addr_is_in_fake_stack(_stack: usize, address: usize, start: usize, end: usize) -> usize {
        let Some(slot) = fake_stack::Slot::at(address) else { return 0 };
        let Some(frame) = slot.open_frame() else { return 0 };
        give(start, frame.start);
        give(end, frame.end());
        slot.room()
    }

    fn __asan_suppress_fake_stack() {
        fake_stack::PAUSES.pause();
    }

    fn __asan_unsuppress_fake_stack() {
        fake_stack::PAUSES.resume();
    }

    fn __asan_load_cxx_array_cookie(cookie: usize) -> usize {
        check::read(c"operator delete[]", cookie, size_of::<usize>());
        peek(cookie)
    }

    fn __asan_describe_address(address: usize) {
        report::print_place(address);
    }

    fn __asan_locate_address(address: usize, name: usize, room: usize, start: usize, size: usize) -> *const c_char {
        let (kind, own_name, bytes) = locate(address);
        give_text(name, room, own_name.to_bytes());
        give(start, bytes.start);
        give(size, bytes.len());
        kind.as_ptr()
    }

    fn __asan_get_alloc_stack(address: usize, frames: usize, room: usize, thread: usize) -> usize {
        give_history(address, false, frames, room, thread)
    }

    fn __asan_get_free_stack(address: usize, frames: usize, room: usize, thread: usize) -> usize {
        give_history(address, true, frames, room, thread)
    }

    fn __asan_update_allocation_context(address: usize) -> c_int {
        let history = report::remember_caller(0);
        let _pool = POOL.lock();
        let slot = leaks::live_slot_at(address);
        slot.inspect(|slot| slot.update(|record| record.history = history)).is_some().into()
    }

    /// There is no shadow that ASan's arithmetic would lead to.
    fn __asan_get_shadow_mapping(scale: usize, offset: usize) {
        give(scale, 0usize);
        give(offset, 0usize);
    }

    fn __asan_report_present() -> c_int {
        LAST_ERROR.is_some().into()
    }

    fn __asan_get_report_description() -> *const u8 {
        LAST_ERROR.as_ref().map_or(c"".as_ptr().cast(), |(kind, _)| kind.as_ptr())
    }

    fn __asan_report_error(_pc: usize, _bp: usize, _sp: usize, address: usize, is_store: c_int, size: usize) {
        let access = Access { function: None, address, size, is_store: is_store != 0 };
        let fault: Option<Fault> = check::find_fault_in_buffer(address, size);
        if let Some(fault) = fault { report::bad_access(access, fault) }
        report::plain("unknown-crash", format_args!("the program has reported {size} bytes at {address:#014x}"));
    }

    fn __asan_set_death_callback(callback: Option<extern "C" fn()>) {
        callbacks::ON_DEATH.set(callback);
    }

    fn __asan_set_error_report_callback(callback: Option<extern "C" fn(*const u8)>) {
        callbacks::set_on_report(callback);
    }

    fn __asan_print_accumulated_stats() {
        let (live, objects) = (POOL.lock().live_bytes(), leaks::live_slots().count());
        let whole = super::allocator::heap_size();
        say!(Output::log(), "Stats: {live} bytes malloced in {objects} objects, in a heap of {whole} bytes");
    }
}
