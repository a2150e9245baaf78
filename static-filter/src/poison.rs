//! Which objects a program may poison by itself: those whose address it can hand to the runtime.

use crate::access::Transfer;
use crate::ir::{Opcode, Value, is_local};

pub fn may_reach(object: Value) -> bool {
    object.global_variable().is_some_and(|global| !is_local(global)) || escapes(object)
}

fn escapes(pointer: Value) -> bool {
    pointer.users().any(|user| match user.opcode() {
        Some(Opcode::LLVMGetElementPtr) => escapes(user),
        Some(Opcode::LLVMLoad | Opcode::LLVMICmp) => false,
        Some(Opcode::LLVMStore) => user.operand(0) == pointer,
        Some(Opcode::LLVMCall) => !user.calls("llvm.lifetime.") && Transfer::of(user).is_none(),
        _ => true,
    })
}
