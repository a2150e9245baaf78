//! Fills each object as its life begins. Objects are numbered in that order, and only the first so
//! many get the second filling. A search for the least such count then finds a value's origin.

use crate::report::Origin;
use crate::sync::Setting;
use crate::sys::{self, c_string};
use crate::unwind;
use core::ffi::c_char;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Pages beyond this would cost a fault each, and are seldom read.
const LONGEST_FILLED: usize = 4 << 20;
/// What a variable in a register holds in other runs, as fresh heap memory does.
const USUAL_WORD: u64 = u64::from_ne_bytes([memrezz_rt_core::heap::fresh::PATTERN; 8]);

static IS_ACTIVE: Setting<bool> = Setting::new(false);
static CHANGED: Setting<usize> = Setting::new(0);
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// Is told of the last object that gets the second filling.
pub static ON_LAST_CHANGED: Setting<Option<fn(Origin)>> = Setting::new(None);

pub fn begin(changed_objects: usize) {
    IS_ACTIVE.set(true);
    CHANGED.set(changed_objects);
    COUNT.store(0, Relaxed);
}

#[inline(always)]
pub fn is_active() -> bool {
    *IS_ACTIVE
}

pub fn count() -> usize {
    COUNT.load(Relaxed)
}

/// `variable` is null for an object on the heap.
fn next_filling(size: usize, variable: *const c_char) -> u8 {
    // Threads that race here differ from themselves anyway.
    let count = count() + 1;
    COUNT.store(count, Relaxed);
    if let Some(tell) = ON_LAST_CHANGED.filter(|_| count == *CHANGED) {
        let variable = (!variable.is_null()).then(|| c_string(variable));
        tell(Origin { variable, size, trace: unwind::here() });
    }
    if count <= *CHANGED { u8::MAX } else { 0 }
}

#[inline(never)]
pub fn fill(object: Range<usize>, variable: *const c_char) {
    let filling = next_filling(object.len(), variable);
    sys::fill(object.start..object.end.min(object.start + LONGEST_FILLED), filling);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_fresh(variable: usize, size: usize, name: *const c_char) {
    if is_active() {
        fill(variable..variable.saturating_add(size), name);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_fresh_word(name: *const c_char) -> u64 {
    if is_active() { u64::from_ne_bytes([next_filling(0, name); 8]) } else { USUAL_WORD }
}
