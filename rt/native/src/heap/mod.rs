//! The allocator.
//!
//! In a small span, every word outside a live object is forbidden: allocating fills the object,
//! freeing forbids it again, and redzones are never rewritten. A larger span gets its redzones with
//! each object.

pub mod clearing;
mod exceptions;
mod limits;
pub mod malloc;
pub mod new;
mod pool;
mod process_calls;
pub mod recycled;

pub use pool::POOL;

use crate::deep::uninit;
use crate::metadata::{self, is_sanitized};
use crate::options::OPTIONS;
use crate::report::{self, FreeError, suppressions};
use crate::sys::{self, round_up};
use crate::{hooks, poison};
use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use memrezz_abi::token::{self, WORD};
use memrezz_rt_core::heap::fresh::{self, Contents};
use memrezz_rt_core::heap::slot::{Family, Record, Slot, State};
use memrezz_rt_core::heap::{classes, object_at, space};
use pool::with_redzones;

pub const MIN_ALIGNMENT: usize = 16;
/// `alignment` is a power of two. The record keeps it as it was asked for.
#[inline(always)]
pub fn allocate(size: usize, alignment: usize, family: Family) -> Option<usize> {
    allocate_with(size, alignment, family, Contents::Unset)
}

#[inline(always)]
fn allocate_with(
    size: usize,
    alignment: usize,
    family: Family,
    contents: Contents,
) -> Option<usize> {
    let Some(object) = take_object(size, alignment, family, contents) else {
        limits::fail(size);
        return None;
    };
    if hooks::watches_heap() && family != Family::Internal {
        hooks::tell_of_allocation(object, size);
    }
    Some(object)
}

#[inline(always)]
fn take_object(size: usize, alignment: usize, family: Family, contents: Contents) -> Option<usize> {
    let (asked, alignment) = (alignment, alignment.max(MIN_ALIGNMENT));
    if size | alignment >= limits::LEAST && !limits::admit(size, alignment) {
        return None;
    }
    let class = classes::for_bytes(
        alignment - MIN_ALIGNMENT + round_up(size, WORD) + token::redzone(size),
    )?;
    let history = if family == Family::Internal { 0 } else { report::remember_caller(0) };
    let mut pool = POOL.lock();
    let (slot, dirty_end) = pool.take(class, size)?;
    // A record that is put together on the stack and then copied stalls the processor.
    let live = || Record::live(size, asked, family, history);
    let object = round_up(slot.start, alignment);
    if slot.class().is_small() {
        slot.update(|record| *record = live());
        metadata::hand_out(object, size, contents.byte());
    } else if slot.class().is_huge() && !pool.open_huge(slot, object..object + size) {
        return None;
    } else {
        lay_out_large(slot, live(), object..object + size, contents, dirty_end);
    }
    if uninit::fresh::is_active() && contents == Contents::Unset && family != Family::Internal {
        drop(pool);
        uninit::fresh::fill(object..object + size, core::ptr::null());
    }
    Some(object)
}

/// Memory from `dirty_end` on is still as the kernel gave it.
#[inline(never)]
fn lay_out_large(
    slot: Slot,
    live: Record,
    object: Range<usize>,
    contents: Contents,
    dirty_end: usize,
) {
    let used = if slot.record().state == State::Unused { 0..0 } else { slot.start..slot.end() };
    slot.update(|record| *record = live);
    contents.fill(object.start..round_up(object.end, WORD), dirty_end);
    metadata::surround(object.clone(), with_redzones(slot, &object), used, contents.byte());
}

/// What a `delete` believes its object to be.
#[derive(Clone, Copy, Default)]
pub struct Type {
    pub size: Option<usize>,
    pub alignment: Option<usize>,
}

#[inline(always)]
pub fn free(address: usize, family: Family, ty: Type) {
    if address == 0 || hooks::watches_heap() && !hooks::tell_of_free(address) {
        return;
    }
    let Some(slot) = space::find(address) else {
        report::bad_free(address, family, FreeError::NotAllocated)
    };
    poison::forget(|| slot.object());
    let history =
        if family == Family::Internal { 0 } else { report::remember_caller(slot.record().history) };
    let mut pool = POOL.lock();
    if let Err(error) = vet(slot, address, family, ty) {
        drop(pool);
        report::bad_free(address, family, error);
    }
    slot.update(|record| record.history = history);
    pool.give_back(slot);
}

/// Always moves the object, so that every stale pointer is caught.
pub fn reallocate(address: usize, size: usize) -> Option<usize> {
    let slot = space::find(address).inspect(|slot| poison::forget(|| slot.object()));
    let vetted = slot.ok_or(FreeError::NotAllocated).and_then(|slot| {
        // Allocating the slot before this one disturbs the redzone between them for a moment.
        let _pool = POOL.lock();
        vet(slot, address, Family::Malloc, Type::default()).map(|()| slot.object())
    });
    let old = vetted.unwrap_or_else(|error| report::bad_free(address, Family::Malloc, error));
    let new = allocate(size, MIN_ALIGNMENT, Family::Malloc)?;
    sys::copy(new, address, old.len().min(size));
    if !uninit::fresh::is_active() {
        fresh::fill_growth(new..new + size, old.len().min(size));
    }
    free(address, Family::Malloc, Type::default());
    Some(new)
}

#[inline(always)]
fn vet(slot: Slot, address: usize, family: Family, ty: Type) -> Result<(), FreeError> {
    let (record, object) = (slot.record(), slot.object());
    if object.start != address || record.state == State::Unused {
        Err(FreeError::NotAllocated)
    } else if record.state != State::Live {
        Err(FreeError::AlreadyFreed)
    } else if record.family != family && is_sanitized() && OPTIONS.alloc_dealloc_mismatch {
        Err(FreeError::WrongFamily(record.family))
    } else if let Some(size) = ty.size
        && size != object.len()
        && is_sanitized()
        && OPTIONS.new_delete_type_mismatch
    {
        Err(FreeError::WrongSize { allocated: object.len(), deallocated: size })
    } else if let Some(alignment) = ty.alignment
        && alignment != record.alignment()
        && record.family == family
        && is_sanitized()
        && OPTIONS.new_delete_type_mismatch
    {
        Err(FreeError::WrongAlignment { allocated: record.alignment(), deallocated: alignment })
    } else if let Some(byte) = metadata::damage_around(&object)
        && is_sanitized()
        && !*suppressions::HAS_EXCUSED_CALL
    {
        Err(FreeError::Damaged(byte))
    } else {
        Ok(())
    }
}

/// The runtime's collections live in the same heap, so a snapshot restores them with the rest.
#[cfg_attr(not(test), global_allocator)]
static INTERNAL: Internal = Internal;

struct Internal;

// SAFETY: `allocate` returns unused memory of the size and alignment asked for.
unsafe impl GlobalAlloc for Internal {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        allocate(layout.size(), layout.align().max(MIN_ALIGNMENT), Family::Internal).unwrap_or(0)
            as *mut u8
    }

    #[inline(never)]
    unsafe fn dealloc(&self, address: *mut u8, _: Layout) {
        if let Some(slot) = space::find(address as usize) {
            POOL.lock().give_back(slot);
        }
    }
}
