//! `detect_invalid_pointer_pairs`: pointers that are ordered or subtracted belong to one object.

use crate::fault::Place;
use crate::options::OPTIONS;
use crate::report;
use memrezz_rt_core::heap::space;

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_pointer_pair(left: usize, right: usize) {
    let (low, high) = (left.min(right), left.max(right));
    let least_level = if low == 0 { 2 } else { 1 };
    if OPTIONS.detect_invalid_pointer_pairs >= least_level && low != high && are_apart(low, high) {
        report::invalid_pointer_pair([left, right]);
    }
}

/// `high` may point just past its object.
fn are_apart(low: usize, high: usize) -> bool {
    match Place::of_live_object(low) {
        Some((object, _)) => high > object.end,
        None => space::contains(low) || Place::of_live_object(high - 1).is_some(),
    }
}
