//! Tells the program's constants from its data, for a run that lists strings.

use crate::sync::Setting;
use crate::{loader, metadata};
use alloc::vec::Vec;
use core::ops::Range;
use memrezz_abi::channel::flags::LOG_STRINGS;
use memrezz_rt_core::log::{Logger, prefix_length, wanting};

/// The read-only memory of the files that were there when the fork server started, in address order.
static CONSTANTS: Setting<Vec<Range<usize>>> = Setting::new(Vec::new());

pub fn index_constants() {
    let mut constants = Vec::new();
    loader::for_each(|file| constants.extend(file.read_only_parts()));
    constants.sort_unstable_by_key(|part| part.start);
    CONSTANTS.set(constants);
}

#[inline(always)]
pub fn of_access(address: usize, size: usize, is_store: bool) {
    if let Some(logger) = wanting(LOG_STRINGS).filter(|_| size == 1 && !is_store) {
        see_byte(logger, address);
    }
}

#[inline(never)]
fn see_byte(logger: &Logger, address: usize) {
    let data_len = |data| prefix_length(data, usize::MAX, metadata::is_suspect);
    let next = CONSTANTS.partition_point(|part| part.end <= address);
    match CONSTANTS.get(next).filter(|part| part.contains(&address)) {
        Some(part) => logger.see_constant(address, part.clone(), data_len),
        None => logger.see_data(address, data_len),
    }
}
