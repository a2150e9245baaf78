//! Turns the marks that a run has set for the elements of tables into features.

use super::logger::Logger;
use memrezz_abi::channel::{MAX_ELEMENTS, flags};
use memrezz_abi::edges::Scanner;
use memrezz_abi::feature::Feature;

impl Logger {
    fn marks(&self) -> &'static mut [u8] {
        let channel = self.channel();
        &mut channel.elements[..MAX_ELEMENTS.min(channel.hello.elements as usize)]
    }

    /// Runs that nobody asks about leave their marks, and so do those that fail.
    pub(super) fn prepare_marks(&self) {
        let has_old_marks = core::mem::replace(&mut self.scratch().has_marks, true);
        if has_old_marks && self.flags & flags::ELEMENTS != 0 {
            self.marks().fill(0);
        }
    }

    /// Returns whether any is new.
    pub(super) fn take_marks(&self, flags: u32, scanner: Scanner) -> bool {
        let (marks, seen) = (self.marks(), &self.seen.elements);
        let lists_known = flags & flags::LIST_KNOWN != 0;
        if flags & flags::INSPECT != 0 && (lists_known || scanner.has_novelty(marks, seen)) {
            let words = marks.as_chunks::<8>().0.iter().zip((0..).step_by(8));
            let numbers = words.filter(|(word, _)| **word != [0; 8]).flat_map(|(_, it)| it..it + 8);
            for number in numbers.filter(|&it| marks[it] != 0 && (lists_known || seen[it] == 0)) {
                self.channel().features.push(Feature::element(number));
            }
        }
        self.scratch().has_marks = false;
        scanner.drain(marks, seen)
    }
}
