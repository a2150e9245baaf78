//! The memory between the plugin, which runs inside `afl-fuzz`, and the target. LibAFL's observer
//! takes the plugin's end too, and orders no marks.
//!
//! AFL++ keeps an input only for something new in its map, and 4.04c lets no plugin act between a run and
//! that verdict. So before each run the plugin leaves an [`Order`], which says when the target is
//! to set a [`Mark`] in the part of the map that follows the edges.

use crate::channel::{Channel, List};
use crate::feature::Feature;
use crate::seen::SeenFeatures;
use crate::signal::Signals;

/// Holds the number of an inherited descriptor, whose file is a [`Shared`].
pub const SHARED_VARIABLE: &core::ffi::CStr = c"__MEMREZZ_AFL_PLUGIN";

pub const MAX_REQUIRED: usize = 64;

/// Valid when zeroed, and with any bits.
#[repr(C)]
pub struct Shared {
    /// These two come first in every version. The runtime sets its own even if they differ.
    pub plugin_version: u32,
    pub runtime_version: u32,
    /// Set by the plugin: how many bytes to add to the map.
    pub slots: u32,
    /// Set by the runtime: changes when the target's edges or sites do.
    pub target_identity: u64,
    pub report: Report,
    pub order: Order,
    /// Only its hello, its features and its counters are used.
    pub channel: Channel,
    /// The target maps it read-only.
    pub seen: SeenFeatures,
}

/// A slot of the map, and the hit count to give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Mark {
    pub slot: u32,
    pub count: u8,
}

/// A set of combinations of [`Signals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Condition(u8);

impl Condition {
    pub const NEVER: Self = Self(0);
    pub const ALWAYS: Self = Self(u8::MAX);

    pub fn from_fn(holds: impl Fn(Signals) -> bool) -> Self {
        Self(Signals::every().map(|novelty| u8::from(holds(novelty)) << novelty.bits()).sum())
    }

    pub fn holds(self, novelty: Signals) -> bool {
        self.0 >> novelty.bits() & 1 != 0
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RequiredEdge {
    pub edge: u32,
    pub bucket: u8,
}

#[repr(C)]
pub struct Order {
    /// As in [`crate::channel::Request`].
    pub flags: u32,
    /// Non-zero to take the edges out of the map, for a strategy that they alone do not satisfy.
    pub hides_edges: u8,
    /// Non-zero to leave the whole map empty, so that AFL++ keeps the input only if it fails.
    pub hides_run: u8,
    /// The mark is set if this holds for the run's novelty, and the run shows all that is required.
    pub condition: Condition,
    pub mark: Mark,
    pub required_edges: List<RequiredEdge, MAX_REQUIRED>,
    pub required_features: List<Feature, MAX_REQUIRED>,
}

/// Set by the target, unless the run crashes or times out.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Report {
    pub is_finished: u8,
    /// The run's new [`Signals`]. If there are any, or the order had `LIST_KNOWN`, the channel has a
    /// copy of its counters.
    pub novelty: u8,
    pub is_marked: u8,
}
