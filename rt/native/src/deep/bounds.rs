//! The check `bounds`: an access stays in the object, and the array, that it starts from.

use super::state::is_on;
use crate::fault::{Fault, Place};

use crate::metadata::GlobalObject;
use crate::report::{self, Access, suppressions};
use crate::sys::c_string;
use crate::{check, modules, objects};
use core::ffi::c_char;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memrezz_abi::deep::{Check, Field};
use memrezz_abi::module::Global;

const MOST_STRAYS: usize = 1024;

/// Pointers that the program has moved out of one object, and that happen to lie in another.
static STRAYS: [AtomicUsize; MOST_STRAYS] = [const { AtomicUsize::new(0) }; _];
static STRAY_COUNT: AtomicUsize = AtomicUsize::new(0);

fn holds(object: &Range<usize>, access: &Access) -> bool {
    let offset = access.address.wrapping_sub(object.start);
    access.size == 0 || offset < object.len() && access.size <= object.len() - offset
}

/// A base that lies in no live object says nothing, as after `realloc`.
#[inline(always)]
pub fn check(access: Access, base: usize) {
    if base != 0 && is_on(Check::Bounds) {
        look_up(access.address, access.size, access.is_store, base);
    }
}

#[inline(never)]
fn look_up(address: usize, size: usize, is_store: bool, base: usize) {
    let access = Access { function: None, address, size, is_store };
    if objects::at(base).is_some_and(|object| !holds(&object, &access)) {
        examine(access, base);
    }
}

/// The quick search may answer with a frame that has returned, or a library that is gone. What
/// tokens show is no finding of this check, and nor is an overflow that begins in bounds.
#[cold]
fn examine(access: Access, base: usize) {
    check::range(access);
    if let Some((object, place)) = Place::of_live_object(base)
        && !object.contains(&access.address)
        && !is_stray(base)
        && !modules::has_stray_constant(base)
        && !suppressions::silence_here(Check::Bounds)
    {
        report::deep_access(access, Fault { address: access.address, place }, Some(Check::Bounds));
    }
}

fn is_stray(pointer: usize) -> bool {
    STRAYS.iter().take(STRAY_COUNT.load(Relaxed)).any(|stray| stray.load(Relaxed) == pointer)
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_moved_back(pointer: usize, base: usize) {
    if is_on(Check::Bounds)
        && objects::at(pointer).is_some_and(|object| !object.contains(&base) && object.end != base)
        && !is_stray(pointer)
    {
        STRAYS[STRAY_COUNT.fetch_add(1, Relaxed) % MOST_STRAYS].store(pointer, Relaxed);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_field(
    address: usize,
    size: usize,
    is_store: u32,
    end: usize,
    field: &'static Field,
) {
    let access = Access { function: None, address, size, is_store: is_store != 0 };
    let array = end.wrapping_sub(field.size as usize)..end;
    let is_excused = field.is_start_certain == 0 && address < array.start;
    if is_on(Check::Bounds) && !holds(&array, &access) && !is_excused {
        report_field(access, array, field);
    }
}

/// If the access leaves the whole object too, that is the error to name.
#[cold]
fn report_field(access: Access, array: Range<usize>, field: &'static Field) {
    check::range(access);
    if !suppressions::silence_here(Check::Bounds) {
        let address = if array.contains(&access.address) { array.end } else { access.address };
        let structure = c_string(core::ptr::from_ref(field).wrapping_add(1).cast());
        let place = Place::Field { array, offset: field.offset as usize, structure };
        report::bad_access(access, Fault { address, place });
    }
}

/// For an array in a named section, which every run checks in this way.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_left_global(
    address: usize,
    size: usize,
    is_store: u32,
    global: &'static Global,
    source: *const c_char,
) {
    let object = GlobalObject { start: global.address, global, source: c_string(source) };
    let access = Access { function: None, address, size, is_store: is_store != 0 };
    let address = if object.bytes().contains(&address) { object.bytes().end } else { address };
    report::bad_access(access, Fault { address, place: Place::Global(object) });
}
