//! What is known of memory at a point of a function, and what makes it unknown again.

use crate::ir::Value;
use memrezz_abi::token::MIN_REDZONE;
use std::ops::Range;

const GAP: i64 = MIN_REDZONE as i64;
/// Bounds the work in a long function.
const MOST_FACTS: usize = 48;

#[derive(Clone, Default)]
pub struct Facts {
    /// Valid bytes, by base.
    pub valid: Vec<(usize, Range<i64>)>,
    /// An offset at which a word starts, by base.
    pub aligned: Vec<(usize, i64)>,
}

impl Facts {
    pub fn covers(&self, base: usize, bytes: &Range<i64>) -> bool {
        self.valid.iter().any(|(own, valid)| {
            *own == base && valid.start <= bytes.start && bytes.end <= valid.end
        })
    }

    pub fn add_valid(&mut self, base: usize, mut bytes: Range<i64>) {
        self.valid.retain(|(own, valid)| {
            let is_joined = *own == base && are_near(valid, &bytes);
            if is_joined {
                bytes = hull(valid, &bytes);
            }
            !is_joined
        });
        push_bounded(&mut self.valid, (base, bytes));
    }

    pub fn add_word_start(&mut self, base: usize, offset: i64) {
        push_bounded(&mut self.aligned, (base, offset));
    }

    pub fn word_start(&self, base: usize) -> Option<i64> {
        self.aligned.iter().find(|(own, _)| *own == base).map(|(_, offset)| *offset)
    }

    pub fn meet(mut self, other: &Self) -> Self {
        let shared = |(base, own): &(usize, Range<i64>)| {
            let same_base = other.valid.iter().filter(|(other, _)| other == base);
            same_base
                .map(|(_, other)| (*base, own.start.max(other.start)..own.end.min(other.end)))
                .find(|(_, both)| !both.is_empty())
        };
        self.valid = self.valid.iter().filter_map(shared).collect();
        self.aligned.retain(|fact| other.aligned.contains(fact));
        self
    }
}

fn push_bounded<T>(facts: &mut Vec<T>, fact: T) {
    if facts.len() == MOST_FACTS {
        facts.remove(0);
    }
    facts.push(fact);
}

pub fn are_near(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start - b.end < GAP && b.start - a.end < GAP
}

pub fn hull(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// LLVM calls even `fclose` `nofree`, so the call must also write nothing, or be known not to
/// reach a lock, as the allocator does.
fn is_harmless_call(call: Value) -> bool {
    /// The attribute has two bits for each kind of memory, and the upper one means writing.
    const WRITES: u64 = 0xAAAA_AAAA;
    let only_reads =
        call.attribute("memory").is_some_and(|effects| effects.get_enum_value() & WRITES == 0);
    call.has_attribute("nofree") && (only_reads || call.has_attribute("nosync"))
}

pub fn may_free(instruction: Value) -> bool {
    let ends_scope =
        instruction.calls("llvm.lifetime.end") || instruction.calls("llvm.stackrestore");
    ends_scope
        || instruction.synchronizes()
        || instruction.is_call() && !instruction.calls("llvm.") && !is_harmless_call(instruction)
}
