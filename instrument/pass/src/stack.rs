//! Redzones on the stack: where they are set up, and where they are taken down.

use crate::emit::{Built, Emitter, erase};
use crate::frame::{Frame, Object, VECTOR, WORD, return_address};
use crate::metadata::Metadata;
use crate::shim;
use inkwell::IntPredicate;
use inkwell::llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
use inkwell::values::{FunctionValue, InstructionValue};
use memrezz_abi::frame::FIRST_OBJECT;
use memrezz_abi::symbols;
use memrezz_abi::token::MIN_REDZONE;
use memrezz_static_filter::ir::{self, Value};
use memrezz_static_filter::{Marker, Plan};

/// Which runs a function's code serves.
#[derive(Clone, Copy, PartialEq)]
pub enum Serves {
    Plain,
    /// Those that log, or make deep checks. Calls set up its frame, which keeps the copy short.
    Logging,
    Both,
}

pub fn guard<'ctx>(
    emitter: &Emitter<'ctx>,
    metadata: &Metadata,
    function: FunctionValue<'ctx>,
    plan: &Plan<'ctx>,
    serves: Serves,
) {
    if plan.exposed.is_empty() {
        return;
    }
    let (fixed, dynamic): (Vec<_>, Vec<_>) =
        plan.exposed.iter().partition(|slot| slot.object_size(&emitter.layout).is_some());
    let exits = exits(function);
    let mut frame = (!fixed.is_empty()).then(|| Frame::lay_out(emitter, function, plan, &fixed));
    if let Some(frame) = &mut frame {
        let metadata = if serves == Serves::Logging {
            frame.open_by_call(function);
            &Metadata {
                change_scope: |frame, object, is_end| frame.change_scope_by_call(object, is_end),
                leave: |frame| _ = frame.emitter.call(symbols::CLOSE_FRAME, &[frame.memory.into()]),
                ..*metadata
            }
        } else {
            frame.write_header(function);
            (metadata.enter)(frame);
            metadata
        };
        if serves == Serves::Both {
            emitter.call(symbols::ENTER_FRAME, &[frame.memory.into()]);
        }
        for marker in plan.markers.iter().filter(|marker| !marker.is_final) {
            let is_marked = |object: &&Object| object.slot == marker.slot && object.is_scoped;
            if let Some(object) = frame.objects.iter().find(is_marked) {
                emitter.before(marker.call);
                (metadata.change_scope)(frame, object, marker.is_end);
            }
        }
        // Redzones that stayed behind would do no harm, but each would cost a later access a search.
        for &exit in &exits {
            emitter.before(exit);
            (metadata.leave)(frame);
        }
    }
    // Once its slot is inside the frame, a lifetime marker would apply to the whole frame.
    let is_stale = |marker: &&Marker| !plan.has_clear_scopes || plan.exposed.contains(&marker.slot);
    plan.markers.iter().filter(is_stale).for_each(|marker| erase(marker.call));
    if let Some(frame) = frame {
        frame.move_objects_in();
    }
    if !dynamic.is_empty() {
        guard_dynamic(emitter, function, &dynamic, &exits);
    }
}

/// After a `throw` or a `longjmp`, the runtime removes the redzones of the frames that were left.
pub fn clean_up_after_landings<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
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
fn exits<'ctx>(function: FunctionValue<'ctx>) -> Vec<Value<'ctx>> {
    let ends = function.get_basic_block_iter().filter_map(|block| block.get_terminator());
    let exit = |end: InstructionValue<'ctx>| {
        let is_forced =
            |call: &InstructionValue| call.get_tail_call_kind() == Ok(LLVMTailCallKindMustTail);
        Value::of(end.get_previous_instruction().filter(is_forced).unwrap_or(end))
    };
    ends.filter(|&end| Value::of(end).leaves_function()).map(exit).collect()
}

/// Each `alloca` and variable-length array is a frame of its own, which the runtime sets up.
fn guard_dynamic<'ctx>(
    emitter: &Emitter<'ctx>,
    function: FunctionValue<'ctx>,
    slots: &[Value<'ctx>],
    exits: &[Value<'ctx>],
) {
    let (builder, stack_pointer) =
        (&emitter.builder, || emitter.intrinsic("llvm.stacksave.p0", &[]));
    emitter.before(emitter.entry(function));
    let top = stack_pointer();
    let restores = ir::instructions(function).filter(|call| call.calls("llvm.stackrestore"));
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
        let count = emitter.widen(slot.operand(0).integer());
        let element = slot.allocated_type().map_or(0, |ty| ty.size(&emitter.layout));
        let size = builder.build_int_mul(count, emitter.int(element), "").built();
        let alignment = slot.alignment().max(VECTOR);
        let lead = (FIRST_OBJECT as u64).next_multiple_of(alignment);
        let total = emitter.add(size, emitter.int(lead + WORD + MIN_REDZONE as u64));
        let memory = emitter.allocate(total, alignment, "");
        let object = emitter.offset(memory, lead as i64);
        let caller = return_address(emitter);
        emitter.call(symbols::GUARD_ALLOCA, &[object.into(), size.into(), caller.into()]);
        shim::replace_uses(slot, Value::of(object));
        erase(slot);
    }
}
