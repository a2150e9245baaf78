//! A harness's own mutators. They are code of the target, so they run there, just before the run.

use super::mutations;
use crate::program::{cross_over, mutator};
use crate::{edge_map, server};
use memrezz_abi::channel::{Slot, flags};
use memrezz_abi::libfuzzer::make_ascii;

/// Makes the current run's input what the request asks for, in place.
#[inline]
pub fn apply() {
    let Some(runs) = server::runs() else { return };
    let (wanted, Some((slot, bytes))) = (runs.flags(), runs.connection.slot()) else { return };
    if wanted & (flags::MUTATE | flags::CROSS_OVER) != 0 {
        mutate(wanted, slot, bytes);
        // What the mutator executed is no part of the run.
        edge_map::counters().fill(0);
        runs.connection.restart_logging(wanted);
        crate::frames::entered::begin_run();
    }
    if wanted & flags::ASCII != 0 {
        let length = bytes.len().min(slot.len as usize);
        make_ascii(&mut bytes[..length]);
    }
}

fn mutate(wanted: u32, slot: &mut Slot, bytes: &mut [u8]) {
    let capacity = bytes.len().min(slot.capacity as usize);
    let mut length = bytes.len().min(slot.len as usize);
    mutations::seed(slot.seed);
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
}
