//! The target's end of [`memrezz_abi::evidence`].

use crate::environment::path_in;
use crate::sync::Setting;
use crate::sys::{self, call};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::evidence::{EVIDENCE_VARIABLE, Evidence, finding};

pub(crate) static EVIDENCE: Setting<*mut Evidence> = Setting::new(core::ptr::null_mut());
static IS_JUDGED: Setting<bool> = Setting::new(false);

/// Maps the file, which leaves no descriptor for the program to close or run out of.
pub(crate) fn attach() {
    let file = path_in(EVIDENCE_VARIABLE).and_then(|path| sys::open(path, libc::O_RDWR));
    let Some(file) = file else { return };
    // The mapping keeps the lock, which tells the judging command whether any process is left.
    call!(SYS_flock, file, libc::LOCK_SH);
    EVIDENCE.set(sys::map_shared(size_of::<Evidence>(), file).unwrap_or(0) as *mut Evidence);
    sys::close(file);
    if let Some(evidence) = get() {
        IS_JUDGED.set(true);
        evidence.process.store(call!(SYS_getpid) as u32, Relaxed);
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
    get().inspect(|evidence| evidence.is_ready.store(1, Relaxed));
}

pub fn note_checks() {
    get().inspect(|evidence| evidence.has_checks.store(1, Relaxed));
}
