//! The functions of `<sanitizer/asan_interface.h>` and its kin that programs call when they see
//! that they are built with a sanitizer.

use crate::frames::fake_stack;
use crate::heap::POOL;
use crate::options::{OPTIONS, Options};
use crate::report::Access;
use crate::sys::{peek, poke};
use crate::{check, leaks, poison, report};
use core::ffi::{c_char, c_int};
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

export! {
    fn __asan_poison_memory_region(address: usize, size: usize) {
        poison::poison(address..address.saturating_add(size), poison::Reason::Manual);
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
        let results = [(start, frame.start), (end, frame.end())];
        results.into_iter().filter(|it| it.0 != 0).for_each(|(place, value)| poke(place, value));
        slot.room()
    }

    fn __asan_load_cxx_array_cookie(cookie: usize) -> usize {
        check::read(c"operator delete[]", cookie, size_of::<usize>());
        peek(cookie)
    }

    fn __sanitizer_print_stack_trace() {
        report::print_stack();
    }

    fn __sanitizer_set_death_callback(callback: Option<extern "C" fn()>) {
        report::DEATH_CALLBACK.set(callback);
    }

    fn __sanitizer_get_allocated_size(address: usize) -> usize {
        heap::object_at(address).map_or(0, |object| object.len())
    }

    fn __sanitizer_get_ownership(address: usize) -> c_int {
        heap::object_at(address).is_some_and(|object| object.start == address).into()
    }

    fn __sanitizer_get_current_allocated_bytes() -> usize {
        POOL.lock().live_bytes()
    }

    fn __lsan_do_leak_check() {
        leaks::check_and_die();
    }

    fn __lsan_do_recoverable_leak_check() -> c_int {
        leaks::check().into()
    }

    fn __lsan_ignore_object(address: usize) {
        leaks::ignore(address);
    }

    fn __lsan_disable() {
        report::depot::pause();
    }

    fn __lsan_enable() {
        report::depot::resume();
    }

    fn __sanitizer_set_report_path(path: *const c_char) {
        if !path.is_null() {
            let log_path = crate::sys::c_string(path).to_string_lossy().into_owned().leak();
            OPTIONS.set(Options { log_path, ..*OPTIONS });
        }
    }
}

/// Abseil and Protocol Buffers make their unaligned accesses through these.
macro_rules! unaligned {
    ($($type:ty: $load:ident, $store:ident;)*) => { export! {$(
        fn $load(address: usize) -> $type {
            check::range(Access { function: None, address, size: size_of::<$type>(), is_store: false });
            peek(address)
        }

        fn $store(address: usize, value: $type) {
            check::range(Access { function: None, address, size: size_of::<$type>(), is_store: true });
            poke(address, value);
        }
    )*} };
}

unaligned! {
    u16: __sanitizer_unaligned_load16, __sanitizer_unaligned_store16;
    u32: __sanitizer_unaligned_load32, __sanitizer_unaligned_store32;
    u64: __sanitizer_unaligned_load64, __sanitizer_unaligned_store64;
}

/// Calls that tell ASan what this runtime finds out for itself, or has no use for.
macro_rules! needless {
    ($($name:ident = $result:literal,)*) => { export! { $(fn $name() -> usize { $result })* } };
}

needless! {
    __asan_handle_no_return = 0,
    __asan_poison_cxx_array_cookie = 0,
    __lsan_register_root_region = 0,
    __lsan_unregister_root_region = 0,
    __sanitizer_copy_contiguous_container_annotations = 0,
    __sanitizer_finish_switch_fiber = 0,
    __sanitizer_purge_allocator = 0,
    __sanitizer_start_switch_fiber = 0,
}
