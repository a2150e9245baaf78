//! Lets the fuzzer bypass a comparison that tests a checksum. Only a run can tell which do.

use crate::comparison_sites;
use crate::comparisons::is_counter;
use crate::emit::{Built, Emitter};
use inkwell::IntPredicate::{EQ, NE};
use inkwell::values::FunctionValue;
use memrezz_abi::comparison::SiteSet;
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, Value};

/// Mutation guesses a checksum of one byte.
pub fn may_test(instruction: Value) -> bool {
    let is_data =
        |value: Value| !value.is_constant() && !is_counter(value) && !is_address(value, 2);
    matches!(instruction.predicate(), Some(EQ | NE))
        && matches!(instruction.operand(0).ty().bits(), Some(16 | 32 | 64))
        && instruction.metadata("nosanitize").is_none()
        && instruction.operands().all(is_data)
}

fn is_address(value: Value, depth: u32) -> bool {
    use Opcode::*;
    match value.opcode() {
        Some(LLVMPtrToInt) => true,
        Some(LLVMSub | LLVMAShr | LLVMLShr | LLVMSDiv | LLVMTrunc) if depth > 0 => {
            is_address(value.operand(0), depth - 1)
        }
        _ => false,
    }
}

/// It comes after the calls that log, which must see the real operands.
pub fn allow_bypass<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    let tests: Vec<_> = ir::instructions(function).filter(|&it| may_test(it)).collect();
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
