//! What a program gets to know of its own report.

use crate::output::{Transcript, text};
use crate::sync::Setting;
use crate::sys;
use arrayvec::ArrayString;
use core::ffi::c_char;
use memrezz_rt_core::report::Details;

pub static ON_DEATH: Setting<Option<extern "C" fn()>> = Setting::new(None);
/// The error's kind, with a zero after it.
pub static LAST_ERROR: Setting<Option<(ArrayString<64>, Details)>> = Setting::new(None);
static ON_REPORT: Setting<Option<(extern "C" fn(*const u8), *mut Transcript)>> = Setting::new(None);

pub fn set_on_report(callback: Option<extern "C" fn(*const u8)>) {
    // One more byte ends a full one.
    let room = || Some(sys::reserve(size_of::<Transcript>() + 1)? as *mut Transcript);
    ON_REPORT.set(callback.and_then(|callback| Some((callback, room()?))));
}

pub(super) fn transcript() -> Option<&'static mut Transcript> {
    // SAFETY: the memory is zeroed and stays mapped, and one report is written at a time.
    ON_REPORT.map(|(_, transcript)| unsafe { &mut *transcript })
}

pub(super) fn announce(kind: &str, details: Details) {
    let kind = ArrayString::from(&text(format_args!("{kind:.63}\0"))).unwrap_or_default();
    LAST_ERROR.set(Some((kind, details)));
    hook!("__asan_on_error" as fn()).inspect(|hook| hook());
}

pub(super) fn conclude(summary: &str) {
    // UBSan's runtime has one that would print the line again.
    if weak_symbol!("__ubsan_handle_add_overflow") == 0
        && let Some(hook) = hook!("__sanitizer_report_error_summary" as fn(*const c_char))
    {
        hook(text(format_args!("{summary:.1000}\0")).as_ptr().cast());
    }
    if let Some(((callback, _), transcript)) = ON_REPORT.zip(transcript()) {
        transcript.push(0);
        callback(transcript.as_slice().as_ptr());
    }
}

pub(super) fn before_death() {
    if let Some(callback) = *ON_DEATH {
        ON_DEATH.set(None);
        callback();
    }
}
