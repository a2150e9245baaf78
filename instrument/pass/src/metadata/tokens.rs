//! Tokens: checks read the word that is accessed, and frames fill their own redzones.

use super::Metadata;
use crate::emit::{Built, Emitter};
use crate::frame::{Frame, Object, VECTOR, WORD};
use inkwell::IntPredicate::{EQ, NE, UGE, ULE};
use inkwell::types::VectorType;
use inkwell::values::{IntValue, PointerValue};
use memrezz_abi::frame::{Header, MARK_FRAME_START, MARK_OUT_OF_SCOPE, START_MARK_OFFSET};
use memrezz_abi::module::Sanitizer;
use memrezz_abi::symbols;
use memrezz_abi::token::{self, BOUNDARY_MASK, TAG};
use memrezz_static_filter::{Group, Plan};
use std::collections::BTreeMap;
use std::ops::Range;

const LAST_OF_WORD: i64 = WORD as i64 - 1;
const PAGE: u64 = 4096;
const HEADER: u64 = size_of::<Header>() as u64;
/// Longer objects leave and enter their scope through the runtime.
const LONGEST_INLINE_SCOPE: u64 = 64;

pub struct Tokens;

impl Metadata for Tokens {
    fn test<'ctx>(
        &self,
        emitter: &Emitter<'_, 'ctx>,
        _: &Plan<'ctx>,
        group: &Group<'ctx>,
        index: usize,
    ) -> IntValue<'ctx> {
        let (anchor, probe) = (group.anchor.pointer(), group.probes[index]);
        if emitter.sanitizer == Sanitizer::TokenPaper {
            return fails_published_check(emitter, emitter.offset(anchor, probe));
        }
        let tag = tag_byte(emitter, anchor, group.misalignment, probe);
        emitter.compare(EQ, emitter.load_for_check(emitter.i8, tag), TAG.into())
    }

    fn enter(&self, frame: &Frame) {
        let mut words = Words::new();
        fill(&mut words, HEADER..frame.objects[0].bytes.start, Word::Token(0));
        words.insert(START_MARK_OFFSET as u64, Word::Token(MARK_FRAME_START));
        for object in &frame.objects {
            fill(&mut words, object.redzone()..object.limit, Word::Token(0));
            mark_end(&mut words, object, frame.emitter.sanitizer);
        }
        write(frame, &words);
    }

    fn change_scope(&self, frame: &Frame, object: &Object, is_end: bool) {
        if object.size() > LONGEST_INLINE_SCOPE {
            return frame.change_scope_by_call(object, is_end);
        }
        let mut words = Words::new();
        let filling = if is_end { Word::Token(0) } else { Word::Plain(0) };
        fill(&mut words, object.bytes.start..object.redzone(), filling);
        if !is_end {
            mark_end(&mut words, object, frame.emitter.sanitizer);
            words.remove(&object.redzone());
        }
        words.insert(object.mark(), Word::Token(if is_end { MARK_OUT_OF_SCOPE } else { 0 }));
        write(frame, &words);
    }

    fn leave(&self, frame: &Frame) {
        let mut words = Words::new();
        fill(&mut words, HEADER..frame.objects[0].bytes.start, Word::Plain(0));
        for object in &frame.objects {
            let is_inline = object.size() <= LONGEST_INLINE_SCOPE;
            if object.is_scoped && !is_inline {
                frame.change_scope_by_call(object, false);
            }
            let first = if object.is_scoped && is_inline {
                object.bytes.start
            } else {
                object.bytes.end / VECTOR * VECTOR
            };
            fill(&mut words, first..object.limit, Word::Plain(0));
        }
        write(frame, &words);
    }
}

fn token<'ctx>(emitter: &Emitter<'_, 'ctx>) -> IntValue<'ctx> {
    emitter
        .load(emitter.i64, emitter.runtime_variable(symbols::TOKEN, emitter.i64))
        .into_int_value()
}

/// The top byte of the word that holds the byte at `offset`.
fn tag_byte<'ctx>(
    emitter: &Emitter<'_, 'ctx>,
    anchor: PointerValue<'ctx>,
    misalignment: Option<i64>,
    offset: i64,
) -> PointerValue<'ctx> {
    match misalignment {
        Some(misalignment) => {
            emitter.offset(anchor, ((misalignment + offset) | LAST_OF_WORD) - misalignment)
        }
        None => {
            let byte = emitter.address(emitter.offset(anchor, offset));
            emitter.at(emitter.builder.build_or(byte, emitter.int(LAST_OF_WORD as u64), "").built())
        }
    }
}

/// ReZZan's check: the byte's word is a token, or the next is one whose boundary excludes the byte.
/// A next word on another page is not read.
fn fails_published_check<'ctx>(
    emitter: &Emitter<'_, 'ctx>,
    byte: PointerValue<'ctx>,
) -> IntValue<'ctx> {
    let (builder, byte, token) = (&emitter.builder, emitter.address(byte), token(emitter));
    let and = |value, mask| builder.build_and(value, emitter.int(mask), "").built();
    let difference = |word| {
        builder.build_xor(emitter.load_for_check(emitter.i64, emitter.at(word)), token, "").built()
    };
    let word = and(byte, !BOUNDARY_MASK);
    let next = emitter.add(word, emitter.int(WORD));
    let next = builder
        .build_select(emitter.compare(EQ, and(next, PAGE - 1), 0), word, next, "")
        .built()
        .into_int_value();
    let (is_token, boundary) =
        (emitter.compare(ULE, difference(word), BOUNDARY_MASK), difference(next));
    let is_past = builder.build_int_compare(UGE, and(byte, BOUNDARY_MASK), boundary, "").built();
    builder
        .build_or(
            is_token,
            builder.build_and(is_past, emitter.compare(NE, boundary, 0), "").built(),
            "",
        )
        .built()
}

/// Words to store in the frame, by offset.
type Words = BTreeMap<u64, Word>;

#[derive(Clone, Copy, PartialEq)]
enum Word {
    /// With its boundary or mark.
    Token(u64),
    Plain(u64),
}

fn fill(words: &mut Words, bytes: Range<u64>, word: Word) {
    words.extend(bytes.step_by(WORD as usize).map(|offset| (offset, word)));
}

fn mark_end(words: &mut Words, object: &Object, sanitizer: Sanitizer) {
    let size = object.size() as usize;
    if sanitizer.tags_padding() && token::padding(size) != 0 {
        words.insert(object.redzone() - WORD, Word::Plain(token::padding(size)));
    }
    words.insert(object.redzone(), Word::Token(sanitizer.boundary(size)));
}

/// Two plain tokens, or two zeroes, go in one store.
fn write<'ctx>(frame: &Frame<'_, 'ctx>, words: &Words) {
    let (emitter, builder) = (frame.emitter, &frame.emitter.builder);
    let token = words.values().any(|word| matches!(word, Word::Token(_))).then(|| token(emitter));
    let value = |word| match (word, token) {
        (Word::Token(0), Some(token)) => token,
        (Word::Token(mark), Some(token)) => builder.build_or(token, emitter.int(mark), "").built(),
        (Word::Token(value) | Word::Plain(value), _) => emitter.int(value),
    };
    let pair = |word: IntValue<'ctx>| {
        let zeroes = VectorType::const_vector(&[emitter.int(0); 2]);
        (0..2).fold(zeroes, |pair, lane| {
            builder.build_insert_element(pair, word, emitter.int32(lane), "").built()
        })
    };
    let (mut tokens, mut rest) = (None, words.iter().peekable());
    while let Some((&offset, &word)) = rest.next() {
        let can_pair =
            offset.is_multiple_of(VECTOR) && matches!(word, Word::Token(0) | Word::Plain(0));
        match (rest.next_if(|&next| can_pair && next == (&(offset + WORD), &word)), word) {
            (Some(_), Word::Token(_)) => {
                frame.store(offset, *tokens.get_or_insert_with(|| pair(value(word))))
            }
            (Some(_), Word::Plain(_)) => frame.store(offset, pair(value(word))),
            (None, _) => frame.store(offset, value(word)),
        }
    }
}
