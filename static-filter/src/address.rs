//! Takes a pointer apart into a root, scaled indexes and a constant offset.

use crate::ir::{Opcode, TypeKind, Value};
use inkwell::targets::TargetData;

/// Offsets stay far from overflow, so that arithmetic on them needs no care.
const FARTHEST: i64 = 1 << 40;

/// The part of an address that is not constant.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Base<'ctx> {
    pub root: Value<'ctx>,
    /// Each index with its stride in bytes.
    pub indexes: Vec<(Value<'ctx>, u64)>,
}

#[derive(Clone)]
pub struct Address<'ctx> {
    pub base: Base<'ctx>,
    pub offset: i64,
}

impl<'ctx> Address<'ctx> {
    pub fn of(pointer: Value<'ctx>, layout: &TargetData) -> Self {
        // Code that cannot be reached may define a pointer in terms of itself.
        const DEEPEST: usize = 32;
        let mut address = Self { base: Base { root: pointer, indexes: Vec::new() }, offset: 0 };
        for _ in 0..DEEPEST {
            match address.clone().step(layout) {
                Some(deeper) => address = deeper,
                None => break,
            }
        }
        address
    }

    fn step(mut self, layout: &TargetData) -> Option<Self> {
        let pointer = self.base.root;
        pointer.ty().is_plain_pointer().then_some(())?;
        match pointer.opcode()? {
            Opcode::LLVMBitCast => {}
            Opcode::LLVMCall if pointer.calls("llvm.threadlocal.address") => {}
            Opcode::LLVMIntToPtr => {
                let integer = pointer.operand(0);
                let is_round_trip = integer.opcode() == Some(Opcode::LLVMPtrToInt)
                    && integer.ty().bits() == Some(64);
                self.base.root = is_round_trip.then(|| integer.operand(0))?;
                return Some(self);
            }
            Opcode::LLVMGetElementPtr => {
                let mut ty = pointer.source_element_type();
                for (position, index) in pointer.operands().skip(1).enumerate() {
                    if position > 0 && ty.kind() == TypeKind::LLVMStructTypeKind {
                        let (field, offset) = ty.field(index.unsigned()? as u32, layout);
                        ty = field;
                        self.add(offset as i64, 1)?;
                    } else {
                        ty = if position > 0 { ty.element() } else { ty };
                        self.add_index(index, ty.size(layout))?;
                    }
                }
            }
            _ => return None,
        }
        self.base.root = pointer.operand(0);
        Some(self)
    }

    fn add(&mut self, count: i64, stride: u64) -> Option<()> {
        self.offset = self.offset.checked_add(count.checked_mul(stride.try_into().ok()?)?)?;
        (-FARTHEST..FARTHEST).contains(&self.offset).then_some(())
    }

    /// An unrolled loop indexes with `i + 1`, `i + 2` and so on, which all share the base `i`.
    fn add_index(&mut self, index: Value<'ctx>, stride: u64) -> Option<()> {
        if let Some(count) = index.signed() {
            return self.add(count, stride);
        }
        let is_sum = index.opcode() == Some(Opcode::LLVMAdd)
            || index.opcode() == Some(Opcode::LLVMOr) && index.is_disjoint();
        let addend =
            (is_sum && index.ty().bits() == Some(64)).then(|| index.operand(1).signed()).flatten();
        self.base.indexes.push((if addend.is_some() { index.operand(0) } else { index }, stride));
        self.add(addend.unwrap_or(0), stride)
    }
}
