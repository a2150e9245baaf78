//! Edge counters. Each has a byte of its own, so none collide.

use crate::emit::Emitter;
use crate::shim;
use inkwell::values::FunctionValue;
use memrezz_abi::module::MAX_MODULE_EDGES;
use memrezz_static_filter::flow::Flow;
use memrezz_static_filter::ir::Opcode;

/// With critical edges split, counting blocks counts edges. `edges` is the module's count so far.
pub fn count<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>, edges: &mut u32) {
    shim::split_critical_edges(function);
    let blocks = Flow::new(function).blocks_to_count();
    let places: Vec<_> = blocks.into_iter().map(|block| emitter.start_of(block)).collect();
    emitter.before(places[0]);
    // The map's address is the descriptor's first field.
    let counters = emitter.load_setting(emitter.descriptor.as_pointer_value());
    for place in places.into_iter().filter(|place| place.opcode() != Some(Opcode::LLVMUnreachable))
    {
        emitter.before(place);
        let counter = emitter.offset(counters, i64::from(*edges) % MAX_MODULE_EDGES as i64);
        let count = emitter.load(emitter.i8, counter);
        emitter.store(counter, emitter.add(count, emitter.i8.const_int(1, false)));
        *edges += 1;
    }
}
