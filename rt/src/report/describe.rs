//! The part of a report that says which object an address belongs to.

use super::output::{lossy, say};
use super::{Report, depot};
use crate::check::Place;
use crate::check::frames::StackObject;
use crate::heap::{Family, Record, State, space};
use crate::{modules, threads};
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

fn located(address: usize, object: &Range<usize>) -> impl Display {
    let (distance, side) = match address {
        _ if address < object.start => (object.start - address, "before"),
        _ if address >= object.end => (address - object.end, "after"),
        _ => (address - object.start, "inside of"),
    };
    fmt::from_fn(move |out| write!(out, "{address:#014x} is located {distance} bytes {side}"))
}

impl Report {
    /// For an address that need not be in a redzone.
    pub(super) fn describe_address(&mut self, address: usize) {
        if space::contains(address) {
            self.describe(address, &Place::on_heap(address));
        } else if let Some(global) = modules::global_near(address) {
            self.describe(address, &Place::Global(global));
        } else if threads::is_main_stack(address) {
            say!(self.out, "Address {address:#014x} is located in stack of thread T0\n");
        }
    }

    pub(super) fn describe(&mut self, address: usize, place: &Place) {
        match place {
            Place::Heap(Some((object, record))) => self.describe_heap(address, object, record),
            Place::Heap(None) => {
                say!(self.out, "Address {address:#014x} is in the heap, but near no object.\n")
            }
            Place::Stack(object) => self.describe_stack(address, object),
            Place::Global(global) => {
                let (bytes, name, source) =
                    (global.bytes(), lossy(global.name()), lossy(global.source));
                let (place, start, size) = (located(address, &bytes), bytes.start, bytes.len());
                say!(
                    self.out,
                    "{place} global variable '{name}' defined in '{source}' ({start:#014x}) of size {size}\n"
                );
            }
            Place::Poisoned => {
                say!(
                    self.out,
                    "The program poisoned {address:#014x} with __asan_poison_memory_region."
                );
                self.describe_address(address);
            }
        }
    }

    fn describe_heap(&mut self, address: usize, object: &Range<usize>, record: &Record) {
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

    fn describe_stack(&mut self, address: usize, object: &StackObject) {
        let (frame, place, size) =
            (object.frame, located(address, &object.bytes), object.bytes.len());
        let thread = if threads::is_main_stack(address) { 0 } else { threads::number() };
        let objects = frame.described_objects();
        let Some(described) = objects.get(object.index) else {
            return say!(
                self.out,
                "{place} a {size}-byte alloca or variable-length array in stack of thread T{thread}\n"
            );
        };
        say!(self.out, "{place} {size}-byte variable '{}'", lossy(frame.string(described.name)));
        let (offset, function) = (address - frame.start, lossy(frame.string(0)));
        say!(
            self.out,
            "Address {address:#014x} is located in stack of thread T{thread} at offset {offset} in frame {function}\n"
        );
        say!(self.out, "  This frame has {} object(s):", objects.len());
        let verb = match address {
            _ if address < object.bytes.start => "underflows",
            _ if address >= object.bytes.end => "overflows",
            _ => "is inside",
        };
        for (index, each) in objects.iter().enumerate() {
            let notes = fmt::from_fn(|out| {
                if each.line != 0 {
                    write!(out, " (line {})", each.line)?;
                }
                if index == object.index {
                    write!(out, " <== Memory access at offset {offset} {verb} this variable")?;
                }
                Ok(())
            });
            say!(
                self.out,
                "    [{}, {}) '{}'{notes}",
                each.offset,
                each.offset + each.size,
                lossy(frame.string(each.name))
            );
        }
        say!(self.out, "");
    }
}
