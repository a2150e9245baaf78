//! The checks before accesses.

use crate::emit::{Built, Emitter, is_unoptimised};
use crate::library_calls::library_function;
use crate::metadata::Metadata;
use inkwell::IntPredicate;
use inkwell::values::{BasicValueEnum, IntValue, PointerValue};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::Value;
use memrezz_static_filter::{Access, Check, Group, Lanes, Places, Plan, Size};

pub fn add<'ctx>(emitter: &Emitter<'ctx>, metadata: &Metadata, plan: &Plan<'ctx>) {
    // From the back, each split moves only the instructions up to the last one. Groups before the
    // same instruction still need their order.
    for same_place in plan.groups.chunk_by(|a, b| a.place == b.place).rev() {
        same_place.iter().for_each(|group| add_group(emitter, metadata, plan, group));
    }
    for verdict in plan.verdicts.iter().filter(|verdict| verdict.check == Check::Call) {
        check_by_call(emitter, &verdict.access);
    }
}

pub fn shape<'ctx>(emitter: &Emitter<'ctx>, access: &Access) -> IntValue<'ctx> {
    emitter.int32(symbols::shape(access.fixed_size() as u32, access.is_store))
}

fn add_group<'ctx>(
    emitter: &Emitter<'ctx>,
    metadata: &Metadata,
    plan: &Plan<'ctx>,
    group: &Group<'ctx>,
) {
    let test = |index: usize| (metadata.test)(emitter, group, index);
    let name = if is_unoptimised(group.place) { symbols::SUSPECT_IN_C } else { symbols::SUSPECT };
    emitter.rarely(group.place, (metadata.tests)(group), test, || {
        for member in &group.members {
            let access = &plan.verdicts[member.verdict].access;
            if let Some(location) =
                access.instruction.instruction().and_then(|access| access.get_debug_location())
            {
                emitter.builder.set_current_debug_location(location);
            }
            let pointer = emitter.offset(group.anchor.pointer(), member.offset);
            emitter.call(name, &[pointer.into(), shape(emitter, access).into()]);
        }
    });
}

/// For an access that has no inline check. Memory intrinsics become checked library calls instead.
pub fn check_by_call<'ctx>(emitter: &Emitter<'ctx>, access: &Access<'ctx>) {
    if library_function(access.instruction).is_some() {
        return;
    }
    emitter.before(access.instruction);
    let check = |pointer: PointerValue<'ctx>, size: IntValue<'ctx>| {
        let is_store = emitter.int32(access.is_store.into());
        emitter.call(symbols::CHECK_RANGE, &[pointer.into(), size.into(), is_store.into()]);
    };
    match access.size {
        Size::Fixed(size) => check(access.pointer.pointer(), emitter.int(size)),
        Size::Variable(size) => check(access.pointer.pointer(), emitter.widen(size.integer())),
        Size::Masked(lanes) => for_each_lane(emitter, access.pointer, lanes, check),
    }
}

/// Gives each lane's pointer and size. A lane that is off has the size 0.
fn for_each_lane<'ctx>(
    emitter: &Emitter<'ctx>,
    pointer: Value<'ctx>,
    Lanes { mask, count, bytes, places }: Lanes<'ctx>,
    visit: impl Fn(PointerValue<'ctx>, IntValue<'ctx>),
) {
    let builder = &emitter.builder;
    let after = |offset| emitter.at(emitter.add(emitter.address(pointer.pointer()), offset));
    let mut packed_bytes = emitter.int(0);
    for lane in 0..count {
        let of = |vector: Value<'ctx>| {
            let vector = vector.basic().into_vector_value();
            builder.build_extract_element(vector, emitter.int32(lane), "").built()
        };
        let place = match places {
            Places::InOrder => after(emitter.int(u64::from(lane) * bytes)),
            Places::Packed => after(packed_bytes),
            Places::Own => of(pointer).into_pointer_value(),
            Places::Indexed { indexes, scale } => {
                let index = builder.build_int_cast(of(indexes).into_int_value(), emitter.i64, "");
                after(builder.build_int_mul(index.built(), emitter.int(scale), "").built())
            }
        };
        let is_on = emitter.compare(IntPredicate::SLT, bits_of(emitter, of(mask), bytes), 0);
        let size = builder.build_select(is_on, emitter.int(bytes), emitter.int(0), "");
        let size = size.built().into_int_value();
        visit(place, size);
        if places == Places::Packed {
            packed_bytes = emitter.add(packed_bytes, size);
        }
    }
}

/// AVX2 gathers floats under a mask of floats.
fn bits_of<'ctx>(
    emitter: &Emitter<'ctx>,
    lane: BasicValueEnum<'ctx>,
    bytes: u64,
) -> IntValue<'ctx> {
    if lane.is_int_value() {
        return lane.into_int_value();
    }
    let integer = if bytes == 4 { emitter.i32 } else { emitter.i64 };
    emitter.builder.build_bit_cast(lane, integer, "").built().into_int_value()
}
