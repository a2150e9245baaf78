//! Marks for the elements that automata load from their tables. Like edges, they are set in every run.

use crate::emit::{Built, Emitter};
use inkwell::values::FunctionValue;
use memrezz_abi::module::{MAX_MODULE_EDGES, Module};
use memrezz_static_filter::ir::Value;
use memrezz_static_filter::tables::{self, TableLoad};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Elements<'ctx> {
    /// By table, and by whether values tell its elements apart.
    first_marks: FxHashMap<(Value<'ctx>, bool, u64), u64>,
    pub count: u64,
}

impl<'ctx> Elements<'ctx> {
    pub fn mark(&mut self, emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
        for TableLoad { load, table, element, elements } in tables::find(function, &emitter.layout)
        {
            let first =
                *self.first_marks.entry((table, element == load, elements)).or_insert(self.count);
            if first + elements > MAX_MODULE_EDGES as u64 {
                continue;
            }
            self.count = self.count.max(first + elements);
            emitter.before(load.next().expect("a block ends with a branch"));
            let field = std::mem::offset_of!(Module, marks) as i64;
            let marks =
                emitter.load_setting(emitter.offset(emitter.descriptor.as_pointer_value(), field));
            // The mask keeps a faulty program's index within the map.
            let number = emitter.and(emitter.widen(element.integer()), emitter.int(elements - 1));
            // SAFETY: any one index is valid for `i8`.
            let mark = unsafe { emitter.builder.build_gep(emitter.i8, marks, &[number], "") };
            emitter
                .store(emitter.offset(mark.built(), first as i64), emitter.i8.const_int(1, false));
        }
    }
}
