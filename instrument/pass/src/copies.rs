//! The second copy of a function, which runs while the fuzzer wants a log.

use crate::emit::{Built, Emitter, remove_attributes};
use crate::shim;
use inkwell::attributes::AttributeLoc;
use inkwell::llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
use inkwell::values::{BasicValue, FunctionValue};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, Value};

/// Under thin LTO, a coroutine may be cut into its parts only when it is linked.
pub fn is_unsplit_coroutine(function: FunctionValue) -> bool {
    Value::of(function).has_attribute("presplitcoroutine")
}

/// Variable arguments cannot be passed on, tables of labels point into the original, and assembly
/// may define symbols. A function that loops over inputs stays in one copy for many runs.
pub fn is_possible(function: FunctionValue) -> bool {
    let is_unique = |instruction: Value| {
        let has_symbols = instruction
            .assembly()
            .is_some_and(|text| text.iter().any(|byte| b":.=".contains(byte)));
        let spans_runs = [symbols::AFL_LOOP, symbols::AFL_INIT]
            .iter()
            .any(|name| instruction.callee_name() == name.as_bytes());
        has_symbols || spans_runs || instruction.opcode() == Some(Opcode::LLVMCallBr)
    };
    !function.get_type().is_var_arg()
        && !is_unsplit_coroutine(function)
        && !shim::has_block_addresses(function)
        && !ir::instructions(function).any(is_unique)
}

/// Calls into the runtime take most of the copy's time, so it is compiled the quick way.
pub fn make<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) -> FunctionValue<'ctx> {
    let copy = shim::clone_without_debug_info(function);
    let name = function.get_name().to_string_lossy() + symbols::LOGGING_COPY_SUFFIX;
    copy.as_global_value().set_name(&name);
    let hints = ["alwaysinline", "inlinehint", "hot", "minsize", "optsize", "optdebug"];
    remove_attributes(copy, &hints);
    for name in ["optnone", "noinline", "cold"] {
        copy.add_attribute(AttributeLoc::Function, emitter.attribute(name));
    }
    copy
}

/// Sends the function's callers on to its copy while the run logs.
pub fn divert<'ctx>(
    emitter: &Emitter<'ctx>,
    function: FunctionValue<'ctx>,
    copy: FunctionValue<'ctx>,
) {
    emitter.gather_slots(function);
    emitter.if_logging(emitter.entry(function), || {
        let arguments: Vec<_> =
            ir::parameters(function).map(|parameter| parameter.basic().into()).collect();
        let call = emitter.builder.build_call(copy, &arguments, "").built();
        shim::call_like(call, copy);
        // The back end cannot force a tail call that passes its values through memory.
        let result_bits =
            function.get_type().get_return_type().map(|ty| emitter.layout.get_bit_size(&ty));
        if result_bits <= Some(128)
            && ir::parameters(function).all(|parameter| parameter.by_value_type().is_none())
        {
            call.set_tail_call_kind(LLVMTailCallKindMustTail);
        }
        let result = call.try_as_basic_value().basic();
        emitter.builder.build_return(result.as_ref().map(|it| it as &dyn BasicValue)).built();
    });
}
