//! Lets the fuzzer bypass a comparison that tests a checksum. Only a run can tell which do.

use crate::comparison_sites;
use crate::emit::{Built, Emitter};
use crate::operands::may_test_checksum;
use inkwell::IntPredicate::NE;
use inkwell::values::FunctionValue;
use memrezz_abi::comparison::SiteSet;
use memrezz_abi::symbols;
use memrezz_static_filter::ir;

/// It comes after the calls that log, which must see the real operands.
pub fn allow_bypass<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    let tests: Vec<_> = ir::instructions(function).filter(|&it| may_test_checksum(it)).collect();
    for test in tests {
        let site @ 1.. = comparison_sites::of(test) else { continue };
        let (byte, bit) = SiteSet::place(site);
        emitter.before(test);
        let set = emitter
            .runtime_variable(symbols::BYPASSED, emitter.i8.array_type(SiteSet::BYTES as u32));
        let bits = emitter.load(emitter.i8, emitter.offset(set, byte as i64));
        let own = emitter.and(bits, emitter.i8.const_int(bit.into(), false));
        let [left, right] = [0, 1].map(|side| test.operand(side).integer());
        let chosen =
            emitter.builder.build_select(emitter.compare(NE, own, 0), left, right, "").built();
        test.instruction().expect("a comparison").set_operand(1, chosen);
    }
}
