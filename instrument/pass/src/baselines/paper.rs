//! ReZZan's check as published. It knows only this run's token, and checks every access.

use crate::emit::{Built, Emitter};
use crate::frame::{PAGE, WORD};
use crate::metadata::Metadata;
use crate::tokens::{TOKENS, token};
use inkwell::IntPredicate::{EQ, NE, UGE, ULE};
use inkwell::values::IntValue;
use memrezz_abi::token::BOUNDARY_MASK;
use memrezz_static_filter::Group;

pub const PAPER: Metadata =
    Metadata { test, merges_checks: false, knows_static_tokens: false, ..TOKENS };

/// The byte's word is a token, or the next is one whose boundary excludes the byte. A next word on
/// another page is not read.
fn test<'ctx>(emitter: &Emitter<'ctx>, group: &Group<'ctx>, index: usize) -> IntValue<'ctx> {
    let byte = emitter.address(emitter.offset(group.anchor.pointer(), group.probes[index]));
    let (builder, token) = (&emitter.builder, token(emitter));
    let and = |value, mask| emitter.and(value, emitter.int(mask));
    let difference = |word| {
        builder.build_xor(emitter.load_for_check(emitter.i64, emitter.at(word)), token, "").built()
    };
    let word = and(byte, !BOUNDARY_MASK);
    let next = emitter.add(word, emitter.int(WORD));
    let is_on_next_page = emitter.compare(EQ, and(next, PAGE - 1), 0);
    let next = builder.build_select(is_on_next_page, word, next, "").built().into_int_value();
    let is_token = emitter.compare(ULE, difference(word), BOUNDARY_MASK);
    let boundary = difference(next);
    let is_past = builder.build_int_compare(UGE, and(byte, BOUNDARY_MASK), boundary, "").built();
    emitter.or(is_token, emitter.and(is_past, emitter.compare(NE, boundary, 0)))
}
