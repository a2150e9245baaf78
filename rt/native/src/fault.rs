//! What a check has found, for a report to describe.

use crate::frames::StackObject;
use crate::metadata::GlobalObject;
use core::ops::Range;
use memrezz_rt_core::heap::{self, slot::Record, slot::State};

/// The first byte that an access may not touch, and the object that explains why.
#[derive(Clone)]
pub struct Fault {
    pub address: usize,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    Heap(Option<(Range<usize>, Record)>),
    Stack(StackObject),
    Global(GlobalObject),
    Poisoned,
}

impl Place {
    pub fn on_heap(address: usize) -> Self {
        Self::Heap(heap::nearest(address).map(|slot| (slot.object(), slot.record())))
    }
}

impl Fault {
    /// ASan's name for the error.
    pub fn kind(&self) -> &'static str {
        match &self.place {
            Place::Heap(Some((object, record)))
                if record.state != State::Live && object.contains(&self.address) =>
            {
                "heap-use-after-free"
            }
            Place::Heap(_) => "heap-buffer-overflow",
            Place::Stack(object) => object.error_kind(self.address),
            Place::Global(_) => "global-buffer-overflow",
            Place::Poisoned => "use-after-poison",
        }
    }
}
