//! Lets the fuzzer bypass a comparison that tests a checksum. Only a run can tell which do.

use crate::comparison_sites;
use crate::emit::{Built, Emitter};
use crate::operands::may_test_checksum;
use inkwell::IntPredicate::EQ;
use inkwell::values::FunctionValue;
use memrezz_abi::comparison::{BYPASS_SLOTS, bypass_slot};
use memrezz_abi::symbols;
use memrezz_static_filter::ir;

/// It comes after the calls that log, which must see the real operands.
pub fn allow_bypass<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    let tests: Vec<_> = ir::instructions(function).filter(|&it| may_test_checksum(it)).collect();
    for test in tests {
        let site @ 1.. = comparison_sites::of(test) else { continue };
        emitter.before(test);
        let slots = emitter
            .runtime_variable(symbols::BYPASSED, emitter.i32.array_type(BYPASS_SLOTS as u32));
        let slot = emitter.offset(slots, (bypass_slot(site) * size_of::<u32>()) as i64);
        let is_bypassed = emitter.compare(EQ, emitter.load(emitter.i32, slot), site.into());
        let [left, right] = [0, 1].map(|side| test.operand(side).integer());
        let chosen = emitter.builder.build_select(is_bypassed, left, right, "").built();
        test.instruction().expect("a comparison").set_operand(1, chosen);
    }
}
