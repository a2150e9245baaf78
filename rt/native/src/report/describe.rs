//! The part of a report that says which object an address belongs to.

use crate::fault::Place;
use crate::frames::StackObject;
use crate::output::{lossy, say};
use crate::poison::Reason;
use crate::{modules, threads};
use core::fmt;
use memrezz_rt_core::heap::space;
use memrezz_rt_core::report::{Process, Report, located};

/// For an address that need not be in a redzone.
pub fn address(report: &mut Report<impl Process>, address: usize) {
    if space::contains(address) {
        place(report, address, &Place::on_heap(address));
    } else if let Some(global) = modules::global_near(address) {
        place(report, address, &Place::Global(global));
    } else if let Some((_, on_stack)) = Place::of_live_object(address) {
        place(report, address, &on_stack);
    } else if threads::is_main_stack(address) {
        say!(report.out, "Address {address:#014x} is located in stack of thread T0\n");
    }
}

pub fn place(report: &mut Report<impl Process>, address: usize, place: &Place) {
    match place {
        Place::Heap(object) => report.describe_heap(address, object.as_ref()),
        Place::Stack(object) => stack(report, address, object),
        Place::Global(global) => {
            let (bytes, name, source) =
                (global.bytes(), lossy(global.name()), lossy(global.source));
            let (place, start, size) = (located(address, &bytes), bytes.start, bytes.len());
            say!(
                report.out,
                "{place} global variable '{name}' defined in '{source}' ({start:#014x}) of size {size}\n"
            );
        }
        Place::Field { array, offset, structure } => {
            let structure = lossy(if structure.is_empty() { c"struct" } else { structure });
            let (place, size) = (located(address, array), array.len());
            say!(report.out, "{place} {size}-byte array at offset {offset} of '{structure}'");
            self::address(report, address);
        }
        Place::TestCase(input) => {
            let (place, size) = (located(address, input), input.len());
            say!(report.out, "{place} {size}-byte input in __AFL_FUZZ_TESTCASE_BUF\n");
        }
        Place::Poisoned(Reason::Container) => {
            say!(
                report.out,
                "{address:#014x} is within a container's capacity, but is no element."
            );
            self::address(report, address);
        }
        Place::Poisoned(Reason::Unconstructed) => self::address(report, address),
        Place::Poisoned(Reason::Manual) => {
            say!(
                report.out,
                "The program poisoned {address:#014x} with __asan_poison_memory_region."
            );
            self::address(report, address);
        }
    }
}

fn stack(report: &mut Report<impl Process>, address: usize, object: &StackObject) {
    let (frame, place, size) = (object.frame, located(address, &object.bytes), object.bytes.len());
    let thread = if threads::is_main_stack(address) { 0 } else { threads::number() };
    let objects = frame.described_objects();
    let Some(described) = objects.get(object.index) else {
        return say!(
            report.out,
            "{place} a {size}-byte alloca or variable-length array in stack of thread T{thread}\n"
        );
    };
    say!(report.out, "{place} {size}-byte variable '{}'", lossy(frame.string(described.name)));
    let (offset, function) = (address - frame.start, lossy(frame.string(0)));
    say!(
        report.out,
        "Address {address:#014x} is located in stack of thread T{thread} at offset {offset} in frame {function}\n"
    );
    say!(report.out, "  This frame has {} object(s):", objects.len());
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
            report.out,
            "    [{}, {}) '{}'{notes}",
            each.offset,
            each.offset + each.size,
            lossy(frame.string(each.name))
        );
    }
    say!(report.out, "");
}
