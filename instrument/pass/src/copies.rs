//! The second copy of a function, which runs while the fuzzer wants a log or deep checks.

use crate::emit::{Built, Emitter, remove_attributes};
use crate::shim;
use inkwell::attributes::AttributeLoc;
use inkwell::llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
use inkwell::values::{BasicValue, FunctionValue};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, Value};
use rustc_hash::FxHashSet;

/// Where the calls go that only such a run wants.
#[derive(Clone, Copy)]
pub struct Placement<'a, 'ctx> {
    pub emitter: &'a Emitter<'ctx>,
    needs_tests: bool,
}

impl<'a, 'ctx> Placement<'a, 'ctx> {
    pub fn in_copy(emitter: &'a Emitter<'ctx>) -> Self {
        Self { emitter, needs_tests: false }
    }

    pub fn in_place(emitter: &'a Emitter<'ctx>) -> Self {
        Self { emitter, needs_tests: true }
    }

    pub fn add(self, before: Value<'ctx>, calls: impl FnOnce()) {
        if self.needs_tests {
            return self.emitter.if_logging(before, calls);
        }
        self.emitter.before(before);
        calls();
    }
}

pub fn original_name(name: &[u8]) -> &[u8] {
    name.strip_suffix(symbols::LOGGING_COPY_SUFFIX.as_bytes()).unwrap_or(name)
}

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

/// Generated code at `-O0` takes several times as long to compile with inline checks and copies.
/// So a long function there, or any in a very long file, has a copy's calls in every run instead.
pub fn too_dear<'ctx>(functions: &[FunctionValue<'ctx>]) -> FxHashSet<Value<'ctx>> {
    const MOST_IN_FUNCTION: usize = 2000;
    const MOST_IN_FILE: usize = 15_000;
    let is_through_pointer = |access: &Value| match access.opcode() {
        Some(Opcode::LLVMLoad) => access.operand(0).allocated_type().is_none(),
        Some(Opcode::LLVMStore) => access.operand(1).allocated_type().is_none(),
        _ => false,
    };
    let unoptimised =
        functions.iter().filter(|&&function| Value::of(function).has_attribute("optnone"));
    let counts: Vec<_> = unoptimised
        .map(|&it| (Value::of(it), ir::instructions(it).filter(is_through_pointer).count()))
        .collect();
    let is_long_file = counts.iter().map(|(_, count)| count).sum::<usize>() > MOST_IN_FILE;
    counts
        .into_iter()
        .filter(|&(_, count)| is_long_file || count > MOST_IN_FUNCTION)
        .map(|it| it.0)
        .collect()
}

/// The quick register allocator takes quadratic time over a block with many calls.
pub fn shorten_blocks<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    const MOST_STORES: usize = 32;
    for block in function.get_basic_blocks() {
        let all = std::iter::successors(Some(emitter.start_of(block)), |each| each.next());
        let after_stores =
            all.filter(|each| each.opcode() == Some(Opcode::LLVMStore)).filter_map(Value::next);
        for place in after_stores.step_by(MOST_STORES).skip(1).collect::<Vec<_>>().into_iter().rev()
        {
            let rest = shim::split_before(place);
            emitter.builder.position_at_end(block);
            emitter.builder.build_unconditional_branch(rest).built();
        }
    }
}

/// Calls into the runtime take most of the copy's time, so it is compiled the quick way.
pub fn make<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) -> FunctionValue<'ctx> {
    let copy = shim::clone_with_lines(function);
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
