//! The part of a report that says which of the heap's objects an address belongs to.

use super::depot;
use super::writer::{Process, Report};
use crate::heap;
use crate::heap::slot::{Family, Record, State};
use crate::output::say;
use core::ffi::CStr;
use core::fmt::{self, Display};
use core::ops::Range;

pub fn allocator(family: Family) -> &'static CStr {
    match family {
        Family::Malloc | Family::Internal => c"malloc",
        Family::New => c"operator new",
        Family::NewArray => c"operator new []",
    }
}

pub fn deallocator(family: Family) -> &'static CStr {
    match family {
        Family::Malloc | Family::Internal => c"free",
        Family::New => c"operator delete",
        Family::NewArray => c"operator delete []",
    }
}

pub fn located(address: usize, object: &Range<usize>) -> impl Display {
    let (distance, side) = match address {
        _ if address < object.start => (object.start - address, "before"),
        _ if address >= object.end => (address - object.end, "after"),
        _ => (address - object.start, "inside of"),
    };
    fmt::from_fn(move |out| write!(out, "{address:#014x} is located {distance} bytes {side}"))
}

impl<P: Process> Report<P> {
    /// Describes `address` by the heap's object that is nearest to `near`.
    pub fn describe_nearest(&mut self, address: usize, near: usize) {
        let object = heap::nearest(near).map(|slot| (slot.object(), slot.record()));
        self.describe_heap(address, object.as_ref());
    }

    pub fn describe_heap(&mut self, address: usize, object: Option<&(Range<usize>, Record)>) {
        let Some((object, record)) = object else {
            return say!(self.out, "Address {address:#014x} is in the heap, but near no object.\n");
        };
        let (place, size) = (located(address, object), object.len());
        say!(self.out, "{place} {size}-byte region [{:#014x},{:#014x})", object.start, object.end);
        let allocation = match record.state {
            State::Live => Some(("allocated", record.history)),
            _ => self
                .history("freed", record.history, deallocator(record.family))
                .map(|id| ("previously allocated", id)),
        };
        if let Some((verb, id)) = allocation {
            self.history(verb, id, allocator(record.family));
        }
    }

    /// Prints one event in an object's life, and returns the one before it.
    fn history(&mut self, verb: &str, id: u32, function: &'static CStr) -> Option<u32> {
        let entry = depot::entry(id)?;
        say!(self.out, "{verb} by thread T{} here:", entry.thread);
        self.symbolizer.print(&mut self.out, &entry.trace.within(function));
        Some(entry.earlier)
    }
}
