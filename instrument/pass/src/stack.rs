//! Redzones on the stack: where they are set up, and where they are taken down.

use crate::emit::{Built, Emitter, erase};
use crate::frame::{Frame, VECTOR, WORD, return_address};
use crate::shim;
use inkwell::IntPredicate;
use inkwell::llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
use inkwell::values::FunctionValue;
use memrezz_abi::frame::FIRST_OBJECT;
use memrezz_abi::symbols;
use memrezz_abi::token::MIN_REDZONE;
use memrezz_static_filter::Plan;
use memrezz_static_filter::ir::{self, Opcode, Value};

pub fn guard<'ctx>(
    emitter: &Emitter<'_, 'ctx>,
    function: FunctionValue<'ctx>,
    plan: &Plan<'ctx>,
    logs: bool,
) {
    if plan.exposed.is_empty() {
        return;
    }
    let (fixed, dynamic): (Vec<_>, Vec<_>) =
        plan.exposed.iter().partition(|slot| slot.object_size(&emitter.layout).is_some());
    let exits = exits(function);
    let frame = (!fixed.is_empty()).then(|| Frame::lay_out(emitter, function, plan, &fixed));
    if let Some(frame) = &frame {
        frame.enter(function, logs);
        if plan.has_clear_scopes {
            frame.follow_scopes(plan);
        }
        exits.iter().for_each(|&exit| frame.leave(exit));
    }
    // A marker would now speak of the whole frame.
    for marker in plan
        .markers
        .iter()
        .filter(|marker| !plan.has_clear_scopes || plan.exposed.contains(&marker.slot))
    {
        erase(marker.call);
    }
    if let Some(frame) = frame {
        frame.move_objects_in();
    }
    if !dynamic.is_empty() {
        guard_dynamic(emitter, function, &dynamic, &exits);
    }
}

/// After a `throw` or a `longjmp`, the runtime removes the redzones of the frames that were left.
pub fn clean_up_after_landings<'ctx>(emitter: &Emitter<'_, 'ctx>, function: FunctionValue<'ctx>) {
    for instruction in ir::instructions(function).collect::<Vec<_>>() {
        let Some(next) = instruction.next() else { continue };
        let clean_up = || _ = emitter.call(symbols::LANDED, &[]);
        if instruction.callee_name() == b"__cxa_begin_catch" {
            emitter.before(instruction);
            clean_up();
        } else if instruction.callee_name().ends_with(b"setjmp")
            && instruction.ty().bits().is_some()
        {
            let has_jumped = |_| emitter.compare(IntPredicate::NE, instruction.integer(), 0);
            emitter.rarely(next, 1, has_jumped, clean_up);
        }
    }
}

/// Where the frame is given up. Nothing may stand between a forced tail call and its return.
fn exits(function: FunctionValue) -> Vec<Value> {
    let ends = function.get_basic_block_iter().filter_map(|block| block.get_terminator());
    ends.filter(|&end| {
        matches!(Value::of(end).opcode(), Some(Opcode::LLVMRet | Opcode::LLVMResume))
    })
    .map(|end| {
        Value::of(
            end.get_previous_instruction()
                .filter(|call| call.get_tail_call_kind() == Ok(LLVMTailCallKindMustTail))
                .unwrap_or(end),
        )
    })
    .collect()
}

/// Each `alloca` and variable-length array is a frame of its own, which the runtime sets up.
fn guard_dynamic<'ctx>(
    emitter: &Emitter<'_, 'ctx>,
    function: FunctionValue<'ctx>,
    slots: &[Value<'ctx>],
    exits: &[Value<'ctx>],
) {
    let (builder, stack_pointer) =
        (&emitter.builder, || emitter.intrinsic("llvm.stacksave.p0", &[]));
    emitter.before(emitter.entry(function));
    let top = stack_pointer();
    let restores = ir::instructions(function)
        .filter(|call| call.callee_name().starts_with(b"llvm.stackrestore"));
    let releases: Vec<_> = restores
        .map(|call| (call, call.operand(0).basic()))
        .chain(exits.iter().map(|&exit| (exit, top.into())))
        .collect();
    for (place, high) in releases {
        emitter.before(place);
        emitter.call(symbols::RELEASE_STACK, &[stack_pointer().into(), high]);
    }
    for &slot in slots {
        emitter.before(slot);
        let (count, element) = (
            emitter.widen(slot.operand(0).integer()),
            slot.allocated_type().map_or(0, |ty| ty.size(&emitter.layout)),
        );
        let size = builder.build_int_mul(count, emitter.int(element), "").built();
        let alignment = slot.alignment().max(VECTOR);
        let lead = (FIRST_OBJECT as u64).next_multiple_of(alignment);
        let total = emitter.add(size, emitter.int(lead + WORD + MIN_REDZONE as u64));
        let memory = emitter.allocate(total, alignment, "");
        let object = emitter.offset(memory, lead as i64);
        emitter.call(
            symbols::GUARD_ALLOCA,
            &[object.into(), size.into(), return_address(emitter).into()],
        );
        shim::replace_uses(slot, Value::of(object));
        erase(slot);
    }
}
