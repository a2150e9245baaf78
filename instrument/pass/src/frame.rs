//! The frame that holds a function's fixed stack objects, in the layout of `memrezz_abi::frame`.

use crate::copies::original_name;
use crate::emit::{Built, Emitter, erase};
use crate::shim;
use inkwell::values::{BasicValue, FunctionValue, PointerValue};
use memrezz_abi::frame::{FIRST_OBJECT, LAYOUT_MAGIC, MARK_OFFSET};
use memrezz_abi::symbols;
use memrezz_abi::token;
use memrezz_static_filter::Plan;
use memrezz_static_filter::ir::Value;
use std::ops::Range;

pub const WORD: u64 = token::WORD as u64;
pub const PAGE: u64 = 4096;
/// The unit of token stores.
pub const VECTOR: u64 = 16;
/// Every call writes and clears the redzones, so they grow less than the heap's.
const LONGEST_REDZONE: usize = 128;

pub struct Object<'ctx> {
    pub slot: Value<'ctx>,
    pub bytes: Range<u64>,
    /// Where its redzone ends.
    pub limit: u64,
    line: u32,
    /// Whether the function goes on after the object's scope has ended.
    pub is_scoped: bool,
}

impl Object<'_> {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub fn redzone(&self) -> u64 {
        self.bytes.end.next_multiple_of(WORD)
    }

    /// The word of its redzone that says whether it is out of scope.
    pub fn mark(&self) -> u64 {
        self.redzone() + MARK_OFFSET as u64
    }
}

pub fn return_address<'ctx>(emitter: &Emitter<'ctx>) -> PointerValue<'ctx> {
    emitter.intrinsic("llvm.returnaddress", &[emitter.int32(0).into()])
}

pub struct Frame<'a, 'ctx> {
    pub emitter: &'a Emitter<'ctx>,
    pub memory: PointerValue<'ctx>,
    pub objects: Vec<Object<'ctx>>,
    /// The prologue's first instruction, which gives the return address.
    start: Value<'ctx>,
    /// A placeholder that marks the prologue's end.
    end: Value<'ctx>,
}

impl<'a, 'ctx> Frame<'a, 'ctx> {
    pub fn lay_out(
        emitter: &'a Emitter<'ctx>,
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
            let end = start + size_of(slot);
            let markers = || plan.markers.iter().filter(|marker| marker.slot == slot);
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
        let alignment = slots.iter().map(|&slot| alignment_of(slot)).max().unwrap_or(VECTOR);
        let memory = emitter.allocate(emitter.int(size), alignment, "memrezz.frame");
        let [start, end] = [(); 2].map(|()| Value::of(return_address(emitter)));
        Self { emitter, memory, objects, start, end }
    }

    fn at(&self, offset: u64) -> PointerValue<'ctx> {
        self.emitter.offset(self.memory, offset as i64)
    }

    /// Leaves the builder in the prologue, where the redzones are to be set up.
    pub fn write_header(&self, function: FunctionValue<'ctx>) {
        let emitter = self.emitter;
        emitter.before(self.end);
        let layout = emitter.address(emitter.constant(&self.describe(function), WORD as u32));
        self.store(0, emitter.builder.build_xor(layout, emitter.address(self.memory), "").built());
        self.store(WORD, self.start.basic());
    }

    /// In place of [`Self::write_header`]: the runtime sets the frame up, and says where it lies.
    pub fn open_by_call(&mut self, function: FunctionValue<'ctx>) {
        let emitter = self.emitter;
        emitter.before(self.end);
        let layout = emitter.constant(&self.describe(function), WORD as u32);
        let may_move = emitter.int32((Value::of(self.memory).alignment() <= PAGE).into());
        let arguments = [self.memory.into(), layout.into(), self.start.basic(), may_move.into()];
        self.memory = emitter.call_for(emitter.pointer, symbols::OPEN_FRAME, &arguments).pointer();
    }

    pub fn change_scope_by_call(&self, object: &Object, is_end: bool) {
        let name = if is_end { symbols::END_SCOPE } else { symbols::BEGIN_SCOPE };
        let (start, size) = (self.at(object.bytes.start), self.emitter.int(object.size()));
        self.emitter.call(name, &[start.into(), size.into()]);
    }

    pub fn size(&self) -> u64 {
        self.objects.last().map_or(0, |last| last.limit)
    }

    pub fn store(&self, offset: u64, value: impl BasicValue<'ctx>) {
        let alignment = if offset.is_multiple_of(VECTOR) { VECTOR } else { WORD };
        self.emitter.store_metadata(self.at(offset), value, alignment);
    }

    /// The bytes of a `Layout`, its `Object`s and its strings.
    fn describe(&self, function: FunctionValue) -> Vec<u8> {
        let mut strings = shim::demangle(original_name(function.get_name().to_bytes()));
        let mut words = vec![LAYOUT_MAGIC, self.size(), self.objects.len() as u64];
        for object in &self.objects {
            strings.push(0);
            words.extend([
                object.bytes.start,
                object.size(),
                strings.len() as u64 | u64::from(object.line) << 32,
            ]);
            strings.extend(object.slot.variable_name());
        }
        words.into_iter().flat_map(u64::to_le_bytes).chain(strings).chain([0]).collect()
    }

    pub fn move_objects_in(self) {
        let emitter = self.emitter;
        for object in &self.objects {
            emitter.before(self.end);
            let place = self.at(object.bytes.start);
            shim::replace_uses(object.slot, Value::of(place));
            if object.slot.is_static_slot() {
                erase(object.slot);
            } else {
                let (argument, size) = (object.slot.pointer(), emitter.int(object.size()));
                emitter.builder.build_memcpy(place, 1, argument, 1, size).built();
            }
        }
        erase(self.end);
    }
}
