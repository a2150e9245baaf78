//! Whether a run logs, and where to.

use super::recursions::Recursions;
use super::strings::Pairing;
use crate::sync::Setting;
use crate::sys;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memrezz_abi::channel::{Channel, flags};
use memrezz_abi::comparison::Comparison;
use memrezz_abi::distance::MAX_DISTANCES;
use memrezz_abi::edges::Scanner;
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;

/// Sends each instrumented function to its logging copy.
#[unsafe(export_name = "__memrezz_logging")]
pub static LOGGING: Setting<bool> = Setting::new(false);

/// The `LOG_` flags that still matter in this run.
pub(super) static WANTED: AtomicU8 = AtomicU8::new(0);
static LOGGER: Setting<Option<Logger>> = Setting::new(None);

#[derive(Clone, Copy)]
pub struct Logger {
    pub channel: *mut Channel,
    pub seen: &'static SeenFeatures,
    pub scratch: *mut Scratch,
    pub logs_addresses: bool,
    pub flags: u32,
}

/// Lies in memory that a worker shares with the fork server, and that no snapshot restores.
#[repr(C)]
pub struct Scratch {
    pub(super) novelty: AtomicU8,
    /// Of the current run.
    flags: u32,
    pub(crate) has_marks: bool,
    /// For each of the listed distances, its index in `listed`.
    pub(super) listed_at: [u16; MAX_DISTANCES],
    /// For a feature's key, where the list may already hold it. Entries are verified against the
    /// list, so they are never cleared.
    pub(super) listed: [u16; 1 << 16],
    pub(super) comparisons_by_site: [u8; 1 << 14],
    /// Of the C library, while sites are watched.
    pub(super) last_bytes: Comparison,
    /// Changes with each logging run, which outdates `last_accesses` without clearing it.
    pub(super) epoch: u64,
    /// A digest of each site's last access.
    pub(super) last_accesses: [u64; 1 << 11],
    pub(super) recursions: Recursions,
    pub(super) pairing: Pairing,
}

impl Logger {
    pub fn channel(&self) -> &'static mut Channel {
        // SAFETY: the mapping lasts for ever, and the fuzzer leaves it alone during a run.
        unsafe { &mut *self.channel }
    }

    pub(super) fn scratch(&self) -> &'static mut Scratch {
        // SAFETY: as for the channel.
        unsafe { &mut *self.scratch }
    }

    pub fn begin_run(self) {
        let wanted = self.flags & flags::LOGS;
        self.scratch().novelty.store(0, Relaxed);
        self.scratch().flags = self.flags;
        self.prepare_marks();
        self.prepare_bypass();
        if self.flags & flags::INSPECT != 0 {
            self.channel().features.clear();
            self.channel().distances.clear();
            self.channel().comparisons.clear();
        }
        if wanted & (flags::LOG_COMPARISONS | flags::LOG_STRINGS) != 0 {
            self.channel().comparisons.clear();
            self.scratch().comparisons_by_site.fill(0);
            self.scratch().last_bytes = Comparison::new(0, 0, [&[], &[]]);
            self.scratch().pairing = Pairing::default();
        }
        // Most runs log nothing, and then write no page of the program's data.
        if wanted != 0 || *LOGGING {
            self.scratch().epoch = self.scratch().epoch.wrapping_add(0x9E37_79B9_7F4A_7C15);
            LOGGER.set(Some(self));
            LOGGING.set(wanted != 0);
            WANTED.store(wanted as u8, Relaxed);
        }
    }

    /// Returns which kinds of access were new in the run.
    #[inline]
    pub fn finish_run(&self, scanner: Scanner) -> Signals {
        let Scratch { novelty, flags, .. } = self.scratch();
        let has_element = *flags & flags::ELEMENTS != 0 && self.take_marks(*flags, scanner);
        Signals::from_bits(novelty.load(Relaxed))
            | if has_element { Signals::LOAD } else { Signals::NONE }
    }
}

/// The logger, if this run wants what `flag` stands for.
#[inline(always)]
pub fn wanting(flag: u32) -> Option<&'static Logger> {
    if u32::from(WANTED.load(Relaxed)) & flag == 0 { None } else { LOGGER.as_ref() }
}

/// For [`Channel::steps_left`].
#[inline(always)]
pub fn count_step() {
    if let Some(logger) = wanting(flags::COUNT_STEPS) {
        let steps = &logger.channel().steps_left;
        let Some(left) = steps.load(Relaxed).checked_sub(1) else { sys::exit(0) };
        steps.store(left, Relaxed);
    }
}

/// Logs nothing more in this run, and returns what [`resume`] needs to undo that.
pub fn pause() -> u8 {
    WANTED.swap(0, Relaxed)
}

pub fn resume(wanted: u8) {
    WANTED.store(wanted, Relaxed);
}
