//! Counts edges, as pairs of blocks.

use super::comparisons;
use crate::modules::{self, Module, Role};
use crate::qemu::Cpu;
use memrezz_abi::channel::flags::LOG_COMPARISONS;
use memrezz_rt_core::log::wanting;
use memrezz_rt_core::sync::Setting;
use memrezz_rt_core::sys::{peek, poke};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Code has an edge for about every 20 bytes, and a campaign reaches a part of them.
const CODE_BYTES_PER_COUNTER: usize = 16;
const FEWEST_COUNTERS: usize = 1 << 16;
const MOST_COUNTERS: usize = 1 << 20;

/// The counters' address, and their number less one.
static MAP: Setting<(usize, u32)> = Setting::new((0, 0));
static LAST_BLOCK: AtomicU32 = AtomicU32::new(0);

/// Returns how many of `counters` suit the modules that have been loaded so far.
pub fn count_into(counters: &mut [u8]) -> usize {
    let targets = modules::all().filter(|module| module.role == Role::Target);
    let wanted = targets.map(|module| module.code_bytes).sum::<usize>() / CODE_BYTES_PER_COUNTER;
    let count = wanted.next_power_of_two().clamp(FEWEST_COUNTERS, MOST_COUNTERS);
    MAP.set((counters[..count].as_mut_ptr() as usize, count as u32 - 1));
    count
}

pub fn block_id(module: &Module, address: usize) -> u32 {
    xxh3_64_with_seed(&address.wrapping_sub(module.base).to_le_bytes(), module.identity) as u32
}

pub fn last_block() -> u32 {
    LAST_BLOCK.load(Relaxed)
}

pub fn begin_run() {
    LAST_BLOCK.store(0, Relaxed);
}

pub extern "C" fn on_block(_: Cpu, id: usize) {
    let ((counters, mask), last) = (*MAP, last_block());
    LAST_BLOCK.store(id as u32, Relaxed);
    let counter = counters + ((id as u32 ^ last >> 1) & mask) as usize;
    poke(counter, peek::<u8>(counter).saturating_add(1));
    if wanting(LOG_COMPARISONS).is_some() {
        comparisons::after_block(last);
    }
}
