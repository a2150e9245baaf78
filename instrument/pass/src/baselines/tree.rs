//! FuZZan's tree of redzones, which only the runtime reads and writes.

use crate::emit::Emitter;
use crate::frame::Frame;
use crate::metadata::Metadata;
use inkwell::IntPredicate::NE;
use inkwell::values::IntValue;
use memrezz_abi::symbols;
use memrezz_static_filter::Group;

pub const TREE: Metadata = Metadata {
    // One search covers a range of any length.
    tests: |_| 1,
    test,
    enter,
    change_scope: |frame, object, is_end| frame.change_scope_by_call(object, is_end),
    leave,
    merges_checks: true,
    knows_static_tokens: true,
};

fn test<'ctx>(emitter: &Emitter<'ctx>, group: &Group<'ctx>, _: usize) -> IntValue<'ctx> {
    let address = emitter.offset(group.anchor.pointer(), group.bytes.start);
    let size = emitter.int(group.bytes.end.abs_diff(group.bytes.start));
    let found = emitter.call_for(emitter.i32, symbols::SEARCH, &[address.into(), size.into()]);
    emitter.compare(NE, found.integer(), 0)
}

fn enter(frame: &Frame) {
    frame.emitter.call(symbols::GUARD_FRAME, &[frame.memory.into()]);
}

fn leave(frame: &Frame) {
    let size = frame.emitter.int(frame.size());
    frame.emitter.call(symbols::UNGUARD_FRAME, &[frame.memory.into(), size.into()]);
}
