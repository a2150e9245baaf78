//! The functions that a program defines, or hands over, for its sanitizer to call.

use crate::sync::Setting;
use crate::sys::c_string;
use core::ffi::{c_char, c_int};

pub type OnAllocation = extern "C" fn(usize, usize);
pub type OnFree = extern "C" fn(usize);

/// As many as ASan takes.
static INSTALLED: [Setting<Option<(OnAllocation, OnFree)>>; 5] = [const { Setting::new(None) }; _];
static WATCHES_HEAP: Setting<bool> = Setting::new(false);

/// A program may refer to a hook without defining it.
macro_rules! defaults {
    ($($name:ident = $result:expr,)*) => { export! { $(fn $name() -> usize { $result })* } };
}

defaults! {
    __asan_default_options = c"".as_ptr() as usize,
    __asan_default_suppressions = c"".as_ptr() as usize,
    __asan_on_error = 0,
    __lsan_default_options = c"".as_ptr() as usize,
    __lsan_default_suppressions = c"".as_ptr() as usize,
    __lsan_is_turned_off = 0,
    __sanitizer_free_hook = 0,
    __sanitizer_ignore_free_hook = 0,
    __sanitizer_malloc_hook = 0,
    __sanitizer_report_error_summary = 0,
}

fn text_from(hook: Option<extern "C" fn() -> *const c_char>) -> &'static [u8] {
    hook.map(|get| get()).filter(|text| !text.is_null()).map_or(b"", |it| c_string(it).to_bytes())
}

/// ASan's and LSan's.
pub fn default_options() -> [&'static [u8]; 2] {
    [
        hook!("__asan_default_options" as fn() -> *const c_char),
        hook!("__lsan_default_options" as fn() -> *const c_char),
    ]
    .map(text_from)
}

pub fn default_suppressions() -> [&'static [u8]; 2] {
    [
        hook!("__asan_default_suppressions" as fn() -> *const c_char),
        hook!("__lsan_default_suppressions" as fn() -> *const c_char),
    ]
    .map(text_from)
}

fn heap_hooks() -> (Option<OnAllocation>, Option<OnFree>, Option<extern "C" fn(usize) -> c_int>) {
    (
        hook!("__sanitizer_malloc_hook" as fn(usize, usize)),
        hook!("__sanitizer_free_hook" as fn(usize)),
        hook!("__sanitizer_ignore_free_hook" as fn(usize) -> c_int),
    )
}

pub fn notice_heap_hooks() {
    WATCHES_HEAP.set(!matches!(heap_hooks(), (None, None, None)));
}

/// Returns how many are installed now, or 0 if there is no room.
pub fn install(on_allocation: OnAllocation, on_free: OnFree) -> usize {
    let Some(index) = INSTALLED.iter().position(|place| place.is_none()) else { return 0 };
    INSTALLED[index].set(Some((on_allocation, on_free)));
    WATCHES_HEAP.set(true);
    index + 1
}

#[inline(always)]
pub fn watches_heap() -> bool {
    *WATCHES_HEAP
}

#[cold]
#[inline(never)]
pub fn tell_of_allocation(object: usize, size: usize) {
    let installed = INSTALLED.iter().filter_map(|hooks| hooks.map(|it| it.0));
    heap_hooks().0.into_iter().chain(installed).for_each(|hook| hook(object, size));
}

/// Returns whether the object is to be freed.
#[cold]
#[inline(never)]
pub fn tell_of_free(object: usize) -> bool {
    let (_, on_free, ignores) = heap_hooks();
    if ignores.is_some_and(|ignores| ignores(object) != 0) {
        return false;
    }
    let installed = INSTALLED.iter().filter_map(|hooks| hooks.map(|it| it.1));
    on_free.into_iter().chain(installed).for_each(|hook| hook(object));
    true
}
