//! Lets a run past the checksums that the fuzzer has recognised.

use super::logger::Logger;
use crate::sync::Setting;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memrezz_abi::channel::flags;
use memrezz_abi::comparison::{BYPASS_SLOTS, bypass_slot};

#[unsafe(export_name = "__memrezz_bypassed")]
static BYPASSED: [AtomicU32; BYPASS_SLOTS] = [const { AtomicU32::new(0) }; _];
static IS_BYPASSING: Setting<bool> = Setting::new(false);

impl Logger {
    pub(super) fn prepare_bypass(&self) {
        let is_wanted = self.flags & flags::BYPASS != 0;
        if *IS_BYPASSING {
            // SAFETY: the slots are atomics, and no run is under way.
            unsafe { BYPASSED.as_ptr().cast_mut().write_bytes(0, BYPASSED.len()) };
        } else if !is_wanted {
            return;
        }
        IS_BYPASSING.set(is_wanted);
        for &site in self.channel().bypassed.as_slice().iter().filter(|_| is_wanted) {
            BYPASSED[bypass_slot(site)].store(site, Relaxed);
        }
    }
}
