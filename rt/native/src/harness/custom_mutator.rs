//! A harness's own mutators. They are code of the target, so they run there, just before the run.

use crate::program::{cross_over, mutator};
use crate::sync::Setting;
use crate::{edge_map, server};
use memrezz_abi::channel::flags;
use xxhash_rust::xxh3::xxh3_64;

static RANDOM: Setting<u64> = Setting::new(0);

pub fn apply() {
    let Some(runs) = server::runs() else { return };
    let (wanted, Some((slot, bytes))) = (runs.flags(), runs.connection.slot()) else { return };
    if wanted & (flags::MUTATE | flags::CROSS_OVER) == 0 {
        return;
    }
    let capacity = bytes.len().min(slot.capacity as usize);
    let mut length = bytes.len().min(slot.len as usize);
    RANDOM.set(slot.seed.into());
    // libFuzzer passes neither function an empty input, and many rely on that.
    let has_two_parents = (1..length).contains(&(slot.split as usize));
    if let Some(cross_over) =
        cross_over().filter(|_| wanted & flags::CROSS_OVER != 0 && has_two_parents)
    {
        let parents = bytes[..length].to_vec();
        let (first, second) = parents.split_at(length.min(slot.split as usize));
        let to = bytes.as_mut_ptr();
        length = cross_over(
            first.as_ptr(),
            first.len(),
            second.as_ptr(),
            second.len(),
            to,
            capacity,
            slot.seed,
        );
    }
    if let Some(mutate) = mutator().filter(|_| wanted & flags::MUTATE != 0 && capacity > 0) {
        if length == 0 {
            (bytes[0], length) = (b'\n', 1);
        }
        length = mutate(bytes.as_mut_ptr(), length.min(capacity), capacity, slot.seed);
    }
    slot.len = length.min(capacity) as u32;
    // What the mutator executed is no part of the run.
    edge_map::counters().fill(0);
    runs.connection.restart_logging(wanted);
    crate::frames::entered::begin_run();
}

fn random_below(bound: usize) -> usize {
    RANDOM.set(xxh3_64(&RANDOM.to_le_bytes()));
    *RANDOM as usize % bound.max(1)
}

export! {
    /// The byte-level mutation that custom mutators build on.
    fn LLVMFuzzerMutate(data: *mut u8, size: usize, capacity: usize) -> usize {
        if capacity == 0 {
            return 0;
        }
        // SAFETY: the caller's buffer holds `capacity` bytes.
        let bytes = unsafe { core::slice::from_raw_parts_mut(data, capacity) };
        (0..1 << random_below(3)).fold(size.min(capacity), |size, _| {
            let (at, from) = (random_below(size), random_below(size));
            let span = 1 + random_below(size.saturating_sub(at.max(from)).min(16));
            match if size == 0 { 0 } else { random_below(6) } {
                0 if size < capacity => {
                    let at = random_below(size + 1);
                    bytes.copy_within(at..size, at + 1);
                    bytes[at] = random_below(256) as u8;
                    return size + 1;
                }
                1 if size > span => {
                    bytes.copy_within(at + span..size, at);
                    return size - span;
                }
                2 => bytes.copy_within(from..from + span, at),
                3 => bytes[at] ^= 1 << random_below(8),
                4 => bytes[at] = bytes[at].wrapping_add(random_below(33) as u8).wrapping_sub(16),
                _ => bytes[at] = random_below(256) as u8,
            }
            size
        })
    }
}
