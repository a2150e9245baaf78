//! What a check has found, for a report to describe.

use crate::frames::{self, StackObject};
use crate::metadata::GlobalObject;
use crate::modules;
use crate::poison::Reason;
use crate::sys;
use core::ffi::CStr;
use core::ops::Range;
use memrezz_abi::deep::Check;
use memrezz_rt_core::heap::{self, slot::Record, slot::State, space};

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
    Poisoned(Reason),
    /// An array at `offset` of a structure.
    Field {
        array: Range<usize>,
        offset: usize,
        structure: &'static CStr,
    },
    /// The input in AFL++'s buffer.
    TestCase(Range<usize>),
}

impl Place {
    /// The object that holds `address`. On the stack, only one with redzones is known.
    pub fn of_live_object(address: usize) -> Option<(Range<usize>, Self)> {
        if space::contains(address) {
            return Some((heap::object_at(address)?, Self::on_heap(address)));
        }
        let global = modules::global_near(address).filter(|it| it.bytes().contains(&address));
        if let Some(global) = global {
            return Some((global.bytes(), Self::Global(global)));
        }
        // It may be any number, such as a wild pointer that was freed.
        let can_read = frames::is_in_use_here(address) || sys::is_readable(address);
        let frame = can_read.then(|| frames::live_frame_over(address, 0))??;
        let (index, bytes) = frame.objects().enumerate().find(|(_, it)| it.contains(&address))?;
        Some((bytes.clone(), Self::Stack(StackObject { bytes, frame, index })))
    }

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
            Place::Heap(_) | Place::TestCase(_) => "heap-buffer-overflow",
            Place::Stack(object) => object.error_kind(self.address),
            Place::Global(_) => "global-buffer-overflow",
            Place::Poisoned(Reason::Manual) => "use-after-poison",
            Place::Poisoned(Reason::Container) => "container-overflow",
            Place::Poisoned(Reason::Unconstructed) => "initialization-order-fiasco",
            Place::Field { .. } => "intra-object-overflow",
        }
    }

    /// The deep check that alone can find such a fault.
    pub fn check(&self) -> Option<Check> {
        match &self.place {
            Place::Stack(object) if object.has_returned() => Some(Check::Return),
            Place::Poisoned(Reason::Container) => Some(Check::Containers),
            Place::Field { .. } => Some(Check::Bounds),
            _ => None,
        }
    }
}
