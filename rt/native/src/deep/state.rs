//! Which deep checks this run makes.

use crate::sync::Setting;
use memrezz_abi::deep::{Check, Checks};

pub static CHECKS: Setting<Checks> = Setting::new(Checks::NONE);

#[inline(always)]
pub fn is_on(check: Check) -> bool {
    CHECKS.contains(check)
}

/// A run that makes any logs nothing.
#[inline(always)]
pub fn is_any_on() -> bool {
    *CHECKS != Checks::NONE
}
