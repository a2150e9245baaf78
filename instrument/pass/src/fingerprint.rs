//! A hash of a module's code before it is instrumented, which tells whether two builds are of one
//! program.
//!
//! Builds of one program may be made in different folders, on different days. So a text counts only
//! if the code compares data with it, and a function that uses a path may hold any numbers: one of
//! them may be the path's length.

use inkwell::values::FunctionValue;
use memrezz_static_filter::ir::{self, Opcode, Value};
use xxhash_rust::xxh3::Xxh3;

pub fn of(functions: &[FunctionValue], dictionary: &[u8]) -> u64 {
    let mut hash = Xxh3::new();
    hash.update(dictionary);
    for &function in functions {
        hash.update(function.get_name().to_bytes());
        let has_path = ir::instructions(function).flat_map(Value::operands).any(is_path);
        for value in ir::instructions(function) {
            hash.update(&[value.opcode().map_or(0, |opcode| opcode as u8)]);
            hash.update(&[value.predicate().map_or(0, |predicate| predicate as u8)]);
            hash.update(value.callee_name());
            for number in numbers(value).filter(|_| !has_path) {
                hash.update(&number.to_le_bytes());
            }
        }
    }
    hash.digest()
}

/// Since LLVM 22, the cases of a `switch` are not among its operands.
fn numbers(instruction: Value) -> impl Iterator<Item = u64> {
    let is_switch = instruction.opcode() == Some(Opcode::LLVMSwitch);
    let operands = instruction.operands().take(if is_switch { 1 } else { usize::MAX });
    let cases = is_switch.then(|| instruction.cases()).into_iter().flatten();
    operands.chain(cases).filter_map(Value::unsigned)
}

fn is_path(value: Value) -> bool {
    value.initial_bytes().is_some_and(|text| text.contains(&b'/'))
}
