//! Edge counters. Each has a byte of its own, so none collide.

use crate::emit::Emitter;
use crate::line_table::LineTable;
use crate::shim;
use inkwell::values::FunctionValue;
use memrezz_abi::module::MAX_MODULE_EDGES;
use memrezz_static_filter::flow::Flow;
use memrezz_static_filter::ir::Opcode;

/// Those of a module.
#[derive(Default)]
pub struct Edges {
    pub count: u32,
    pub lines: LineTable,
}

impl Edges {
    /// With critical edges split, counting blocks counts edges.
    pub fn add<'ctx>(&mut self, emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
        shim::split_critical_edges(function);
        let (flow, first_block) = (Flow::new(function), self.lines.blocks());
        let mut places = Vec::new();
        for (&block, witnesses) in flow.blocks.iter().zip(flow.witnesses()) {
            let place = witnesses.is_none().then(|| emitter.start_of(block));
            match place.filter(|place| place.opcode() != Some(Opcode::LLVMUnreachable)) {
                Some(place) => {
                    let edge = self.count % MAX_MODULE_EDGES as u32;
                    self.lines.add_counted(block, edge);
                    places.push((place, edge));
                    self.count += 1;
                }
                None => self
                    .lines
                    .add_implied(block, witnesses.into_iter().flatten().map(|it| first_block + it)),
            }
        }
        let Some(&(entry, _)) = places.first() else { return };
        emitter.before(entry);
        // The map's address is the descriptor's first field.
        let counters = emitter.load_setting(emitter.descriptor.as_pointer_value());
        for (place, edge) in places {
            emitter.before(place);
            let counter = emitter.offset(counters, edge.into());
            let count = emitter.load(emitter.i8, counter);
            emitter.store(counter, emitter.add(count, emitter.i8.const_int(1, false)));
        }
    }
}
