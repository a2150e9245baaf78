//! Finds what each instruction loads and stores.

use crate::ir::{self, Opcode, TypeKind, Value};
use crate::size::Size;
use crate::vectors;
use inkwell::targets::TargetData;
use inkwell::values::FunctionValue;

/// The back end turns a `memcmp` of up to this many bytes into plain loads.
const LONGEST_EXPANDED_COMPARISON: u64 = 64;

#[derive(Clone, Copy)]
pub struct Access<'ctx> {
    pub instruction: Value<'ctx>,
    pub pointer: Value<'ctx>,
    pub size: Size<'ctx>,
    pub is_store: bool,
}

/// A memory intrinsic.
#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    Copy,
    Move,
    Set,
}

impl Transfer {
    pub fn of(instruction: Value) -> Option<Self> {
        let name = instruction.callee_name().strip_prefix(b"llvm.mem")?;
        [(&b"cpy."[..], Self::Copy), (b"move.", Self::Move), (b"set.", Self::Set)]
            .into_iter()
            .find(|(start, _)| name.starts_with(start) && !name.starts_with(b"set.pattern"))
            .map(|(_, transfer)| transfer)
    }
}

impl<'ctx> Access<'ctx> {
    /// For an access that is checked inline.
    pub fn fixed_size(&self) -> u64 {
        let Size::Fixed(size) = self.size else {
            unreachable!("only fixed sizes are checked inline")
        };
        size
    }

    /// The type of a plain load or store.
    pub fn ty(&self) -> Option<ir::Type<'ctx>> {
        match self.instruction.opcode()? {
            Opcode::LLVMLoad => Some(self.instruction.ty()),
            Opcode::LLVMStore => Some(self.instruction.operand(0).ty()),
            _ => None,
        }
    }
}

pub fn find<'ctx>(function: FunctionValue<'ctx>, layout: &TargetData) -> Vec<Access<'ctx>> {
    let mut accesses = Vec::new();
    for instruction in ir::instructions(function) {
        let mut add = |pointer: Value<'ctx>, size, is_store| {
            let is_plain = pointer.ty().is_plain_pointer()
                || pointer.ty().kind() == TypeKind::LLVMVectorTypeKind;
            if is_plain && size != Size::Fixed(0) && instruction.metadata("nosanitize").is_none() {
                accesses.push(Access { instruction, pointer, size, is_store });
            }
        };
        let operand = |index| instruction.operand(index);
        let size_of = |value: Value| Size::Fixed(value.ty().stored_size(layout));
        match instruction.opcode() {
            Some(Opcode::LLVMLoad) => add(operand(0), size_of(instruction), false),
            Some(Opcode::LLVMStore) => add(operand(1), size_of(operand(0)), true),
            Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => {
                add(operand(0), size_of(operand(1)), true)
            }
            _ if instruction.is_call() => find_in_call(instruction, layout, add),
            _ => {}
        }
    }
    accesses
}

fn find_in_call<'ctx>(
    call: Value<'ctx>,
    layout: &TargetData,
    mut add: impl FnMut(Value<'ctx>, Size<'ctx>, bool),
) {
    let (name, arguments) = (call.callee_name(), call.arguments().collect::<Vec<_>>());
    if let Some(transfer) = Transfer::of(call) {
        let size = arguments[2].unsigned().map_or(Size::Variable(arguments[2]), Size::Fixed);
        if transfer != Transfer::Set {
            add(arguments[1], size, false);
        }
        add(arguments[0], size, true);
    } else if let Some((pointer, size, is_store)) = vectors::access_of(call, layout) {
        add(pointer, size, is_store);
    } else if let (b"memcmp" | b"bcmp", &[left, right, size]) = (name, &arguments[..])
        && let Some(size @ ..=LONGEST_EXPANDED_COMPARISON) = size.unsigned()
    {
        add(left, Size::Fixed(size), false);
        add(right, Size::Fixed(size), false);
    } else {
        for (index, &argument) in arguments.iter().enumerate() {
            if let Some(ty) = call.by_value_argument_type(index) {
                add(argument, Size::Fixed(ty.stored_size(layout)), false);
            }
        }
    }
}
