//! The accesses that are left to the runtime's library functions, which check them.

use crate::emit::{Built, Emitter, erase};
use crate::shim;
use inkwell::IntPredicate::ULT;
use inkwell::values::{FunctionValue, IntValue};
use memrezz_static_filter::ir::{self, Opcode, Value};
use memrezz_static_filter::{Check, Plan, Size, Transfer};
use rustc_hash::FxHashSet;

/// Library functions that the back end could expand into unchecked loads and stores.
const EXPANDABLE: [&[u8]; 9] = [
    b"bcmp", b"memchr", b"memcmp", b"mempcpy", b"stpcpy", b"strcmp", b"strcpy", b"strlen",
    b"strnlen",
];

/// The function that does an intrinsic's work, unless the intrinsic must not become a call.
pub fn library_function(instruction: Value) -> Option<&'static str> {
    let transfer = Transfer::of(instruction)?;
    let is_plain = instruction
        .callee_name()
        .split(|&byte| byte == b'.')
        .skip(2)
        .all(|part| matches!(part, b"p0" | b"i32" | b"i64"));
    is_plain.then_some(match transfer {
        Transfer::Copy => "memcpy",
        Transfer::Move => "memmove",
        Transfer::Set => "memset",
    })
}

/// Makes sure that what the runtime's library functions must see reaches them as a call. If the
/// function `logs`, that includes short comparisons, which are otherwise checked inline.
pub fn keep<'ctx>(
    emitter: &Emitter<'ctx>,
    function: FunctionValue<'ctx>,
    plan: &Plan<'ctx>,
    is_checked: bool,
    logs: bool,
) {
    let inline: FxHashSet<_> =
        plan.verdicts.iter().map(|verdict| verdict.access.instruction).collect();
    for call in ir::instructions(function).filter(|call| EXPANDABLE.contains(&call.callee_name())) {
        if logs || is_checked && !inline.contains(&call) {
            shim::mark_call(call, emitter.attribute("nobuiltin"));
        }
    }
    for verdicts in plan.by_instruction().filter(|_| is_checked) {
        let instruction = verdicts[0].access.instruction;
        let Some(name) = library_function(instruction) else { continue };
        let call = || {
            let [to, second, size] = [0, 1, 2].map(|index| instruction.operand(index).basic());
            let widen = |byte| emitter.builder.build_int_z_extend(byte, emitter.i32, "").built();
            let second = second.try_into().map_or(second, |byte: IntValue| widen(byte).into());
            emitter.call_library(name, &[to, second, emitter.widen(size.into_int_value()).into()]);
        };
        let may_overlap =
            name == "memcpy" && may_overlap(instruction.operand(0), instruction.operand(1));
        match verdicts[0].access.size {
            Size::Fixed(size) if verdicts.iter().all(|verdict| verdict.check != Check::Call) => {
                if may_overlap {
                    emitter.rarely(instruction, 1, |_| overlaps(emitter, instruction, size), call);
                }
            }
            _ => {
                emitter.before(instruction);
                call();
                erase(instruction);
            }
        }
    }
}

/// Two pointers cannot overlap if one is into a named object and the other is into another, or
/// came from the caller before this frame existed.
fn may_overlap(to: Value, from: Value) -> bool {
    fn root(pointer: Value) -> Value {
        std::iter::successors(Some(pointer), |each| {
            (each.opcode() == Some(Opcode::LLVMGetElementPtr)).then(|| each.operand(0))
        })
        .take(16)
        .last()
        .unwrap_or(pointer)
    }
    let (to, from) = (root(to), root(from));
    let is_slot = |root: Value| root.allocated_type().is_some();
    let is_named = |root: Value| is_slot(root) || root.global_variable().is_some();
    let is_from_caller = |root: Value| root.opcode().is_none();
    let are_apart = is_named(to) && is_named(from)
        || is_slot(to) && is_from_caller(from)
        || is_slot(from) && is_from_caller(to);
    to == from || !are_apart && !from.is_constant_variable()
}

fn overlaps<'ctx>(emitter: &Emitter<'ctx>, copy: Value<'ctx>, size: u64) -> IntValue<'ctx> {
    let [to, from] = [0, 1].map(|index| emitter.address(copy.operand(index).pointer()));
    let distance = emitter.builder.build_int_sub(to, from, "").built();
    emitter.compare(ULT, emitter.add(distance, emitter.int(size - 1)), 2 * size - 1)
}
