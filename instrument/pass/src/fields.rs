//! Arrays inside structures. Optimisation erases the types that say where each ends.
//!
//! So before it, an index into one is made to start from a marker at the array's end. The marker is
//! `llvm.strip.invariant.group`, which alias analysis sees through and which keeps no loop from
//! becoming a `memset` or vectors. Afterwards it becomes an offset of 0, and so costs nothing.
//!
//! Markers of one address are merged. Arrays that start together are common, and those that end
//! together are not, which is why it stands at the end. Where two do, an offset shows it.

use crate::emit::{Built, Emitter, erase};
use crate::shim;
use inkwell::attributes::AttributeLoc;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::targets::TargetData;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{CallSiteValue, PointerValue};
use memrezz_static_filter::ir::{self, Opcode, Type, TypeKind, Value};
use memrezz_static_filter::{Address, Transfer};
use rustc_hash::FxHashSet;

const MARKER: &str = "llvm.strip.invariant.group";
/// Names the marker's attribute, and later the offset's metadata. Both hold "offset size name".
const TAG: &str = "memrezz.field";

#[derive(Clone, Copy)]
struct Member<'ctx> {
    structure: Type<'ctx>,
    index: u32,
}

/// Runs before optimisation.
pub fn mark(module: &Module) {
    let layout = TargetData::create(&module.get_data_layout().as_str().to_string_lossy());
    let checked =
        module.get_functions().filter(|&it| Value::of(it).has_attribute("sanitize_address"));
    let offsets: Vec<_> = checked.flat_map(ir::instructions).filter(|&it| is_offset(it)).collect();
    let used: FxHashSet<_> = offsets
        .iter()
        .filter_map(|&it| named_member(it))
        .map(|it| (it.structure, it.index))
        .collect();
    let to_mark = |&element: &_| {
        let member = array_under(element, &layout)?;
        // A variable cannot be longer than its type, so whatever follows is worth guarding.
        let root = Address::of(element, &layout).base.root;
        let is_variable = member.structure.size(&layout) == root.object_size(&layout).unwrap_or(0);
        let is_last = member.index + 1 == member.structure.count();
        let is_bounded = !is_last && (is_variable || !is_trailing(member, &used, &layout));
        (is_bounded && may_leave(element)).then_some((element, member))
    };
    let marked: Vec<_> = offsets.iter().filter_map(to_mark).collect();
    marked.into_iter().for_each(|(element, member)| add_marker(module, element, member, &layout));
}

fn is_offset(value: Value) -> bool {
    value.opcode() == Some(Opcode::LLVMGetElementPtr) && value.ty().is_plain_pointer()
}

/// As for `array[i]` and `structure.field`, but not for `pointer + i`.
fn goes_inside(offset: Value) -> bool {
    offset.operands().len() == 3 && offset.operand(1).is_zero()
}

fn named_member(offset: Value) -> Option<Member> {
    let structure =
        (is_offset(offset) && goes_inside(offset)).then(|| offset.source_element_type())?;
    let index = offset.operand(2).unsigned()? as u32;
    (structure.kind() == TypeKind::LLVMStructTypeKind).then_some(Member { structure, index })
}

/// The member whose element `element` points to. One of a union has no offset of its own, and so
/// is never found. Nor is an array of one, which programs use to name a place.
fn array_under<'ctx>(element: Value<'ctx>, layout: &TargetData) -> Option<Member<'ctx>> {
    let (array, base) = (element.source_element_type(), element.operand(0));
    (goes_inside(element) && array.kind() == TypeKind::LLVMArrayTypeKind && array.count() > 1)
        .then_some(())?;
    if !base.is_constant() {
        return named_member(base).filter(|it| it.structure.field(it.index, layout).0 == array);
    }
    // The front end folds the way to a global's member into one offset.
    let address = Address::of(base, layout);
    let (mut outer, mut offset) =
        (address.base.root.value_type()?, u64::try_from(address.offset).ok()?);
    loop {
        match outer.kind() {
            TypeKind::LLVMArrayTypeKind => {
                outer = outer.element();
                offset = offset.checked_rem(outer.size(layout))?;
            }
            TypeKind::LLVMStructTypeKind if !name_of(outer).starts_with("union") => {
                let index = (0..outer.count()).rfind(|&it| outer.field(it, layout).1 <= offset)?;
                let (inner, start) = outer.field(index, layout);
                // An initialiser that leaves elements out splits the array into an unnamed structure.
                let is_split = inner.kind() == TypeKind::LLVMStructTypeKind
                    && name_of(inner).is_empty()
                    && inner.size(layout) == array.size(layout);
                if (inner == array || is_split) && start == offset {
                    return Some(Member { structure: outer, index });
                }
                (outer, offset) = (inner, offset - start);
            }
            _ => return None,
        }
    }
}

/// Programs allocate more than a structure, and go on through its last array. The front end may
/// have put padding after that, which is bytes that nothing uses.
fn is_trailing<'ctx>(
    Member { structure, index }: Member<'ctx>,
    used: &FxHashSet<(Type<'ctx>, u32)>,
    layout: &TargetData,
) -> bool {
    let is_packed = structure.basic().into_struct_type().is_packed();
    let most_alignment = 1 << structure.size(layout).trailing_zeros().min(12);
    // Long padding takes a rare alignment, so it is assumed only after an array that is a stub.
    let is_stub = structure.field(index, layout).0.count() <= 8;
    let longest_padding =
        if is_packed || is_stub { most_alignment } else { most_alignment.min(16) } - 1;
    (index + 1..structure.count()).all(|later| {
        let ty = structure.field(later, layout).0;
        let is_array = ty.kind() == TypeKind::LLVMArrayTypeKind;
        let is_bytes = if is_array { ty.element() } else { ty }.bits() == Some(8);
        ty.size(layout) == 0
            || ty.size(layout) <= longest_padding && is_bytes && !used.contains(&(structure, later))
    })
}

/// Whether the element is there only to be accessed, and its index is not plainly right. An address
/// that is passed on may be one past the end, or on its way to `container_of`.
fn may_leave(element: Value) -> bool {
    let array = element.source_element_type();
    if !element.operand(2).is_constant() {
        return is_only_accessed(element, true);
    }
    // As in `*(structure.array + i)`.
    let is_sum = |user: Value| {
        is_offset(user)
            && user.source_element_type() == array.element()
            && user.operands().len() == 2
            && !user.operand(1).is_constant()
            && is_only_accessed(user, true)
    };
    let is_outside = element.operand(2).unsigned().is_none_or(|it| it >= array.count().into());
    element.users().all(is_sum)
        || is_outside
            && element.users().all(|user| !user.is_call())
            && is_only_accessed(element, false)
}

/// With `through_variables`, it may also pass through a local variable.
fn is_only_accessed(pointer: Value, through_variables: bool) -> bool {
    let is_only_read_back = |variable: Value| {
        variable.is_static_slot()
            && variable.users().all(|user| match user.opcode() {
                Some(Opcode::LLVMLoad) => is_only_accessed(user, false),
                Some(Opcode::LLVMStore) => user.operand(0) != variable,
                _ => user.calls("llvm.lifetime."),
            })
    };
    pointer.users().all(|user| match user.opcode() {
        Some(Opcode::LLVMLoad) => true,
        Some(Opcode::LLVMStore) if user.operand(0) == pointer => {
            through_variables && is_only_read_back(user.operand(1))
        }
        Some(Opcode::LLVMStore) => true,
        Some(Opcode::LLVMGetElementPtr) => {
            goes_inside(user) && is_only_accessed(user, through_variables)
        }
        _ => Transfer::of(user).is_some(),
    })
}

/// From such as `struct.account.12`. Empty if it has none.
fn name_of(structure: Type) -> String {
    let structure = structure.basic().into_struct_type();
    let name = structure.get_name().unwrap_or_default().to_string_lossy();
    name.split('.').take(2).collect::<Vec<_>>().join(" ")
}

fn add_marker<'ctx>(
    module: &Module<'ctx>,
    element: Value<'ctx>,
    Member { structure, index }: Member<'ctx>,
    layout: &TargetData,
) {
    let (context, array) = (module.get_context(), element.operand(0).pointer());
    let (builder, instruction) = (context.create_builder(), element.instruction().expect("one"));
    let (ty, offset) = structure.field(index, layout);
    let size = ty.size(layout);
    let moved = |pointer, bytes: u64| {
        let bytes = context.i64_type().const_int(bytes, true);
        // SAFETY: any one index is valid for `i8`.
        unsafe { builder.build_gep(context.i8_type(), pointer, &[bytes], "") }.built()
    };
    let types: [BasicTypeEnum; 1] = [array.get_type().into()];
    let marker = Intrinsic::find(MARKER).and_then(|it| it.get_declaration(module, &types));
    builder.position_before(&instruction);
    let end = moved(array, size).into();
    let call = builder.build_call(marker.expect("an intrinsic"), &[end], "").built();
    let name = name_of(structure);
    let tag = context.create_string_attribute(TAG, &format!("{offset} {size} {name}"));
    call.add_attribute(AttributeLoc::Function, tag);
    instruction.set_operand(0, moved(Value::of(call).pointer(), size.wrapping_neg()));
}

/// Runs after optimisation, before anything else looks at the module.
pub fn settle(emitter: &Emitter) {
    let Some(marker) = emitter.module.get_function(&format!("{MARKER}.p0")) else { return };
    for call in Value::of(marker).users().collect::<Vec<_>>() {
        let site = call.instruction().and_then(|it| CallSiteValue::try_from(it).ok());
        let Some(tag) = site.and_then(|it| it.get_string_attribute(AttributeLoc::Function, TAG))
        else {
            continue;
        };
        let (end, context) = (shim::zero_offset(call.operand(0), call), emitter.context);
        let text = context.metadata_string(&tag.get_string_value().to_string_lossy());
        let (node, instruction) = (context.metadata_node(&[text.into()]), end.instruction());
        instruction.expect("one").set_metadata(node, context.get_kind_id(TAG)).expect("a node");
        shim::replace_uses(call, end);
        erase(call);
    }
}

/// An array in a structure.
pub struct Array<'ctx> {
    pub end: PointerValue<'ctx>,
    pub size: u64,
    /// A [`memrezz_abi::deep::Field`].
    pub field: PointerValue<'ctx>,
}

/// Each array that `pointer` indexes, innermost first: its end, and its [`memrezz_abi::deep::Field`].
pub fn of<'ctx>(emitter: &Emitter<'ctx>, pointer: Value<'ctx>) -> Vec<Array<'ctx>> {
    // Code that cannot be reached may define a pointer in terms of itself.
    const DEEPEST: usize = 32;
    let source =
        |&it: &Value<'ctx>| if is_offset(it) { Some(it.operand(0)) } else { it.just_stored() };
    let describe = |end: Value<'ctx>| {
        let mut words = end.metadata_text(TAG)?.splitn(3, |&byte| byte == b' ');
        let mut number = || str::from_utf8(words.next()?).ok()?.parse::<u64>().ok();
        let (offset, size) = (number()?, number()?);
        let [own, ends] = [pointer, end].map(|it| Address::of(it, &emitter.layout));
        let is_start_certain =
            own.base.root != ends.base.root || own.offset - ends.offset >= -(size as i64);
        let numbers = [offset, size, is_start_certain.into()].map(u64::to_le_bytes);
        let bytes = [numbers.as_flattened(), words.next()?, b"\0"].concat();
        Some(Array { end: end.pointer(), size, field: emitter.constant(&bytes, 8) })
    };
    std::iter::successors(Some(pointer), source).take(DEEPEST).filter_map(describe).collect()
}
