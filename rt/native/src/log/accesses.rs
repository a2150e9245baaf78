//! The calls that stand before the accesses of a function's copy.

use super::{distances, strings};
use crate::deep::{self, bounds, uninit::trace};
use crate::report::Access;
use crate::{check, objects};
use core::ops::Range;
use memrezz_abi::channel::flags;
use memrezz_abi::deep::Decision;
use memrezz_abi::distance::kind;
use memrezz_abi::symbols::{unpack_shape, unpack_sited};
use memrezz_rt_core::log::{Logger, count_step, wanting, wanting_access};

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check(address: usize, shape: u32, base: usize) {
    let (size, is_store) = unpack_shape(shape);
    __memrezz_check_deeply(address, size, is_store.into(), base);
    check::entry::check_access(address, shape);
    distances::of_stack();
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_and_log(address: usize, sited: u64, base: usize) {
    let (shape, site) = unpack_sited(sited);
    if deep::is_any_on() {
        __memrezz_check(address, shape, base)
    } else if wanting(flags::LOGS & !flags::LOG_COMPARISONS).is_none() {
        check::entry::check_access(address, shape)
    } else {
        check_and_log(address, shape, site)
    }
}

/// Apart, so that a run which wants no accesses does not save the registers that this needs.
#[inline(never)]
fn check_and_log(address: usize, shape: u32, site: u32) {
    let (size, is_store) = unpack_shape(shape);
    count_step();
    check::entry::check_access(address, shape);
    log(address, size, site, is_store, None);
}

/// It comes before the other checks, so that an unset pointer is named as one.
#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_deeply(address: usize, size: usize, is_store: u32, base: usize) {
    count_step();
    trace::decide(
        Decision::Address,
        if size == 0 { 0 } else { address ^ size.rotate_right(20) } as u64,
    );
    bounds::check(Access { function: None, address, size, is_store: is_store != 0 }, base);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log(address: usize, sited: u64, size: usize) {
    let (shape, site) = unpack_sited(sited);
    log(address, size, site, unpack_shape(shape).1, None);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log_within(
    address: usize,
    sited: u64,
    size: usize,
    object: usize,
    room: usize,
) {
    let (shape, site) = unpack_sited(sited);
    log(address, size, site, unpack_shape(shape).1, Some(object..object + room));
}

#[inline(always)]
fn log(address: usize, size: usize, site: u32, is_store: bool, object: Option<Range<usize>>) {
    distances::of_stack();
    strings::of_access(address, size, is_store);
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
    if logger.flags & flags::LOG_DISTANCES != 0 {
        let kind = if is_store { kind::STORE } else { kind::LOAD };
        return distances::of_access(
            logger,
            site,
            kind,
            address..address.wrapping_add(size),
            object,
        );
    }
    let object = || if object.is_empty() { objects::at(address) } else { Some(object) };
    logger.log(address, size, site, is_store, object);
}
