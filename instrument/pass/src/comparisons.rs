//! Comparisons: which are worth logging, and the constants that they give the dictionary.

use crate::comparison_sites;
use crate::emit::{Built, Emitter};
use crate::operands::{is_counter, is_result, may_test_checksum};
use inkwell::FloatPredicate;
use inkwell::IntPredicate::*;
use inkwell::values::{BasicValueEnum, FunctionValue, IntValue};
use memrezz_abi::comparison::shape::*;
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, Value};
use std::collections::BTreeSet;

const LONGEST_WORD: usize = 96;

pub fn find(function: FunctionValue) -> Vec<Value> {
    ir::instructions(function).filter(|&instruction| is_worth_logging(instruction)).collect()
}

/// Whether a logging run must do something other than a plain one.
pub fn has_any(function: FunctionValue) -> bool {
    ir::instructions(function)
        .any(|each| is_worth_logging(each) || matches!(each.callee_name(), b"memcmp" | b"bcmp"))
}

/// Mutation finds 0, 1 and -1 by itself, and a loop's counter is not in the input.
fn is_worth_logging(instruction: Value) -> bool {
    let is_dull = |operand: Value| matches!(operand.signed(), Some(-1..=1)) || is_counter(operand);
    let has_integers = || {
        matches!(instruction.operand(0).ty().bits(), Some(8..=64))
            && instruction.metadata("nosanitize").is_none()
    };
    match instruction.opcode() {
        Some(Opcode::LLVMICmp) => has_integers() && !instruction.operands().any(is_dull),
        Some(Opcode::LLVMFCmp) => {
            float_width(instruction.operand(0)).is_some()
                && !instruction.operands().any(Value::is_zero)
        }
        Some(Opcode::LLVMSwitch) => has_integers() && instruction.cases().next().is_some(),
        _ => false,
    }
}

/// For a comparison or a `switch`. `flags` are those of its shape.
pub fn log<'ctx>(emitter: &Emitter<'ctx>, comparison: Value<'ctx>, flags: u32) {
    if comparison.opcode() != Some(Opcode::LLVMSwitch) {
        return pass_operands(emitter, comparison, flags | IS_LOGGED);
    }
    let cases: Vec<_> = comparison.cases().filter_map(Value::unsigned).collect();
    let table: Vec<_> =
        [cases.len() as u64].into_iter().chain(cases).flat_map(u64::to_le_bytes).collect();
    let (value, table) = (emitter.as_word(comparison.operand(0)), emitter.constant(&table, 8));
    emitter.call(
        symbols::LOG_SWITCH,
        &[value.into(), table.into(), shape(emitter, comparison, flags)],
    );
}

pub fn pass_operands<'ctx>(emitter: &Emitter<'ctx>, comparison: Value<'ctx>, flags: u32) {
    let as_it_is = |operand: Value<'ctx>| match operand.ty().bits() {
        None => float_bits(emitter, operand).map_or(operand.basic(), Into::into),
        Some(8 | 16 | 32) => operand.basic(),
        _ => emitter.as_word(operand).into(),
    };
    let [left, right] = [0, 1].map(|index| as_it_is(comparison.operand(index)));
    emitter.call(symbols::LOG_COMPARISON, &[left, right, shape(emitter, comparison, flags)]);
}

fn shape<'ctx>(emitter: &Emitter<'ctx>, comparison: Value, flags: u32) -> BasicValueEnum<'ctx> {
    let left = comparison.operand(0);
    let is_switch = comparison.opcode() == Some(Opcode::LLVMSwitch);
    let traits = [
        (float_width(left).is_some(), IS_FLOAT),
        (left.ty().is_plain_pointer(), IS_POINTER),
        (compares_text(left), FOLLOWS_BYTES),
        (is_result(left.just_stored().unwrap_or(left)), IS_RESULT),
        (may_test_checksum(comparison), MAY_BYPASS),
        (is_switch || comparison.operand(1).is_constant(), HAS_CONSTANT_RIGHT),
    ];
    let traits: u32 = traits.into_iter().filter_map(|(has, it)| has.then_some(it)).sum();
    let bits = left.ty().bits().or(float_width(left)).unwrap_or(64);
    let shape = bits | flags | order(comparison) | traits;
    emitter.int(symbols::sited(shape, comparison_sites::of(comparison))).into()
}

/// `a > b` decides the same as `a <= b`.
pub fn order(comparison: Value) -> u32 {
    use FloatPredicate as Float;
    let of_floats = comparison.instruction().and_then(|it| it.get_fcmp_predicate());
    match (comparison.predicate(), of_floats) {
        (Some(ULT | UGE), _) | (_, Some(Float::OLT | Float::ULT | Float::OGE | Float::UGE)) => {
            IS_ORDERED
        }
        (Some(ULE | UGT), _) | (_, Some(Float::OLE | Float::ULE | Float::OGT | Float::UGT)) => {
            IS_ORDERED | OR_EQUAL
        }
        (Some(SLT | SGE), _) => IS_ORDERED | IS_SIGNED,
        (Some(SLE | SGT), _) => IS_ORDERED | OR_EQUAL | IS_SIGNED,
        _ => 0,
    }
}

fn float_width(value: Value) -> Option<u32> {
    match value.ty().kind() {
        ir::TypeKind::LLVMFloatTypeKind => Some(32),
        ir::TypeKind::LLVMDoubleTypeKind => Some(64),
        _ => None,
    }
}

pub fn float_bits<'ctx>(emitter: &Emitter<'ctx>, value: Value<'ctx>) -> Option<IntValue<'ctx>> {
    let ty = if float_width(value)? == 32 { emitter.i32 } else { emitter.i64 };
    let bits = emitter.builder.build_bit_cast(value.basic(), ty, "").built();
    Some(emitter.widen(bits.into_int_value()))
}

/// The string in a test such as `strcmp(name, "word") == 0`.
pub fn word(comparison: Value) -> Option<Vec<u8>> {
    Some(comparison.operand(0))
        .filter(|&call| compares_text(call))
        .and_then(|call| words(call).next())
}

fn words(call: Value) -> impl Iterator<Item = Vec<u8>> {
    let limit = call.arguments().nth(2).and_then(Value::unsigned);
    call.arguments().take(3).filter_map(move |it| text(it, limit))
}

/// Each word as its length and its bytes.
pub fn dictionary(functions: &[FunctionValue]) -> Vec<u8> {
    let mut words = BTreeSet::new();
    for instruction in functions.iter().flat_map(|&function| ir::instructions(function)) {
        match instruction.opcode() {
            Some(Opcode::LLVMICmp) if matches!(instruction.predicate(), Some(EQ | NE)) => {
                words.extend(magic_number(instruction.operand(1)));
            }
            Some(Opcode::LLVMSwitch) => words.extend(instruction.cases().filter_map(magic_number)),
            _ if compares_text(instruction) => words.extend(self::words(instruction)),
            _ => {}
        }
    }
    words.into_iter().flat_map(|word: Vec<u8>| [word.len() as u8].into_iter().chain(word)).collect()
}

/// Programs wrap the library's comparisons in their own, under like names.
fn compares_text(call: Value) -> bool {
    let name = String::from_utf8_lossy(call.callee_name()).to_ascii_lowercase();
    ["cmp", "compare", "equal", "strstr", "casestr", "memmem"]
        .iter()
        .any(|part| name.contains(part))
}

/// Mutation soon guesses a number that has fewer than three bytes other than 0 and 0xFF.
fn magic_number(constant: Value) -> Option<Vec<u8>> {
    let mut bytes = constant.unsigned()?.to_le_bytes().to_vec();
    bytes.truncate(constant.ty().bits()? as usize / 8);
    (bytes.iter().filter(|byte| !matches!(byte, 0 | 0xFF)).count() >= 3).then_some(bytes)
}

fn text(pointer: Value, limit: Option<u64>) -> Option<Vec<u8>> {
    let bytes = pointer.initial_bytes().filter(|_| pointer.is_constant_variable())?;
    let compared = limit.and_then(|limit| bytes.get(..limit as usize));
    let bytes = compared.or(bytes.strip_suffix(b"\0")).unwrap_or(bytes);
    (2..=LONGEST_WORD).contains(&bytes.len()).then(|| bytes.to_vec())
}
