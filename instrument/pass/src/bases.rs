//! The pointers from which accesses start. In a run with the check `bounds`, an access must stay in
//! the object that its base points into.

use crate::copies::Placement;
use crate::emit::Emitter;
use crate::globals;
use inkwell::targets::TargetData;
use inkwell::values::{FunctionValue, GlobalValue, StructValue};
use memrezz_abi::module::Global;
use memrezz_abi::symbols;
use memrezz_abi::token::MIN_REDZONE;
use memrezz_static_filter::ir::{self, Opcode, Value};
use memrezz_static_filter::{Access, Address};

/// `None` if the access cannot jump over a redzone, or may be meant to.
pub fn of<'ctx>(access: &Access<'ctx>, layout: &TargetData) -> Option<Value<'ctx>> {
    const DEEPEST: usize = 4;
    let is_field = access.ty().is_some() && access.instruction.alignment() > 1;
    let is_meant = |&(index, stride): &(Value, u64)| {
        stride == 1 && (is_difference(index) || is_field && may_be_distance(index, 0))
    };
    let may_jump = |it: &Address| {
        !it.base.indexes.is_empty() || it.offset.unsigned_abs() >= MIN_REDZONE as u64
    };
    let (mut pointers, mut found) = (vec![access.pointer], None);
    for _ in 0..DEEPEST {
        let addresses: Vec<_> = pointers.iter().map(|&it| Address::of(it, layout)).collect();
        let Some(root) = addresses.last().map(|it| it.base.root) else { break };
        if addresses.iter().flat_map(|it| &it.base.indexes).any(is_meant) {
            break;
        }
        found = (found.is_some() || addresses.iter().any(may_jump)).then_some(root);
        pointers = sources(root, layout);
    }
    found.filter(|root| root.ty().is_plain_pointer())
}

/// Where a pointer in a variable or a loop comes from: the loop's steps, and last its start.
fn sources<'ctx>(pointer: Value<'ctx>, layout: &TargetData) -> Vec<Value<'ctx>> {
    if pointer.opcode() != Some(Opcode::LLVMPHI) {
        return pointer.just_stored().into_iter().collect();
    }
    let (steps, starts): (Vec<_>, Vec<_>) =
        pointer.operands().partition(|&it| Address::of(it, layout).base.root == pointer);
    if starts.len() == 1 { [steps, starts].concat() } else { Vec::new() }
}

/// As when a program rebases its pointers after a copy.
fn is_difference(index: Value) -> bool {
    index.opcode() == Some(Opcode::LLVMSub)
        && index.operands().all(|it| it.opcode() == Some(Opcode::LLVMPtrToInt))
}

/// Programs keep the distance from one object to another, add it to a `char *` and cast the sum.
/// It takes a whole word, and is not computed as an index is.
fn may_be_distance(index: Value, depth: u32) -> bool {
    use Opcode::*;
    const DEEPEST: u32 = 3;
    match index.opcode() {
        _ if index.is_constant() || index.ty().bits() != Some(64) => false,
        None | Some(LLVMLoad | LLVMCall | LLVMInvoke | LLVMPtrToInt) => true,
        Some(LLVMAdd | LLVMSub | LLVMSelect | LLVMPHI | LLVMFreeze) => {
            depth < DEEPEST && index.operands().any(|it| may_be_distance(it, depth + 1))
        }
        _ => false,
    }
}

/// The pointers that a function moves backwards and then passes on, each with its base. Some lie
/// before their object on purpose: for arrays that count from 1, or for a window into a stream.
pub fn moved_back<'ctx>(
    function: FunctionValue<'ctx>,
    layout: &TargetData,
) -> Vec<[Value<'ctx>; 2]> {
    let is_passed_on = |pointer: Value| {
        pointer.users().any(|user| match user.opcode() {
            Some(Opcode::LLVMLoad | Opcode::LLVMICmp | Opcode::LLVMGetElementPtr) => false,
            Some(Opcode::LLVMStore) => user.operand(0) == pointer,
            _ => true,
        })
    };
    let with_base = |pointer: Value<'ctx>| {
        let Address { base, offset } = Address::of(pointer, layout);
        let goes_back = offset <= -(MIN_REDZONE as i64)
            || base.indexes.iter().any(|&(index, _)| may_be_negated(index, 0));
        (goes_back && is_passed_on(pointer)).then_some([pointer, base.root])
    };
    let is_offset =
        |it: &Value| it.opcode() == Some(Opcode::LLVMGetElementPtr) && it.ty().is_plain_pointer();
    ir::instructions(function).filter(is_offset).filter_map(with_base).collect()
}

fn may_be_negated(index: Value, depth: u32) -> bool {
    use Opcode::*;
    const DEEPEST: u32 = 3;
    match index.opcode() {
        Some(LLVMSub) => true,
        Some(LLVMXor) => index.operand(1).signed() == Some(-1),
        Some(LLVMSExt | LLVMShl | LLVMMul | LLVMAdd) => {
            depth < DEEPEST && index.operands().any(|it| may_be_negated(it, depth + 1))
        }
        _ => index.signed().is_some_and(|constant| constant < 0),
    }
}

pub fn note_moves<'ctx>(placement: Placement<'_, 'ctx>, moves: &[[Value<'ctx>; 2]]) {
    for [pointer, base] in moves.iter().rev() {
        let note =
            || _ = placement.emitter.call(symbols::MOVED_BACK, &[pointer.basic(), base.basic()]);
        placement.add(pointer.next().expect("an offset ends no block"), note);
    }
}

/// The same for constants, as [`Global`]s.
pub fn before_globals<'ctx>(
    emitter: &Emitter<'ctx>,
    variables: &[GlobalValue<'ctx>],
) -> Vec<StructValue<'ctx>> {
    let users = variables
        .iter()
        .filter(|&&it| globals::is_programs(it) && !it.is_thread_local())
        .flat_map(|&it| Value::of(it).users());
    let is_before = |pointer: &Value| {
        pointer.is_constant()
            && pointer.opcode().is_some()
            && Address::of(*pointer, &emitter.layout).offset < 0
    };
    let describe = |pointer: Value<'ctx>| {
        globals::describe(emitter, pointer.pointer(), 0, b"", Global::IS_STRAY)
    };
    users.filter(is_before).collect::<Vec<_>>().into_iter().map(describe).collect()
}
