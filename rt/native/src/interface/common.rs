//! `<sanitizer/common_interface_defs.h>`, but for its symbols and its comparisons.

use super::give;
use crate::options::OPTIONS;
use crate::output::{self, LOG_DESCRIPTOR, Text};
use crate::report::{self, Access, callbacks};
use crate::sync::Setting;
use crate::sys::{c_string, peek, poke};
use crate::{check, threads};
use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

export! {
    fn __sanitizer_print_stack_trace() {
        report::print_stack();
    }

    fn __sanitizer_set_death_callback(callback: Option<extern "C" fn()>) {
        callbacks::ON_DEATH.set(callback);
    }

    fn __sanitizer_acquire_crash_state() -> c_int {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        (!IS_TAKEN.swap(true, Relaxed)).into()
    }

    fn __sanitizer_set_report_path(path: *const c_char) {
        let given = || &*c_string(path).to_string_lossy().into_owned().leak();
        let log_path = if path.is_null() { "stderr" } else { given() };
        OPTIONS.change(|options| options.log_path = log_path);
        LOG_DESCRIPTOR.set(None);
    }

    fn __sanitizer_get_report_path() -> *const u8 {
        static PATH: Setting<Option<Text>> = Setting::new(None);
        PATH.set(output::log_file());
        PATH.as_ref().map_or(core::ptr::null(), |path| path.as_ptr())
    }

    fn __sanitizer_set_report_fd(descriptor: usize) {
        LOG_DESCRIPTOR.set(Some(descriptor as c_int));
    }

    fn __sanitizer_start_switch_fiber(fake_stack: usize, bottom: usize, size: usize) {
        give(fake_stack, 0usize);
        threads::fibers().lock().next = bottom..bottom.saturating_add(size);
    }

    fn __sanitizer_finish_switch_fiber(_fake_stack: usize, old_bottom: usize, old_size: usize) {
        let mut fibers = threads::fibers().lock();
        let next = fibers.next.clone();
        let old = fibers.current.replace(next).unwrap_or_else(threads::own_stack);
        give(old_bottom, old.start);
        give(old_size, old.len());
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
