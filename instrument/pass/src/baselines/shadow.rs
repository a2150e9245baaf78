//! FuZZan's compact shadow, in the format of [`memrezz_abi::shadow`].

use super::tree::TREE;
use crate::emit::{Built, Emitter};
use crate::frame::{Frame, Object, WORD};
use crate::metadata::Metadata;
use inkwell::IntPredicate::NE;
use inkwell::values::{IntValue, PointerValue};
use memrezz_abi::frame::{MARK_FRAME_START, MARK_OUT_OF_SCOPE, START_MARK_OFFSET};
use memrezz_abi::shadow::{self, FORBIDDEN, LONGEST_INLINE_FRAME, code};
use memrezz_abi::symbols;
use memrezz_abi::token::STATIC_TOKEN;
use memrezz_static_filter::Group;
use std::mem::offset_of;

pub const SHADOW: Metadata =
    Metadata { tests: |group| group.probes.len(), test, enter, change_scope, leave, ..TREE };

fn test<'ctx>(emitter: &Emitter<'ctx>, group: &Group<'ctx>, index: usize) -> IntValue<'ctx> {
    let byte = emitter.offset(group.anchor.pointer(), group.probes[index]);
    emitter.compare(NE, emitter.load_for_check(emitter.i8, shadow_of(emitter, byte)), 0)
}

fn enter(frame: &Frame) {
    if !is_inline(frame) {
        return (TREE.enter)(frame);
    }
    let mut codes = vec![FORBIDDEN; (frame.size() / WORD) as usize];
    for object in &frame.objects {
        let (first, own) = ((object.bytes.start / WORD) as usize, codes_in_scope(object));
        codes[first..first + own.len()].copy_from_slice(&own);
        mark_scope(frame, object, false);
    }
    frame.store(START_MARK_OFFSET as u64, frame.emitter.int(STATIC_TOKEN | MARK_FRAME_START));
    write(frame, 0, &codes);
}

fn change_scope(frame: &Frame, object: &Object, is_end: bool) {
    if !is_inline(frame) {
        return (TREE.change_scope)(frame, object, is_end);
    }
    let mut codes = codes_in_scope(object);
    if is_end {
        codes.fill(FORBIDDEN);
    }
    mark_scope(frame, object, is_end);
    write(frame, object.bytes.start, &codes);
}

fn leave(frame: &Frame) {
    if !is_inline(frame) {
        return (TREE.leave)(frame);
    }
    frame.store(START_MARK_OFFSET as u64, frame.emitter.int(0));
    write(frame, 0, &vec![0; (frame.size() / WORD) as usize]);
}

/// Longer frames go through the runtime, with the same calls as for the tree.
fn is_inline(frame: &Frame) -> bool {
    frame.size() <= LONGEST_INLINE_FRAME as u64
}

/// The mask and the start are loaded each time, which takes no register from the program.
fn shadow_of<'ctx>(emitter: &Emitter<'ctx>, byte: PointerValue<'ctx>) -> PointerValue<'ctx> {
    let variable = emitter.runtime_variable(symbols::SHADOW, emitter.i64.array_type(2));
    let [mask, start] = [offset_of!(shadow::Shadow, mask), offset_of!(shadow::Shadow, start)]
        .map(|field| emitter.load(emitter.i64, emitter.offset(variable, field as i64)));
    let shift = emitter.int(WORD.ilog2().into());
    let number = emitter.builder.build_right_shift(emitter.address(byte), shift, false, "").built();
    emitter.at(emitter.add(emitter.and(number, mask), start))
}

fn codes_in_scope(object: &Object) -> Vec<u8> {
    let words = object.bytes.clone().step_by(WORD as usize);
    words.map(|word| code((object.bytes.end - word) as usize)).collect()
}

/// The runtime asks only whether the mark says "out of scope", so the other needs no token.
fn mark_scope(frame: &Frame, object: &Object, is_end: bool) {
    let mark = if is_end { STATIC_TOKEN | MARK_OUT_OF_SCOPE } else { 0 };
    frame.store(object.mark(), frame.emitter.int(mark));
}

/// Writes the shadow from `offset` of the frame on, in the widest stores that fit. The last may
/// overlap the one before.
fn write(frame: &Frame, offset: u64, codes: &[u8]) {
    let Some(width) = codes.len().checked_ilog2().map(|log| 1 << log.min(3)) else { return };
    let (emitter, context) = (frame.emitter, frame.emitter.context);
    let ty =
        [emitter.i8, context.i16_type(), emitter.i32, emitter.i64][usize::ilog2(width) as usize];
    let first = emitter.offset(shadow_of(emitter, frame.memory), (offset / WORD) as i64);
    for at in (0..codes.len()).step_by(width).map(|at| at.min(codes.len() - width)) {
        let value = codes[at..at + width].iter().rfold(0, |all, &code| all << 8 | u64::from(code));
        emitter.store_metadata(emitter.offset(first, at as i64), ty.const_int(value, false), 1);
    }
}
