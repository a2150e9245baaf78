//! The main thread's guarded frames in a run that uses the copies, so that a pointer into one can be traced
//! to its object. A frame is not removed on return: the next one at its depth displaces it.

use crate::metadata::Frame;
use crate::sync::Setting;
use crate::threads;
use core::ops::Range;
use memrezz_rt_core::log::LOGGING;

const DEPTH: usize = 256;

/// Outermost first, so addresses fall.
static FRAMES: [Setting<Option<Frame>>; DEPTH] = [const { Setting::new(None) }; DEPTH];
static COUNT: Setting<usize> = Setting::new(0);

/// After a late start, the frames that are under way are the run's own.
#[inline]
pub fn begin_run() {
    if *LOGGING && !crate::fuzzer::starts_late() {
        COUNT.set(0);
    }
}

fn known() -> impl DoubleEndedIterator<Item = Frame> {
    FRAMES[..(*COUNT).min(DEPTH)].iter().filter_map(|frame| **frame)
}

#[unsafe(export_name = "__memrezz_enter_frame")]
pub extern "C" fn enter(header: usize) {
    if !*LOGGING || !threads::is_main_stack(header) {
        return;
    }
    let frame = Frame::new(header);
    let end = frame.end();
    let count = (*COUNT)
        .saturating_sub(known().rev().take_while(|outer| outer.start < end).count())
        .min(DEPTH - 1);
    FRAMES[count].set(Some(frame));
    COUNT.set(count + 1);
}

#[inline]
pub fn object_at(address: usize) -> Option<Range<usize>> {
    known().rev().take_while(|frame| frame.start <= address).last()?.object_at(address)
}
