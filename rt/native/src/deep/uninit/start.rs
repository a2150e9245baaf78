//! Gives a run its role.

use super::{fresh, trace};
use crate::poison;
use memrezz_abi::deep::Role;
use memrezz_rt_core::log::LOGGING;

/// `nth` counts the runs of a batch. Under [`Role::Compare`], so many objects get the second filling.
pub fn begin(role: Role, nth: usize, changed_objects: usize) {
    LOGGING.set(true);
    poison::SAVES_ZEROES.set(true);
    fresh::begin(if role == Role::Compare { changed_objects } else { 0 });
    trace::begin(role, nth);
}
