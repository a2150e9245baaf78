//! Turns the guest's loads and stores into features.

use super::comparisons;
use crate::checks;
use crate::modules::{self, Role};
use crate::qemu::{Cpu, Shape};
use memrezz_abi::sites::MAX_SITES;
use memrezz_rt_core::heap::{self, space};
use memrezz_rt_core::log::{LOGGING, Logger, wanting_access};

/// A binary does not say where its globals begin and end, so their offsets are within this much.
const GLOBAL_WINDOW: usize = 256;

pub extern "C" fn on_access(_: Cpu, shape: Shape, address: usize, pc: usize) {
    #[inline(never)]
    extern "C" fn check_and_log(shape: Shape, address: usize, pc: usize) {
        checks::check(shape, address, pc);
        comparisons::note_access(shape, address);
        log(address, shape.size(), pc, shape.is_store());
    }
    if *LOGGING { check_and_log(shape, address, pc) } else { checks::check(shape, address, pc) }
}

#[inline(always)]
pub fn log(address: usize, size: usize, pc: usize, is_store: bool) {
    if let Some(logger) = wanting_access(address, size, pc as u32, is_store) {
        log_new(logger, address, size, pc, is_store);
    }
}

#[inline(never)]
fn log_new(logger: &Logger, address: usize, size: usize, pc: usize, is_store: bool) {
    let Some(module) = modules::at(pc).filter(|module| module.role == Role::Target) else { return };
    // An instruction that accesses memory has two bytes or more. Neighbours' records share a page.
    let index = (pc.wrapping_sub(module.base) / 2).wrapping_add(module.identity as usize);
    let site = (index % MAX_SITES) as u32;
    if space::contains(address) || logger.logs_addresses {
        logger.log(address, size, site, is_store, || heap::object_at(address));
    } else if module.image.contains(&address) {
        logger.log_offset(address % GLOBAL_WINDOW, site, is_store);
    }
}
