//! Proves that an access stays inside a global or a stack slot.
//!
//! The proofs use only what instructions compute. Flags and metadata that promise a range are
//! ignored, because a program with a bug breaks such promises.

use crate::access::Access;
use crate::address::Address;
use crate::ir::{Opcode, Value};
use crate::origins::Origins;
use crate::size::Size;
use inkwell::module::Linkage;
use inkwell::targets::TargetData;

pub fn contains<'ctx>(
    access: &Access<'ctx>,
    address: &Address<'ctx>,
    origins: &mut Origins<'_, 'ctx>,
    is_in_scope: impl Fn(Value<'ctx>) -> bool,
) -> bool {
    let layout = origins.layout;
    let Some(reach) = reach(access, address) else { return false };
    let fits = |&(object, offset): &(Value<'ctx>, i64)| {
        let end =
            u64::try_from(offset + address.offset).ok().and_then(|start| start.checked_add(reach));
        end.is_some() && end <= certain_size(object, layout) && is_in_scope(object)
    };
    origins.constant_places(address.base.root).is_some_and(|places| places.iter().all(fits))
}

/// How far past its constant offset an access can end.
fn reach(access: &Access, address: &Address) -> Option<u64> {
    let size = match access.size {
        Size::Fixed(size) => size,
        Size::Variable(size) => greatest(size, 0)?,
        Size::Masked(_) => return None,
    };
    address.base.indexes.iter().try_fold(size, |reach, &(index, stride)| {
        // An index is signed, so its top bit must be clear.
        let most = greatest(index, 0)
            .filter(|most| index.ty().bits().is_some_and(|bits| most >> (bits - 1) == 0))?;
        reach.checked_add(most.checked_mul(stride)?)
    })
}

/// An array that is defined elsewhere may be shorter than it is declared here.
fn certain_size(object: Value, layout: &TargetData) -> Option<u64> {
    let may_differ = object.global_variable().is_some_and(|global| {
        let is_array = global.get_value_type().is_array_type();
        is_array
            && (global.is_declaration()
                || matches!(global.get_linkage(), Linkage::WeakAny | Linkage::Common))
    });
    object.object_size(layout).filter(|_| !may_differ)
}

/// The greatest unsigned value that an integer can have.
fn greatest(value: Value, depth: u32) -> Option<u64> {
    const DEEPEST: u32 = 6;
    let limit = u64::MAX >> 64u32.checked_sub(value.ty().bits()?)?;
    let operand = |index| greatest(value.operand(index), depth + 1);
    let constant = || value.operand(1).unsigned();
    let bound = || match value.opcode().filter(|_| depth < DEEPEST)? {
        Opcode::LLVMZExt | Opcode::LLVMTrunc | Opcode::LLVMFreeze => operand(0),
        Opcode::LLVMAnd => Some(operand(0)?.min(operand(1)?)),
        Opcode::LLVMOr | Opcode::LLVMXor => {
            Some(u64::MAX.checked_shr((operand(0)? | operand(1)?).leading_zeros()).unwrap_or(0))
        }
        Opcode::LLVMAdd => operand(0)?.checked_add(operand(1)?),
        Opcode::LLVMMul => operand(0)?.checked_mul(operand(1)?),
        Opcode::LLVMShl => operand(0)?.checked_mul(1u64.checked_shl(constant()?.try_into().ok()?)?),
        Opcode::LLVMLShr => operand(0)?.checked_shr(constant()?.try_into().ok()?),
        Opcode::LLVMUDiv => operand(0)?.checked_div(constant()?),
        Opcode::LLVMURem => constant()?.checked_sub(1),
        Opcode::LLVMSelect => Some(operand(1)?.max(operand(2)?)),
        Opcode::LLVMCall if value.calls("llvm.umin.") => Some(operand(0)?.min(operand(1)?)),
        _ => None,
    };
    Some(value.unsigned().or_else(bound).map_or(limit, |bound| bound.min(limit)))
}
