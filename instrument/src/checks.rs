//! The checks before accesses.

use crate::emit::{Built, Emitter};
use crate::library_calls::library_function;
use inkwell::values::{IntValue, PointerValue};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{TypeKind, Value};
use memrezz_static_filter::{Access, Check, Group, Plan, Size};

pub fn add<'ctx>(emitter: &Emitter<'_, 'ctx>, plan: &Plan<'ctx>) {
    // From the back, each split moves only the instructions up to the last one. Groups before the
    // same instruction still need their order.
    for same_place in plan.groups.chunk_by(|a, b| a.place == b.place).rev() {
        same_place.iter().for_each(|group| add_group(emitter, plan, group));
    }
    for verdict in plan.verdicts.iter().filter(|verdict| verdict.check == Check::Call) {
        check_by_call(emitter, &verdict.access);
    }
}

pub fn shape<'ctx>(emitter: &Emitter<'_, 'ctx>, access: &Access) -> IntValue<'ctx> {
    emitter.int32(symbols::shape(access.fixed_size() as u32, access.is_store))
}

fn add_group<'ctx>(emitter: &Emitter<'_, 'ctx>, plan: &Plan<'ctx>, group: &Group<'ctx>) {
    let anchor = group.anchor.pointer();
    let metadata = emitter.metadata();
    let test = |index: usize| metadata.test(emitter, plan, group, index);
    emitter.rarely(group.place, metadata.tests(group), test, || {
        for member in &group.members {
            let access = &plan.verdicts[member.verdict].access;
            if let Some(location) =
                access.instruction.instruction().and_then(|access| access.get_debug_location())
            {
                emitter.builder.set_current_debug_location(location);
            }
            emitter.call(
                symbols::SUSPECT,
                &[emitter.offset(anchor, member.offset).into(), shape(emitter, access).into()],
            );
        }
    });
}

/// For an access that has no inline check. Memory intrinsics become checked library calls instead.
pub fn check_by_call<'ctx>(emitter: &Emitter<'_, 'ctx>, access: &Access<'ctx>) {
    if library_function(access.instruction).is_some() {
        return;
    }
    emitter.before(access.instruction);
    let check = |pointer: PointerValue<'ctx>, size: IntValue<'ctx>| {
        emitter.call(
            symbols::CHECK_RANGE,
            &[pointer.into(), size.into(), emitter.int32(access.is_store.into()).into()],
        );
    };
    match access.size {
        Size::Fixed(size) => check(access.pointer.pointer(), emitter.int(size)),
        Size::Variable(size) => check(access.pointer.pointer(), emitter.widen(size.integer())),
        Size::Masked { mask, bytes } => {
            for lane in 0..mask.ty().lanes() {
                let of = |vector: Value<'ctx>| {
                    emitter
                        .builder
                        .build_extract_element(
                            vector.basic().into_vector_value(),
                            emitter.int32(lane),
                            "",
                        )
                        .built()
                };
                let pointer = match access.pointer.ty().kind() {
                    TypeKind::LLVMVectorTypeKind => of(access.pointer).into_pointer_value(),
                    _ => emitter.offset(access.pointer.pointer(), i64::from(lane) * bytes as i64),
                };
                let size = emitter
                    .builder
                    .build_select(of(mask).into_int_value(), emitter.int(bytes), emitter.int(0), "")
                    .built();
                check(pointer, size.into_int_value());
            }
        }
    }
}
