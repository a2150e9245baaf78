//! Edge counters. Each has a byte of its own, so none collide.

use crate::block_table::BlockTable;
use crate::emit::Emitter;
use crate::{comparison_sites, shim};
use inkwell::IntPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use memrezz_abi::module::MAX_MODULE_EDGES;
use memrezz_static_filter::flow::Flow;
use memrezz_static_filter::ir::{self, Opcode, Value};

/// Before optimisation, which would merge a row of tests into one branch, or turn one into a `select`.
/// Passing some of them would then take no new edge.
pub fn keep_branches_apart(module: &Module) {
    let kind = Attribute::get_named_enum_kind_id("optforfuzzing");
    let attribute = module.get_context().create_enum_attribute(kind, 0);
    for function in module.get_functions().filter(|it| it.count_basic_blocks() > 0) {
        function.add_attribute(AttributeLoc::Function, attribute);
    }
}

/// Those of a module.
pub struct Edges {
    pub count: u32,
    pub blocks: BlockTable,
}

impl Edges {
    /// With critical edges split, counting blocks counts edges.
    pub fn add<'ctx>(&mut self, emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
        branch_on_divisors(emitter, function);
        shim::split_critical_edges(function);
        comparison_sites::name_all(emitter, function);
        self.blocks.begin_function(function);
        let flow = Flow::new(function);
        let mut places = Vec::new();
        for (&block, witnesses) in flow.blocks.iter().zip(flow.witnesses()) {
            let place = witnesses.is_none().then(|| emitter.start_of(block));
            match place.filter(|place| place.opcode() != Some(Opcode::LLVMUnreachable)) {
                Some(place) => {
                    let edge = self.count % MAX_MODULE_EDGES as u32;
                    self.blocks.add_counted(block, edge, &flow);
                    places.push((place, edge));
                    self.count += 1;
                }
                None => self.blocks.add_implied(block, &witnesses.unwrap_or_default(), &flow),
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

/// A divisor of 0 is then a branch not yet taken, which the fuzzer tries to solve.
fn branch_on_divisors<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    use Opcode::*;
    let may_trap = |it: &Value| {
        matches!(it.opcode(), Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem))
            && matches!(it.ty().bits(), Some(..=64))
            && !it.operand(1).is_constant()
    };
    for division in ir::instructions(function).filter(may_trap).collect::<Vec<_>>() {
        let is_zero = |_| emitter.compare(IntPredicate::EQ, division.operand(1).integer(), 0);
        emitter.rarely(division, 1, is_zero, || {});
    }
}
