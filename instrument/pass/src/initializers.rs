//! For `check_initialization_order`: tells the runtime while a module's initialisers run.

use crate::emit::Emitter;
use crate::shim;
use inkwell::IntPredicate::NE;
use inkwell::module::Linkage;
use inkwell::values::{FunctionValue, GlobalValue};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, is_local};
use memrezz_static_filter::{Address, Check, Plan, Size};

fn is_initializer(function: &FunctionValue) -> bool {
    let name = function.get_name().to_bytes();
    name.starts_with(b"_GLOBAL__sub_I_") || name.starts_with(b"_GLOBAL__I_")
}

/// Only C++ has initialisers, and C seldom uses what they construct.
pub fn is_cxx(functions: &[FunctionValue]) -> bool {
    functions.iter().any(|it| is_initializer(it) || it.get_name().to_bytes().starts_with(b"_Z"))
}

/// Returns whether the module has any. The optimiser may have done all their work.
pub fn announce<'ctx>(emitter: &Emitter<'ctx>, functions: &[FunctionValue<'ctx>]) -> bool {
    for &function in functions.iter().filter(|it| is_initializer(it)) {
        emitter.before(emitter.entry(function));
        emitter.call(symbols::BEGIN_INITIALIZERS, &[emitter.descriptor.as_pointer_value().into()]);
        let ends = ir::instructions(function).filter(|it| it.opcode() == Some(Opcode::LLVMRet));
        for end in ends.collect::<Vec<_>>() {
            emitter.before(end);
            emitter.call(symbols::END_INITIALIZERS, &[]);
        }
    }
    functions.iter().any(is_initializer)
}

/// An inline or template variable is constructed by whichever module comes first.
pub fn is_constructed_here(global: GlobalValue) -> bool {
    (is_local(global) || global.get_linkage() == Linkage::External)
        && !global.is_thread_local()
        && shim::has_dynamic_initializer(global)
}

/// An access that is plainly inside a global has no other check.
pub fn check_globals<'ctx>(emitter: &Emitter<'ctx>, plan: &Plan<'ctx>) {
    let may_be_dynamic = |global: GlobalValue| {
        global.is_declaration() && !global.is_thread_local() || is_constructed_here(global)
    };
    for verdict in plan.verdicts.iter().rev().filter(|verdict| verdict.check == Check::InBounds) {
        let access = verdict.access;
        let root = Address::of(access.pointer, &emitter.layout).base.root;
        let (Size::Fixed(size), true) =
            (access.size, root.global_variable().is_some_and(may_be_dynamic))
        else {
            continue;
        };
        let is_checking =
            |_| emitter.compare(NE, emitter.load_variable(symbols::INITIALIZING, emitter.i8), 0);
        emitter.rarely(access.instruction, 1, is_checking, || {
            let (size, is_store) = (emitter.int(size), emitter.int32(access.is_store.into()));
            emitter.call(
                symbols::CHECK_RANGE,
                &[access.pointer.basic(), size.into(), is_store.into()],
            );
        });
    }
}
