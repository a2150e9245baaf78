//! Calls that are sites. The caller knows which site a call is, and its wrapper what it writes.

use super::distances;
use crate::objects;
use crate::sync::Setting;
use memrezz_abi::channel::flags::{LOG_DISTANCES, LOG_STORES};
use memrezz_abi::distance::{Distances, FAR, Place, kind};
use memrezz_abi::symbols::unpack_sited;
use memrezz_rt_core::log::wanting;

/// The site of the call that is under way, until it has filled its buffer.
static FILLING: Setting<Option<u32>> = Setting::new(None);

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log_fill(_: usize, sited: u64) {
    if wanting(LOG_STORES | LOG_DISTANCES).is_some() {
        FILLING.set(Some(unpack_sited(sited).1));
    }
}

/// A library function writes `size()` bytes.
#[inline(always)]
pub fn fill(address: usize, size: impl FnOnce() -> usize) {
    if let Some(site) = *FILLING {
        log_fill(site, address, size());
    }
}

#[cold]
fn log_fill(site: u32, address: usize, size: usize) {
    FILLING.set(None);
    if let Some(logger) = wanting(LOG_DISTANCES) {
        distances::of_access(logger, site, kind::FILL, address..address.wrapping_add(size), 0..0);
    } else if let Some(logger) = wanting(LOG_STORES) {
        logger.log(address, size, site, true, || objects::at(address));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log_allocation(size: u64, sited: u64) {
    if let Some(logger) = wanting(LOG_DISTANCES) {
        let (site, context) = (unpack_sited(sited).1, distances::to_stack_limit() as u32);
        let place = Place { site, context, kind: kind::ALLOCATION };
        logger.list_distances(Distances { place, size, to_end: FAR, to_start: FAR });
    }
}
