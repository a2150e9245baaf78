//! Decides which tag bytes to test, and where.
//!
//! Three rules cut the tests down and lose no error. Bytes that were valid on every path stay valid
//! until something may free memory. Bytes between two valid ones are valid if no redzone fits in
//! between. And an access that a loop is sure to make at once can be checked before the loop.

use crate::access::Access;
use crate::address::{Address, Base};
use crate::facts::{Facts, are_near, hull, may_free};
use crate::flow::Flow;
use crate::ir::{self, TypeKind, Value};
use crate::size::Size;
use crate::verdict::{Check, Verdict};
use inkwell::targets::TargetData;
use memrezz_abi::token::{MIN_REDZONE, WORD};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// Longer accesses are checked by a call.
pub const LONGEST_ACCESS: u64 = 128;
const WORD_BYTES: i64 = WORD as i64;
/// Bounds the work in a long function.
const MOST_MEMBERS: usize = 16;

/// Accesses near each other that share their tests. A match checks each in turn, so a report
/// still names the access that is at fault.
pub struct Group<'ctx> {
    /// The tests go before this instruction.
    pub place: Value<'ctx>,
    /// The pointer that offsets count from.
    pub anchor: Value<'ctx>,
    /// The anchor's address modulo the word size, where that is known.
    pub misalignment: Option<i64>,
    /// From the first byte that a member touches to the last.
    pub bytes: Range<i64>,
    /// Test the tag of each word that holds one of these bytes.
    pub probes: Vec<i64>,
    pub members: Vec<Member>,
}

pub struct Member {
    /// An index into the plan's verdicts.
    pub verdict: usize,
    pub offset: i64,
}

/// Whether a later access must not be checked before this instruction: it may not be reached, or
/// its object may come into being here.
fn is_barrier(instruction: Value) -> bool {
    may_free(instruction)
        || instruction.is_call()
            && (!instruction.calls("llvm.")
                || !instruction.has_attribute("willreturn")
                || instruction.calls("llvm.lifetime."))
}

/// A group that may still grow. Offsets count from its base.
struct Open<'ctx> {
    place: Value<'ctx>,
    base: usize,
    bytes: Range<i64>,
    members: Vec<(usize, i64)>,
}

/// An access that needs an inline check, unless one is repeated.
struct Candidate {
    verdict: usize,
    base: usize,
    bytes: Range<i64>,
}

struct Former<'a, 'ctx> {
    verdicts: &'a mut [Verdict<'ctx>],
    bases: Vec<Base<'ctx>>,
    groups: Vec<Group<'ctx>>,
}

pub fn form<'ctx>(
    flow: &Flow<'ctx>,
    verdicts: &mut [Verdict<'ctx>],
    layout: &TargetData,
    merges: bool,
) -> Vec<Group<'ctx>> {
    let (mut numbers, mut bases, mut candidates) =
        (FxHashMap::default(), Vec::new(), FxHashMap::<_, Vec<_>>::default());
    for (index, Verdict { access, check, .. }) in verdicts.iter().enumerate() {
        if let (Check::Inline, Size::Fixed(size)) = (check, access.size) {
            let Address { base, offset } = Address::of(access.pointer, layout);
            let base = *numbers.entry(base).or_insert_with_key(|base| {
                bases.push(base.clone());
                bases.len() - 1
            });
            let candidate = Candidate { verdict: index, base, bytes: offset..offset + size as i64 };
            candidates.entry(access.instruction).or_default().push(candidate);
        }
    }
    let frees: Vec<_> =
        flow.blocks.iter().map(|&block| ir::instructions_of(block).any(may_free)).collect();
    let (mut former, mut at_end) =
        (Former { verdicts, bases, groups: Vec::new() }, Vec::<Facts>::new());
    for (number, &block) in flow.blocks.iter().enumerate() {
        let earlier: Vec<_> = flow.predecessors(number).filter(|&last| last < number).collect();
        let mut incoming = earlier.iter().map(|&last| &at_end[last]);
        let first = incoming.next().cloned().unwrap_or_default();
        let mut facts = incoming.fold(first, Facts::meet);
        let mut hoist = None;
        if earlier.len() < flow.predecessors(number).count() {
            match (flow.loop_of(number, |block| !frees[block]), &earlier[..]) {
                (Some(body), &[preheader])
                    if merges
                        && flow.successors(preheader).count() == 1
                        && !ends_in_call(flow, preheader) =>
                {
                    hoist =
                        flow.blocks[preheader].get_terminator().map(|end| (Value::of(end), body));
                }
                (Some(_), _) => {}
                (None, _) => {
                    facts.valid.clear();
                    if flow.loop_of(number, |_| true).is_none() {
                        facts.aligned.clear();
                    }
                }
            }
        }
        let mut open = Vec::new();
        for instruction in ir::instructions_of(block) {
            for candidate in candidates.remove(&instruction).unwrap_or_default() {
                let pointer = former.verdicts[candidate.verdict].access.pointer;
                let hoisted = hoist.as_ref().filter(|(_, body)| is_outside(flow, pointer, body));
                let place = hoisted.map_or(instruction, |(end, _)| *end);
                former.admit(candidate, place, &mut facts, &mut open);
                if !merges {
                    former.close(&mut open, &std::mem::take(&mut facts));
                }
            }
            if is_barrier(instruction) {
                former.close(&mut open, &facts);
                hoist = None;
            }
            if may_free(instruction) {
                facts.valid.clear();
            }
        }
        former.close(&mut open, &facts);
        at_end.push(facts);
    }
    former.groups
}

fn ends_in_call(flow: &Flow, block: usize) -> bool {
    flow.blocks[block].get_terminator().is_some_and(|end| Value::of(end).is_call())
}

fn is_outside<'ctx>(flow: &Flow<'ctx>, value: Value<'ctx>, body: &FxHashSet<usize>) -> bool {
    value.block().and_then(|block| flow.number(block)).is_none_or(|block| !body.contains(&block))
}

impl<'ctx> Former<'_, 'ctx> {
    fn admit(
        &mut self,
        Candidate { verdict, base, bytes }: Candidate,
        place: Value<'ctx>,
        facts: &mut Facts,
        open: &mut Vec<Open<'ctx>>,
    ) {
        if facts.word_start(base).is_none()
            && shows_word_start(&self.verdicts[verdict].access, bytes.start)
        {
            facts.add_word_start(base, bytes.start);
        }
        let group = open.iter_mut().find(|group| {
            group.base == base
                && are_near(&group.bytes, &bytes)
                && group.members.len() < MOST_MEMBERS
        });
        // Bytes that an open group only spans still join it, in case they are the first bad ones.
        let is_member = |group: &Open| {
            group.members.iter().any(|&(other, offset)| {
                offset == bytes.start
                    && self.verdicts[other].access.size == self.verdicts[verdict].access.size
            })
        };
        match group {
            Some(group)
                if !is_member(group)
                    && (!facts.covers(base, &bytes)
                        || hull(&group.bytes, &bytes) == group.bytes) =>
            {
                group.bytes = hull(&group.bytes, &bytes);
                group.members.push((verdict, bytes.start));
            }
            _ if facts.covers(base, &bytes) => self.verdicts[verdict].check = Check::Repeated,
            _ => open.push(Open {
                place,
                base,
                bytes: bytes.clone(),
                members: vec![(verdict, bytes.start)],
            }),
        }
        facts.add_valid(base, bytes);
    }

    fn close(&mut self, open: &mut Vec<Open<'ctx>>, facts: &Facts) {
        for Open { place, base, bytes, members } in open.drain(..) {
            let (first, anchor_offset) = members[0];
            let word_start =
                facts.word_start(base).or_else(|| starts_a_word(&self.bases[base]).then_some(0));
            let word_of =
                |offset: i64| word_start.map(|start| (offset - start).div_euclid(WORD_BYTES));
            let is_one_word = match word_start {
                Some(_) => word_of(bytes.start) == word_of(bytes.end - 1),
                None => {
                    members.len() == 1
                        && !may_straddle(&self.verdicts[first].access, &self.bases[base])
                }
            };
            let leading = if is_one_word { 0..0 } else { bytes.start..bytes.end - 1 };
            let mut probes: Vec<_> = leading.step_by(MIN_REDZONE).chain([bytes.end - 1]).collect();
            probes.dedup_by(|a, b| word_start.is_some() && word_of(*a) == word_of(*b));
            self.groups.push(Group {
                place,
                anchor: self.verdicts[first].access.pointer,
                misalignment: word_start
                    .map(|start| (anchor_offset - start).rem_euclid(WORD_BYTES)),
                bytes: bytes.start - anchor_offset..bytes.end - anchor_offset,
                probes: probes.into_iter().map(|probe| probe - anchor_offset).collect(),
                members: members
                    .into_iter()
                    .map(|(verdict, offset)| Member { verdict, offset: offset - anchor_offset })
                    .collect(),
            });
        }
    }
}

/// Clang declares any cast pointer aligned, and parsers misalign integers daily. A pointer that is
/// a field of a structure is another matter: it does not come from the input's bytes.
fn shows_word_start(access: &Access, offset: i64) -> bool {
    let is_aligned_pointer =
        access.ty().is_some_and(|ty| ty.kind() == TypeKind::LLVMPointerTypeKind)
            && access.instruction.alignment() >= WORD as u64;
    is_aligned_pointer
        && (access.instruction.is_field_access() || offset > 0 && offset % WORD_BYTES == 0)
}

fn starts_a_word(base: &Base) -> bool {
    let is_object = base.root.allocated_type().is_some() || base.root.global_variable().is_some();
    let alignment = if is_object { base.root.alignment() } else { 1 };
    alignment >= WORD as u64
        && base.indexes.iter().all(|(_, stride)| stride.is_multiple_of(WORD as u64))
}

/// Whether the access may begin in one word and end in the next, so that its first byte needs a
/// test of its own. Its declared alignment is believed only for a pointer, a field of a structure,
/// or an element of an array.
fn may_straddle(access: &Access, base: &Base) -> bool {
    let (Size::Fixed(size), Some(ty)) = (access.size, access.ty()) else {
        return access.size != Size::Fixed(1);
    };
    let is_element = !base.indexes.is_empty()
        && base.indexes.iter().all(|(_, stride)| stride.is_multiple_of(size));
    let is_believed = ty.kind() == TypeKind::LLVMPointerTypeKind
        || access.instruction.is_field_access()
        || is_element;
    size > 1 && (size > WORD as u64 || access.instruction.alignment() < size || !is_believed)
}
