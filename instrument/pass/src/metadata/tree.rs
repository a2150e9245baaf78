//! The tree, which only the runtime reads and writes.

use super::Metadata;
use crate::emit::Emitter;
use crate::frame::{Frame, Object};
use inkwell::IntPredicate::NE;
use inkwell::values::IntValue;
use memrezz_abi::symbols;
use memrezz_static_filter::{Group, Member, Plan};

pub struct Tree;

impl Metadata for Tree {
    /// One search covers a range of any length.
    fn tests(&self, _: &Group) -> usize {
        1
    }

    fn test<'ctx>(
        &self,
        emitter: &Emitter<'_, 'ctx>,
        plan: &Plan<'ctx>,
        group: &Group<'ctx>,
        _: usize,
    ) -> IntValue<'ctx> {
        let end_of = |member: &Member| {
            member.offset + plan.verdicts[member.verdict].access.fixed_size() as i64
        };
        let start = group.members.iter().map(|member| member.offset).min().unwrap_or(0);
        let end = group.members.iter().map(end_of).max().unwrap_or(0);
        let address = emitter.offset(group.anchor.pointer(), start);
        let size = emitter.int(end.abs_diff(start));
        emitter.compare(NE, emitter.ask(symbols::SEARCH, &[address.into(), size.into()]), 0)
    }

    fn enter(&self, frame: &Frame) {
        frame.emitter.call(symbols::GUARD_FRAME, &[frame.memory.into()]);
    }

    fn change_scope(&self, frame: &Frame, object: &Object, is_end: bool) {
        frame.change_scope_by_call(object, is_end);
    }

    fn leave(&self, frame: &Frame) {
        let size = frame.emitter.int(frame.size());
        frame.emitter.call(symbols::UNGUARD_FRAME, &[frame.memory.into(), size.into()]);
    }
}
