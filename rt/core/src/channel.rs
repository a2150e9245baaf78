//! The target's end of [`memrezz_abi::channel`].

use crate::log::Logger;
use crate::report::fatal;
use crate::sys::{self, call, view};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::*;
use memrezz_abi::edges::Scanner;
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;

/// Zeroed memory that stays shared across `fork`.
pub fn shared_memory<T>() -> *mut T {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    let address = sys::map(size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE, flags, -1);
    address.unwrap_or_else(|| fatal(format_args!("the fork server is out of memory"))) as *mut T
}

/// For a process that has [`CHANNEL_VARIABLE`]. A program that the target starts inherits the
/// variable but not the descriptors, and gets null.
pub fn map() -> *mut Channel {
    if call!(SYS_fcntl, STATUS_FD, libc::F_GETFD) < 0 {
        return core::ptr::null_mut();
    }
    let access = libc::PROT_READ | libc::PROT_WRITE;
    sys::map(size_of::<Channel>(), access, libc::MAP_SHARED, CHANNEL_FD).unwrap_or(0) as *mut _
}

/// Checks that the fuzzer speaks this version, and returns what its campaign has seen.
pub fn accept(channel: &mut Channel) -> &'static SeenFeatures {
    channel.hello.version = memrezz_abi::VERSION;
    if channel.setup.version != memrezz_abi::VERSION {
        fatal(format_args!("another version of MemRezz built this program; rebuild it"));
    }
    let Some(seen) =
        sys::map(size_of::<SeenFeatures>(), libc::PROT_READ, libc::MAP_SHARED, SEEN_FD)
    else {
        fatal(format_args!("cannot map the campaign's filters"));
    };
    [CHANNEL_FD, SEEN_FD].into_iter().for_each(sys::close);
    &view(seen, 1)[0]
}

/// Sends stdout and stderr nowhere.
pub fn silence_program() {
    if let Some(nowhere) = sys::open(c"/dev/null", libc::O_WRONLY) {
        call!(SYS_dup2, nowhere, libc::STDOUT_FILENO);
        call!(SYS_dup2, nowhere, libc::STDERR_FILENO);
        sys::close(nowhere);
    }
}

pub fn send(word: u32) -> bool {
    sys::write_all(STATUS_FD, &word.to_ne_bytes())
}

/// A slot of the batch, and all the bytes from its input's start on.
#[inline]
pub fn slot(channel: &mut Channel, index: u32) -> (&mut Slot, &mut [u8]) {
    let slot = &mut channel.slots[index as usize % MAX_BATCH];
    let bytes = &mut channel.inputs[(slot.offset as usize).min(MAX_INPUT_BYTES)..];
    (slot, bytes)
}

/// `now` spares reading the clock, which takes a twentieth of a short run.
#[inline]
pub fn begin_run(channel: &mut Channel, index: u32, now: Option<u64>) {
    let progress = &channel.progress;
    progress.started.store(now.unwrap_or_else(sys::monotonic_nanoseconds), Relaxed);
    progress.current.store(index, Relaxed);
    slot(channel, index).0.rejected = 0;
}

/// Fills in the run's slot, and returns the time.
#[inline]
pub fn finish_run(logger: &Logger, scanner: Scanner, index: u32, exit_code: u8) -> u64 {
    let (channel, mut novelty) = (logger.channel(), logger.novelty());
    let counters = &mut channel.counters[..MAX_EDGES.min(channel.hello.edges as usize)];
    let slot = &mut channel.slots[index as usize % MAX_BATCH];
    if scanner.screen(channel.request.flags, counters, &logger.seen.edges, slot) {
        novelty |= Signals::EDGE;
    }
    let started = channel.progress.started.load(Relaxed);
    (slot.novelty, slot.exit_code) = (novelty.bits(), exit_code);
    let now = sys::monotonic_nanoseconds();
    slot.nanoseconds = now.saturating_sub(started);
    now
}
