//! The target's end of [`memrezz_abi::evidence`].

use crate::channel::shared_memory;
use crate::sync::Setting;
use crate::sys::{self, call};
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::evidence::{Evidence, finding};

static EVIDENCE: Setting<*mut Evidence> = Setting::new(core::ptr::null_mut());
static IS_JUDGED: Setting<bool> = Setting::new(false);

/// Maps the file at `path`, which leaves no descriptor for the program to close or run out of.
pub fn attach(path: &CStr) {
    let Some(file) = sys::open(path, libc::O_RDWR) else { return };
    // The mapping keeps the lock, which so tells the judge whether any process is left.
    call!(SYS_flock, file, libc::LOCK_SH);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let address = sys::map(size_of::<Evidence>(), access, libc::MAP_SHARED, file);
    sys::close(file);
    EVIDENCE.set(address.unwrap_or(0) as *mut Evidence);
    if let Some(evidence) = get() {
        IS_JUDGED.set(true);
        evidence.process.store(call!(SYS_getpid) as u32, Relaxed);
    }
}

/// For when no judge has offered a file, but the processes of the target need to hear of each other.
pub fn provide() {
    if EVIDENCE.is_null() {
        EVIDENCE.set(shared_memory());
    }
}

#[inline]
pub fn get() -> Option<&'static mut Evidence> {
    // SAFETY: the mapping lasts for ever, and what is not atomic has one writer at a time.
    unsafe { EVIDENCE.as_mut() }
}

/// Whether one of MemRezz's commands reads the evidence, and so needs nothing printed.
pub fn is_judged() -> bool {
    *IS_JUDGED
}

/// The evidence, if this is the run's first [`finding`].
pub fn claim(finding: u32) -> Option<&'static mut Evidence> {
    let evidence = get()?;
    evidence.finding.compare_exchange(finding::NONE, finding, Relaxed, Relaxed).ok()?;
    evidence.report.clear();
    Some(evidence)
}

pub fn has_finding() -> bool {
    get().is_some_and(|evidence| evidence.finding.load(Relaxed) != finding::NONE)
}

/// For a run that has ended.
#[inline]
pub fn shows_failure() -> bool {
    get().is_some_and(|evidence| evidence.shows_failure())
}

/// The end of start-up, from which a run's time-out counts.
pub fn note_ready() {
    if let Some(evidence) = get() {
        evidence.is_ready.store(1, Relaxed);
    }
}
