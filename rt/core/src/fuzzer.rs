//! The fuzzer that started this process, if any, and the memory that is shared with it.

use crate::environment::variable;
use crate::evidence;
use crate::output::fatal;
use crate::sync::Setting;
use crate::sys::{self, call};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::{CHANNEL_FD, CHANNEL_VARIABLE, Channel, STATUS_FD, start};

/// For work that is not the input's: a search for leaks, or a looping worker's constructors.
pub const EXCUSED_NANOSECONDS: u64 = 1_000_000_000;

static CHANNEL: Setting<*mut Channel> = Setting::new(core::ptr::null_mut());
static IS_PRESENT: Setting<bool> = Setting::new(false);
static START: Setting<u32> = Setting::new(start::USUAL);
static KEEPS_OUTPUT: Setting<bool> = Setting::new(false);
pub(crate) static IS_SERVED: Setting<bool> = Setting::new(false);

/// Looks for `memrezz-fuzz`, and for AFL++ too if this process can serve it.
pub(crate) fn find(serves_afl: bool) {
    if variable(CHANNEL_VARIABLE).is_some() && has_pipes() {
        CHANNEL.set(sys::map_shared(size_of::<Channel>(), CHANNEL_FD).unwrap_or(0) as *mut _);
    }
    START.set(channel().map_or(start::USUAL, |channel| channel.setup.start));
    KEEPS_OUTPUT.set(variable(memrezz_abi::libfuzzer::OUTPUT_VARIABLE).is_some());
    let has_afl = serves_afl && variable(memrezz_abi::afl::MAP_VARIABLE).is_some();
    IS_PRESENT.set(!CHANNEL.is_null() || has_afl);
}

/// A program that the target starts inherits the fuzzer's variables, but not its descriptors.
pub fn has_pipes() -> bool {
    call!(SYS_fcntl, STATUS_FD, libc::F_GETFD) >= 0
}

#[inline]
pub fn is_present() -> bool {
    *IS_PRESENT
}

pub fn is_afl() -> bool {
    is_present() && CHANNEL.is_null()
}

/// Whether the fork server has started, so that the fuzzer hands this process its inputs.
#[inline]
pub fn is_served() -> bool {
    *IS_SERVED
}

/// This server's [`start`].
#[inline]
pub fn start() -> u32 {
    *START
}

#[inline]
pub fn starts_late() -> bool {
    start() != start::USUAL
}

/// Whether the user has asked to see what runs print.
pub fn shows_output() -> bool {
    variable(c"MEMREZZ_DEBUG").is_some()
}

/// The same, but reports stay the fuzzer's to print.
#[inline]
pub fn keeps_output() -> bool {
    *KEEPS_OUTPUT
}

/// `None` unless the fuzzer is `memrezz-fuzz`.
#[inline]
pub fn channel() -> Option<&'static mut Channel> {
    // SAFETY: the mapping lasts for ever, and the fuzzer writes it only between requests.
    unsafe { CHANNEL.as_mut() }
}

pub fn send(word: u32) -> bool {
    sys::write_all(STATUS_FD, &word.to_ne_bytes())
}

/// Has the current run's time count from so long after now.
pub fn restart_clock(nanoseconds: u64) {
    if let Some(channel) = channel() {
        channel.progress.started.store(sys::monotonic_nanoseconds() + nanoseconds, Relaxed);
    }
}

/// For a run that has a process to itself, though snapshots were asked for.
pub fn count_escape(reason: Option<u32>) {
    if let Some(channel) = channel() {
        channel.progress.escapes.fetch_add(1, Relaxed);
        reason.inspect(|&reason| channel.progress.escape_reason.store(reason, Relaxed));
    }
}

/// Zeroed memory that stays shared across `fork`.
pub fn shared_memory<T>() -> *mut T {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    let address = sys::map(size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE, flags, -1);
    address.unwrap_or_else(|| fatal(format_args!("the fork server is out of memory"))) as *mut T
}

/// The target's processes tell each other of errors and files through the evidence, so they need
/// one even where no command has offered a file.
pub fn provide_evidence() {
    if evidence::get().is_none() {
        evidence::EVIDENCE.set(shared_memory());
    }
}
