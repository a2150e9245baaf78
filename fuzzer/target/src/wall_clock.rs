//! The clock that targets read, and that stored times go by.

use std::time::SystemTime;

/// In seconds since 1970.
pub fn time_of_day() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
