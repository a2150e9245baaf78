//! The section `__libfuzzer_extra_counters`, whose bytes a harness counts in as it likes. They are
//! edges to the fuzzer.

use crate::sync::Setting;
use crate::{edge_map, sys};
use core::ops::Range;

static IN_MAP: Setting<Option<usize>> = Setting::new(None);

fn section() -> Range<usize> {
    weak_symbol!("__start___libfuzzer_extra_counters")
        ..weak_symbol!("__stop___libfuzzer_extra_counters")
}

pub fn place() {
    if !section().is_empty() {
        IN_MAP.set(edge_map::reserve(section().len()));
    }
}

#[inline]
pub fn around<R>(test: impl FnOnce() -> R) -> R {
    if !section().is_empty() {
        sys::zero(section());
    }
    let result = test();
    if let Some(place) = *IN_MAP {
        sys::copy(place, section().start, section().len());
    }
    result
}
