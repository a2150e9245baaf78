//! What a comparison's operands seem to be.

use inkwell::IntPredicate::{EQ, NE};
use memrezz_static_filter::ir::{Opcode, Value};

pub fn is_counter(value: Value) -> bool {
    let is_step = |step: Value, phi: Value| {
        step.opcode() == Some(Opcode::LLVMAdd)
            && step.operand(0) == phi
            && step.operand(1).is_constant()
    };
    match value.opcode() {
        Some(Opcode::LLVMPHI) => value.operands().any(|step| is_step(step, value)),
        Some(Opcode::LLVMAdd) => {
            let phi = value.operand(0);
            phi.opcode() == Some(Opcode::LLVMPHI)
                && is_step(value, phi)
                && phi.operands().any(|step| step == value)
        }
        _ => false,
    }
}

pub fn is_result(value: Value) -> bool {
    value.is_call() || value.opcode() == Some(Opcode::LLVMPHI)
}

/// Mutation guesses a checksum of one byte.
pub fn may_test_checksum(instruction: Value) -> bool {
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
