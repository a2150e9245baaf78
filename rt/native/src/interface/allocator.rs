//! `<sanitizer/allocator_interface.h>`

use crate::heap::POOL;
use crate::hooks::{self, OnAllocation, OnFree};
use crate::leaks::{live_slot_at, live_slots};
use crate::output::{Output, say};
use crate::report::{Symbolizer, depot, own_stack};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ffi::c_int;
use memrezz_rt_core::heap::slot::Family;
use memrezz_rt_core::heap::space;

/// With redzones, the quarantine and free slots.
pub fn heap_size() -> usize {
    space::carved(0).len() + space::carved(1).len()
}

/// The places that hold the most memory, until they add up to `percent` of it.
fn print_profile(percent: usize, most_places: usize) {
    let mut places = BTreeMap::<u32, (usize, usize)>::new();
    for record in live_slots().map(|it| it.record()).filter(|it| it.family != Family::Internal) {
        let (bytes, objects) = places.entry(record.history).or_default();
        (*bytes, *objects) = (*bytes + record.size(), *objects + 1);
    }
    let mut places: Vec<_> = places.into_iter().map(|(history, sums)| (sums, history)).collect();
    places.sort_unstable();
    let (all, objects) = places.iter().fold((0, 0), |sum, (it, _)| (sum.0 + it.0, sum.1 + it.1));
    let (mut out, mut symbolizer, mut shown) = (Output::log(), Symbolizer::start(), 0);
    say!(out, "Live Heap Allocations: {all} bytes in {objects} chunks; showing top {percent}%");
    for ((bytes, objects), history) in places.into_iter().rev().take(most_places) {
        say!(out, "{bytes} byte(s) ({}%) in {objects} allocation(s)", 100 * bytes / all.max(1));
        symbolizer.print(&mut out, &depot::entry(history).map(|it| it.trace).unwrap_or_default());
        shown += bytes;
        if 100 * shown / all.max(1) > percent {
            break;
        }
    }
}

export! {
    fn __sanitizer_get_estimated_allocated_size(size: usize) -> usize {
        size
    }

    fn __sanitizer_get_allocated_begin(address: usize) -> usize {
        live_slot_at(address).map_or(0, |slot| slot.object().start)
    }

    fn __sanitizer_get_allocated_size(address: usize) -> usize {
        live_slot_at(address).map_or(0, |slot| slot.object().len())
    }

    fn __sanitizer_get_allocated_size_fast(address: usize) -> usize {
        __sanitizer_get_allocated_size(address)
    }

    fn __sanitizer_get_ownership(address: usize) -> c_int {
        live_slot_at(address).is_some_and(|slot| slot.object().start == address).into()
    }

    fn __sanitizer_get_current_allocated_bytes() -> usize {
        POOL.lock().live_bytes()
    }

    fn __sanitizer_get_heap_size() -> usize {
        heap_size()
    }

    fn __sanitizer_get_free_bytes() -> usize {
        heap_size().saturating_sub(POOL.lock().live_bytes())
    }

    fn __sanitizer_get_unmapped_bytes() -> usize {
        0
    }

    fn __sanitizer_purge_allocator() {
        POOL.lock().shrink_quarantine(0);
    }

    fn __sanitizer_install_malloc_and_free_hooks(on_allocation: Option<OnAllocation>, on_free: Option<OnFree>) -> c_int {
        on_allocation.zip(on_free).map_or(0, |(first, second)| hooks::install(first, second) as c_int)
    }

    fn __sanitizer_print_memory_profile(percent: usize, most_places: usize) {
        own_stack::run(&mut || print_profile(percent, most_places));
    }
}
