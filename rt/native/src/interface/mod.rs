//! The functions of the headers in `<sanitizer/>`, which programs call when they see that they are
//! built with a sanitizer. Those for containers are in `deep`, and those that a program may define
//! are in `hooks`.

mod allocator;
mod asan;
mod common;
mod comparisons;
mod lsan;
mod symbols;

use crate::sys::{self, poke};

/// Calls that tell ASan what this runtime finds out for itself, or has no use for.
macro_rules! needless {
    ($($name:ident,)*) => { export! { $(fn $name() {})* } };
}

needless! {
    __asan_handle_no_return,
    __asan_poison_cxx_array_cookie,
    __lsan_register_root_region,
    __lsan_unregister_root_region,
    __sanitizer_copy_contiguous_container_annotations,
    __sanitizer_cov_trace_pc_indir,
    __sanitizer_sandbox_on_notify,
}

/// For a result that the caller may decline with a null pointer.
fn give<T>(place: usize, value: T) {
    if place != 0 {
        poke(place, value);
    }
}

/// Fills a caller's buffer with a C string, which is cut to fit.
fn give_text(buffer: usize, size: usize, text: &[u8]) {
    if buffer != 0 && size > 0 {
        let length = text.len().min(size - 1);
        sys::copy(buffer, text.as_ptr() as usize, length);
        poke(buffer + length, 0u8);
    }
}
