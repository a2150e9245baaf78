//! The frame that holds a function's fixed stack objects, in the layout of `memrezz_abi::frame`.

use crate::emit::{Built, Emitter};
use crate::{copies, shim};
use inkwell::types::VectorType;
use inkwell::values::{BasicValue, FunctionValue, IntValue, PointerValue};
use memrezz_abi::frame::{
    FIRST_OBJECT, Header, LAYOUT_MAGIC, MARK_FRAME_START, MARK_OFFSET, MARK_OUT_OF_SCOPE,
};
use memrezz_abi::symbols;
use memrezz_abi::token;
use memrezz_static_filter::Plan;
use memrezz_static_filter::ir::Value;
use std::collections::BTreeMap;
use std::ops::Range;

pub const WORD: u64 = token::WORD as u64;
const HEADER: u64 = size_of::<Header>() as u64;
/// The unit of token stores.
pub const VECTOR: u64 = 16;
/// Longer objects leave and enter their scope through the runtime.
const LONGEST_INLINE_SCOPE: u64 = 64;
/// Every call writes and clears the redzones, so they grow less than the heap's.
const LONGEST_REDZONE: usize = 128;

struct Object<'ctx> {
    slot: Value<'ctx>,
    bytes: Range<u64>,
    /// Where its redzone ends.
    limit: u64,
    line: u32,
    /// Whether the function goes on after the object's scope has ended.
    is_scoped: bool,
}

impl Object<'_> {
    fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    fn redzone(&self) -> u64 {
        self.bytes.end.next_multiple_of(WORD)
    }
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

pub fn erase(instruction: Value) {
    instruction.instruction().expect("an instruction").erase_from_basic_block();
}

pub fn return_address<'ctx>(emitter: &Emitter<'_, 'ctx>) -> PointerValue<'ctx> {
    emitter.intrinsic("llvm.returnaddress", &[emitter.int32(0).into()])
}

pub struct Frame<'a, 'ctx> {
    emitter: &'a Emitter<'a, 'ctx>,
    memory: PointerValue<'ctx>,
    objects: Vec<Object<'ctx>>,
    /// The prologue's first instruction, which gives the return address.
    start: Value<'ctx>,
    /// A placeholder that marks the prologue's end.
    end: Value<'ctx>,
}

impl<'a, 'ctx> Frame<'a, 'ctx> {
    pub fn lay_out(
        emitter: &'a Emitter<'a, 'ctx>,
        function: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        slots: &[Value<'ctx>],
    ) -> Self {
        let size_of = |slot: Value| slot.object_size(&emitter.layout).unwrap_or(0);
        let alignment_of = |slot: Value| {
            VECTOR.max(if slot.is_static_slot() {
                slot.alignment()
            } else {
                slot.parameter_alignment().unwrap_or(0)
            })
        };
        // The runtime searches down from an object for the header, so the long ones go last.
        let mut slots = slots.to_vec();
        slots.sort_by_key(|&slot| size_of(slot));
        let mut objects: Vec<Object> = Vec::new();
        for &slot in &slots {
            let start = objects
                .last()
                .map_or(FIRST_OBJECT as u64, |last| last.limit)
                .next_multiple_of(alignment_of(slot));
            if let Some(last) = objects.last_mut() {
                last.limit = start;
            }
            let (end, markers) = (start + size_of(slot), || {
                plan.markers.iter().filter(|marker| marker.slot == slot)
            });
            objects.push(Object {
                slot,
                bytes: start..end,
                limit: (end + token::redzone(size_of(slot) as usize).min(LONGEST_REDZONE) as u64)
                    .next_multiple_of(VECTOR),
                line: markers().next().map_or(0, |marker| marker.call.line()),
                is_scoped: plan.has_clear_scopes
                    && markers().any(|marker| marker.is_end && !marker.is_final),
            });
        }
        let size = objects.last().map_or(0, |last| last.limit);
        emitter.before(emitter.entry(function));
        let memory = emitter
            .builder
            .build_array_alloca(emitter.i8, emitter.int(size), "memrezz.frame")
            .built();
        let alignment = slots.iter().map(|&slot| alignment_of(slot)).max().unwrap_or(VECTOR);
        memory
            .as_instruction()
            .expect("a slot")
            .set_alignment(alignment as u32)
            .expect("a power of two");
        let [start, end] = [(); 2].map(|()| Value::of(return_address(emitter)));
        Self { emitter, memory, objects, start, end }
    }

    fn at(&self, offset: u64) -> PointerValue<'ctx> {
        self.emitter.offset(self.memory, offset as i64)
    }

    pub fn enter(&self, function: FunctionValue<'ctx>, logs: bool) {
        let emitter = self.emitter;
        emitter.before(self.end);
        let layout = emitter.address(emitter.constant(&self.describe(function), WORD as u32));
        self.store(0, emitter.builder.build_xor(layout, emitter.address(self.memory), "").built());
        self.store(WORD, self.start.basic());
        let mut words = Words::new();
        fill(&mut words, HEADER..self.objects[0].bytes.start, Word::Token(0));
        words.insert(HEADER + MARK_OFFSET as u64, Word::Token(MARK_FRAME_START));
        for object in &self.objects {
            fill(&mut words, object.redzone()..object.limit, Word::Token(0));
            self.mark_end(&mut words, object);
        }
        self.write(&words);
        if logs {
            emitter.call(symbols::ENTER_FRAME, &[self.memory.into()]);
        }
    }

    fn mark_end(&self, words: &mut Words, object: &Object) {
        let (sanitizer, size) = (self.emitter.sanitizer, object.size() as usize);
        if sanitizer.tags_padding() && token::padding(size) != 0 {
            words.insert(object.redzone() - WORD, Word::Plain(token::padding(size)));
        }
        words.insert(object.redzone(), Word::Token(sanitizer.boundary(size)));
    }

    pub fn follow_scopes(&self, plan: &Plan<'ctx>) {
        for marker in plan.markers.iter().filter(|marker| !marker.is_final) {
            let Some(object) =
                self.objects.iter().find(|object| object.slot == marker.slot && object.is_scoped)
            else {
                continue;
            };
            self.emitter.before(marker.call);
            if object.size() > LONGEST_INLINE_SCOPE {
                self.call_for(
                    if marker.is_end { symbols::END_SCOPE } else { symbols::BEGIN_SCOPE },
                    object,
                );
                continue;
            }
            let mut words = Words::new();
            fill(
                &mut words,
                object.bytes.start..object.redzone(),
                if marker.is_end { Word::Token(0) } else { Word::Plain(0) },
            );
            if !marker.is_end {
                self.mark_end(&mut words, object);
                words.remove(&object.redzone());
            }
            words.insert(
                object.redzone() + MARK_OFFSET as u64,
                Word::Token(if marker.is_end { MARK_OUT_OF_SCOPE } else { 0 }),
            );
            self.write(&words);
        }
    }

    fn call_for(&self, function: &str, object: &Object) {
        self.emitter.call(
            function,
            &[self.at(object.bytes.start).into(), self.emitter.int(object.size()).into()],
        );
    }

    /// Tokens that stayed behind would do no harm, but each would cost a later access a search.
    pub fn leave(&self, exit: Value<'ctx>) {
        self.emitter.before(exit);
        let mut words = Words::new();
        fill(&mut words, HEADER..self.objects[0].bytes.start, Word::Plain(0));
        for object in &self.objects {
            let is_inline = object.size() <= LONGEST_INLINE_SCOPE;
            if object.is_scoped && !is_inline {
                self.call_for(symbols::BEGIN_SCOPE, object);
            }
            let first = if object.is_scoped && is_inline {
                object.bytes.start
            } else {
                object.bytes.end / VECTOR * VECTOR
            };
            fill(&mut words, first..object.limit, Word::Plain(0));
        }
        self.write(&words);
    }

    fn store(&self, offset: u64, value: impl BasicValue<'ctx>) {
        let store = self.emitter.store(self.at(offset), value);
        store.set_volatile(true).expect("a store");
        store
            .set_alignment(if offset.is_multiple_of(VECTOR) { VECTOR } else { WORD } as u32)
            .expect("a power of two");
    }

    /// Two plain tokens, or two zeroes, go in one store.
    fn write(&self, words: &Words) {
        let (emitter, builder) = (self.emitter, &self.emitter.builder);
        let token =
            words.values().any(|word| matches!(word, Word::Token(_))).then(|| emitter.token());
        let value = |word| match (word, token) {
            (Word::Token(0), Some(token)) => token,
            (Word::Token(mark), Some(token)) => {
                builder.build_or(token, emitter.int(mark), "").built()
            }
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
                    self.store(offset, *tokens.get_or_insert_with(|| pair(value(word))))
                }
                (Some(_), Word::Plain(_)) => self.store(offset, pair(value(word))),
                (None, _) => self.store(offset, value(word)),
            }
        }
    }

    /// The bytes of a `Layout`, its `Object`s and its strings.
    fn describe(&self, function: FunctionValue) -> Vec<u8> {
        let name = function.get_name().to_bytes();
        let mut strings =
            shim::demangle(name.strip_suffix(copies::SUFFIX.as_bytes()).unwrap_or(name));
        let size = self.objects.last().map_or(0, |last| last.limit);
        let mut words = vec![LAYOUT_MAGIC, size, self.objects.len() as u64];
        for object in &self.objects {
            strings.push(0);
            words.extend([
                object.bytes.start,
                object.size(),
                strings.len() as u64 | u64::from(object.line) << 32,
            ]);
            // Inlining and by-value arguments add suffixes to the variable's own name.
            strings
                .extend(object.slot.name().split(|&byte| byte == b'.').next().unwrap_or_default());
        }
        words.into_iter().flat_map(u64::to_le_bytes).chain(strings).chain([0]).collect()
    }

    pub fn move_objects_in(self) {
        let emitter = self.emitter;
        for object in &self.objects {
            emitter.before(self.start);
            let place = self.at(object.bytes.start);
            shim::replace_uses(object.slot, Value::of(place));
            if object.slot.is_static_slot() {
                erase(object.slot);
            } else {
                emitter.before(self.end);
                let argument = object.slot.basic().into_pointer_value();
                emitter
                    .builder
                    .build_memcpy(place, 1, argument, 1, emitter.int(object.size()))
                    .built();
            }
        }
        erase(self.end);
    }
}
