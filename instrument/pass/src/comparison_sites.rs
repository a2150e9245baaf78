//! Names the comparisons that the fuzzer may ask about: those that decide branches, and those that
//! may test checksums. A name is kept as metadata, so that a function's copy has it too.

use crate::emit::Emitter;
use crate::operands::may_test_checksum;
use inkwell::values::FunctionValue;
use memrezz_static_filter::ir::{self, Opcode, Value};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Of a `phi`.
const MOST_OPERANDS: usize = 4;
const METADATA: &str = "memrezz.site";

pub fn name_all<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    // Without its folder, so that a seeded campaign is the same wherever its target was built.
    let path = emitter.module.get_source_file_name().to_bytes();
    let source = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let seed = xxh3_64_with_seed(function.get_name().to_bytes(), xxh3_64_with_seed(source, 0));
    let wanted = ir::instructions(function).flat_map(|instruction| {
        deciding(instruction)
            .into_iter()
            .chain(may_test_checksum(instruction).then_some(instruction))
    });
    for (comparison, number) in wanted.zip(0u32..).filter(|(it, _)| of(*it) == 0) {
        let site = (xxh3_64_with_seed(&number.to_le_bytes(), seed) as u32).max(1);
        let text = emitter.context.metadata_string(&site.to_string());
        let (node, kind) =
            (emitter.context.metadata_node(&[text.into()]), emitter.context.get_kind_id(METADATA));
        comparison.instruction().expect("an instruction").set_metadata(node, kind).expect("a node");
    }
}

/// 0 if it has no name.
pub fn of(comparison: Value) -> u32 {
    let text = comparison.metadata_text(METADATA).and_then(|text| str::from_utf8(text).ok());
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The comparisons that choose where a terminator leads. A `switch` is its own.
pub fn deciding(terminator: Value) -> Vec<Value> {
    match terminator.opcode() {
        Some(Opcode::LLVMSwitch) => vec![terminator],
        Some(Opcode::LLVMBr) if terminator.operands().len() > 1 => {
            let mut seen = FxHashSet::default();
            parts(terminator.operand(0), 3).into_iter().filter(|&it| seen.insert(it)).collect()
        }
        _ => Vec::new(),
    }
}

fn parts(condition: Value, depth: u32) -> Vec<Value> {
    use Opcode::*;
    match condition.opcode().filter(|_| condition.instruction().is_some()) {
        Some(LLVMICmp | LLVMFCmp) => vec![condition],
        Some(LLVMAnd | LLVMOr | LLVMXor | LLVMSelect | LLVMFreeze | LLVMPHI) if depth > 0 => {
            condition
                .operands()
                .take(MOST_OPERANDS)
                .flat_map(|operand| parts(operand, depth - 1))
                .collect()
        }
        _ => Vec::new(),
    }
}
