//! Finds the object of each logged access.

use super::frames;
use crate::{check, modules, threads};
use core::ops::Range;
use memrezz_abi::symbols::unpack_shape;
use memrezz_rt_core::heap::{self, space};
use memrezz_rt_core::log::{Logger, wanting_access};

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_and_log(address: usize, shape: u32, site: u32) {
    let (size, is_store) = unpack_shape(shape);
    check::entry::check_access(address, shape);
    log(address, size, site, is_store, None);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log(address: usize, size: usize, site: u32, is_store: u32) {
    log(address, size, site, is_store != 0, None);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log_within(
    address: usize,
    size: usize,
    site: u32,
    is_store: u32,
    object: usize,
    object_size: usize,
) {
    log(address, size, site, is_store != 0, Some(object..object + object_size));
}

#[inline(always)]
fn object_at(address: usize) -> Option<Range<usize>> {
    if space::contains(address) {
        heap::object_at(address)
    } else if threads::is_main_stack(address) {
        frames::object_at(address)
    } else {
        modules::indexed_global_at(address)
    }
}

#[inline(always)]
fn log(address: usize, size: usize, site: u32, is_store: bool, object: Option<Range<usize>>) {
    if let Some(logger) = wanting_access(address, size, site, is_store) {
        log_new(logger, address, size, site, is_store, object.unwrap_or(0..0));
    }
}

/// `object` is empty unless the compiler knows it.
#[inline(never)]
fn log_new(
    logger: &Logger,
    address: usize,
    size: usize,
    site: u32,
    is_store: bool,
    object: Range<usize>,
) {
    let object = || if object.is_empty() { object_at(address) } else { Some(object) };
    logger.log(address, size, site, is_store, object);
}
