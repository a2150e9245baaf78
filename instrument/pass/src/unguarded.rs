//! Checks for objects that redzones cannot guard, or that code without checks is about to use.

use crate::emit::{Built, Emitter};
use crate::globals;
use inkwell::IntPredicate::{NE, UGT};
use inkwell::values::{FunctionValue, GlobalValue};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, TypeKind, Value};
use memrezz_static_filter::{Address, Check, Plan, Size};

/// How `std::basic_string` is mangled in libstdc++ and in libc++, and its size there.
const STRINGS: [(&str, u32); 2] = [("St7__cxx1112basic_stringI", 32), ("12basic_stringI", 24)];

/// The functions that take a string may lie in the C++ library, so the string is checked before it is passed.
pub fn check_strings<'ctx>(emitter: &Emitter<'ctx>, function: FunctionValue<'ctx>) {
    for call in ir::instructions(function).collect::<Vec<_>>() {
        let name = call.callee_name();
        if ![&b"_ZNSt"[..], b"_ZNKSt", b"_ZSt"].iter().any(|start| name.starts_with(start))
            || !call.callee().is_some_and(Value::is_foreign)
        {
            continue;
        }
        let name = String::from_utf8_lossy(name);
        let Some(&(_, size)) = STRINGS.iter().find(|(part, _)| name.contains(part)) else {
            continue;
        };
        for (index, string) in call.arguments().enumerate() {
            let is_named = string.is_constant() || string.allocated_type().is_some();
            if !is_named && call.dereferenceable_bytes(index) == Some(size.into()) {
                emitter.before(call);
                let shape = emitter.int32(symbols::shape(size, false)).into();
                emitter.call(
                    symbols::CHECK,
                    &[string.basic(), shape, emitter.pointer.const_null().into()],
                );
            }
        }
    }
}

/// A program may walk a named section from end to end, so its arrays get no redzones. Instead an
/// access that names one is compared with its size.
pub fn check_sections<'ctx>(emitter: &Emitter<'ctx>, plan: &Plan<'ctx>) {
    for verdict in plan.verdicts.iter().rev().filter(|verdict| verdict.check != Check::InBounds) {
        let access = verdict.access;
        let root = Address::of(access.pointer, &emitter.layout).base.root;
        let Some((array, room)) = root
            .global_variable()
            .filter(|&it| is_array_in_section(it))
            .zip(root.object_size(&emitter.layout))
        else {
            continue;
        };
        emitter.before(access.instruction);
        let size = match access.size {
            Size::Fixed(size) => emitter.int(size),
            Size::Variable(size) => emitter.widen(size.integer()),
            Size::Masked(_) => continue,
        };
        let is_outside = |_| {
            let [address, start] = [access.pointer, root].map(|it| emitter.address(it.pointer()));
            let offset = emitter.builder.build_int_sub(address, start, "").built();
            let parts = [offset, size, emitter.add(offset, size)];
            let [a, b, c] = parts.map(|part| emitter.compare(UGT, part, room));
            emitter.and(emitter.or(emitter.or(a, b), c), emitter.compare(NE, size, 0))
        };
        emitter.rarely(access.instruction, 1, is_outside, || {
            let name = globals::name_of(array);
            let global = globals::describe(emitter, root.pointer(), room, &name, 0);
            let source = emitter.c_string(emitter.module.get_source_file_name().to_bytes());
            let arguments = [
                access.pointer.basic(),
                size.into(),
                emitter.int32(access.is_store.into()).into(),
                emitter.private_constant(global).as_pointer_value().into(),
                source.into(),
            ];
            emitter.call(symbols::LEFT_GLOBAL, &arguments);
        });
    }
}

/// An array of one may be there to mark where a walk begins.
pub fn is_array_in_section(global: GlobalValue) -> bool {
    let is_array = |ty: ir::Type| ty.kind() == TypeKind::LLVMArrayTypeKind && ty.count() > 1;
    globals::has_section(global)
        && globals::is_programs(global)
        && Value::of(global).value_type().is_some_and(is_array)
}
