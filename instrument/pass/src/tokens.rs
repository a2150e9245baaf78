//! Tokens: checks read the word that is accessed, and frames fill their own redzones.

use crate::emit::{Built, Emitter, is_unoptimised};
use crate::frame::{Frame, Object, VECTOR, WORD};
use crate::metadata::Metadata;
use inkwell::IntPredicate::EQ;
use inkwell::types::VectorType;
use inkwell::values::IntValue;
use memrezz_abi::frame::{Header, MARK_FRAME_START, MARK_OUT_OF_SCOPE, START_MARK_OFFSET};
use memrezz_abi::module::Sanitizer;
use memrezz_abi::symbols;
use memrezz_abi::token::{self, TAG};
use memrezz_static_filter::Group;
use memrezz_static_filter::ir::Value;
use std::collections::BTreeMap;
use std::ops::Range;

const LAST_OF_WORD: i64 = WORD as i64 - 1;
const HEADER: u64 = size_of::<Header>() as u64;
/// Longer objects leave and enter their scope through the runtime.
const LONGEST_INLINE_SCOPE: u64 = 64;

pub const TOKENS: Metadata = Metadata {
    tests: |group| group.probes.len(),
    test,
    enter,
    change_scope,
    leave,
    merges_checks: true,
    knows_static_tokens: true,
};

fn test<'ctx>(emitter: &Emitter<'ctx>, group: &Group<'ctx>, index: usize) -> IntValue<'ctx> {
    let (anchor, probe) = (group.anchor.pointer(), group.probes[index]);
    // The tag is the top byte of the word that holds the probed byte.
    let tag = match group.misalignment {
        Some(skew) => emitter.offset(anchor, ((skew + probe) | LAST_OF_WORD) - skew),
        None => {
            let byte = emitter.address(emitter.offset(anchor, probe));
            emitter.at(emitter.or(byte, emitter.int(LAST_OF_WORD as u64)))
        }
    };
    emitter.compare(EQ, emitter.load_for_check(emitter.i8, tag), TAG.into())
}

fn enter(frame: &Frame) {
    let mut words = Words::new();
    fill(&mut words, HEADER..frame.objects[0].bytes.start, Word::Token(0));
    words.insert(START_MARK_OFFSET as u64, Word::Token(MARK_FRAME_START));
    for object in &frame.objects {
        fill(&mut words, object.redzone()..object.limit, Word::Token(0));
        mark_end(&mut words, object, frame.emitter.sanitizer);
    }
    write(frame, &words);
}

fn change_scope(frame: &Frame, object: &Object, is_end: bool) {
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

fn leave(frame: &Frame) {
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

pub fn token<'ctx>(emitter: &Emitter<'ctx>) -> IntValue<'ctx> {
    emitter.load_variable(symbols::TOKEN, emitter.i64)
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
        (Word::Token(mark), Some(token)) => emitter.or(token, emitter.int(mark)),
        (Word::Token(value) | Word::Plain(value), _) => emitter.int(value),
    };
    let pair = |word: IntValue<'ctx>| {
        let zeroes = VectorType::const_vector(&[emitter.int(0); 2]);
        (0..2).fold(zeroes, |pair, lane| {
            builder.build_insert_element(pair, word, emitter.int32(lane), "").built()
        })
    };
    // They would take the back end off its quick path.
    let has_vectors = !is_unoptimised(Value::of(frame.memory));
    let (mut tokens, mut rest) = (None, words.iter().peekable());
    while let Some((&offset, &word)) = rest.next() {
        let can_pair = has_vectors
            && offset.is_multiple_of(VECTOR)
            && matches!(word, Word::Token(0) | Word::Plain(0));
        match (rest.next_if(|&next| can_pair && next == (&(offset + WORD), &word)), word) {
            (Some(_), Word::Token(_)) => {
                frame.store(offset, *tokens.get_or_insert_with(|| pair(value(word))))
            }
            (Some(_), Word::Plain(_)) => frame.store(offset, pair(value(word))),
            (None, _) => frame.store(offset, value(word)),
        }
    }
}
