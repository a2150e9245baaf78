//! Safe names for the operations of `shim.cpp`, and for those of the C API that inkwell lacks.
//!
//! Every call is sound because its arguments are live values of the kinds that the types promise.

#![allow(clippy::undocumented_unsafe_blocks)]

use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::LLVMLinkage;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::debuginfo::*;
use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMMetadataRef, LLVMModuleRef, LLVMValueRef};
use inkwell::module::Module;
use inkwell::types::AsTypeRef;
use inkwell::values::{
    AsValueRef, CallSiteValue, FunctionValue, GlobalValue, PointerValue, StructValue,
};
use memrezz_static_filter::ir::Value;

unsafe extern "C" {
    fn memrezz_split_block(before: LLVMValueRef) -> LLVMBasicBlockRef;
    fn memrezz_split_critical_edges(function: LLVMValueRef);
    fn memrezz_has_block_addresses(function: LLVMValueRef) -> bool;
    fn memrezz_zero_offset(pointer: LLVMValueRef, before: LLVMValueRef) -> LLVMValueRef;
    fn memrezz_clone_with_lines(function: LLVMValueRef) -> LLVMValueRef;
    fn memrezz_call_like(call: LLVMValueRef, function: LLVMValueRef);
    fn memrezz_is_exempt_global(global: LLVMValueRef) -> bool;
    fn memrezz_has_dynamic_initializer(global: LLVMValueRef) -> bool;
    fn memrezz_apply_coverage_lists(module: LLVMModuleRef, allows: Text, ignores: Text);
    fn memrezz_replace_global(global: LLVMValueRef, initializer: LLVMValueRef) -> LLVMValueRef;
    fn memrezz_set_local(global: LLVMValueRef);
    fn memrezz_may_become_library(module: LLVMModuleRef) -> bool;
    fn memrezz_run_at_load(module: LLVMModuleRef, function: LLVMValueRef);
    fn memrezz_run_at_unload(module: LLVMModuleRef, function: LLVMValueRef);
    fn memrezz_fail(module: LLVMModuleRef, message: *const u8, length: usize);
    fn memrezz_demangle(name: *const u8, length: usize, buffer: *mut u8, capacity: usize) -> usize;
    fn memrezz_source_location(
        instruction: LLVMValueRef,
        folder: &mut Text,
        file: &mut Text,
        function: &mut Text,
    ) -> u32;
}

/// A string that the other side owns.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Text {
    start: *const u8,
    length: usize,
}

#[derive(Default)]
pub struct SourceLocation {
    pub file: Vec<u8>,
    pub function: Vec<u8>,
    /// 0 if unknown.
    pub line: u32,
}

/// Code that was inlined from a system header counts as its caller's.
pub fn source_location(instruction: Value) -> SourceLocation {
    assert!(instruction.instruction().is_some());
    let mut texts = [Text::default(); 3];
    let [folder, file, function] = &mut texts;
    let line =
        unsafe { memrezz_source_location(instruction.as_value_ref(), folder, file, function) };
    let [folder, file, function] =
        texts.map(|text| unsafe { std::slice::from_raw_parts(text.start, text.length) });
    SourceLocation { file: joined(folder, file), function: function.to_vec(), line }
}

fn joined(folder: &[u8], file: &[u8]) -> Vec<u8> {
    let is_whole = folder.is_empty() || file.starts_with(b"/");
    if is_whole { file.to_vec() } else { [folder, b"/", file].concat() }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceFile(LLVMMetadataRef);

impl SourceFile {
    pub fn path(self) -> Vec<u8> {
        let [folder, file] = [LLVMDIFileGetDirectory, LLVMDIFileGetFilename].map(|get| {
            let mut length = 0;
            let start = unsafe { get(self.0, &mut length) };
            if length == 0 {
                &[]
            } else {
                unsafe { std::slice::from_raw_parts(start.cast(), length as usize) }
            }
        });
        joined(folder, file)
    }
}

/// The instruction's own line, and those of the calls that it was inlined at.
pub fn source_lines(instruction: Value) -> impl Iterator<Item = (SourceFile, u32)> {
    assert!(instruction.instruction().is_some());
    let if_any = |it: LLVMMetadataRef| (!it.is_null()).then_some(it);
    let own = if_any(unsafe { LLVMInstructionGetDebugLoc(instruction.as_value_ref()) });
    let all =
        std::iter::successors(own, move |&it| if_any(unsafe { LLVMDILocationGetInlinedAt(it) }));
    all.filter_map(move |location| {
        let file = if_any(unsafe { LLVMDIScopeGetFile(LLVMDILocationGetScope(location)) })?;
        let line = unsafe { LLVMDILocationGetLine(location) };
        (line > 0).then_some((SourceFile(file), line))
    })
}

/// Makes the compilation fail, once the pass has returned.
pub fn fail(module: &Module, message: &str) {
    unsafe { memrezz_fail(module.as_mut_ptr(), message.as_ptr(), message.len()) }
}

pub fn append_assembly(module: &Module, text: &str) {
    unsafe { LLVMAppendModuleInlineAsm(module.as_mut_ptr(), text.as_ptr().cast(), text.len()) }
}

/// Moves `instruction` and what follows it into a new block. The old one is left with no end.
pub fn split_before<'ctx>(instruction: Value<'ctx>) -> BasicBlock<'ctx> {
    assert!(instruction.instruction().is_some());
    unsafe { BasicBlock::new(memrezz_split_block(instruction.as_value_ref())) }
        .expect("a new block")
}

pub fn split_critical_edges(function: FunctionValue) {
    unsafe { memrezz_split_critical_edges(function.as_value_ref()) }
}

pub fn has_block_addresses(function: FunctionValue) -> bool {
    unsafe { memrezz_has_block_addresses(function.as_value_ref()) }
}

/// An internal, unnamed copy that the linker keeps or drops with the original. Of the debugging
/// information it has only the lines.
pub fn clone_with_lines(function: FunctionValue) -> FunctionValue {
    unsafe { FunctionValue::new(memrezz_clone_with_lines(function.as_value_ref())) }
        .expect("a function")
}

/// An instruction whose value is `pointer`. A builder would fold it if that is a constant.
pub fn zero_offset<'ctx>(pointer: Value<'ctx>, before: Value<'ctx>) -> Value<'ctx> {
    assert!(pointer.ty().is_plain_pointer() && before.instruction().is_some());
    Value::of(unsafe {
        PointerValue::new(memrezz_zero_offset(pointer.as_value_ref(), before.as_value_ref()))
    })
}

/// Gives a call the convention and the parameter attributes of `function`.
pub fn call_like(call: CallSiteValue, function: FunctionValue) {
    unsafe { memrezz_call_like(call.as_value_ref(), function.as_value_ref()) }
}

/// Whether a global variable is marked `no_sanitize`, or is placed by a pragma.
pub fn is_exempt(global: GlobalValue) -> bool {
    unsafe { memrezz_is_exempt_global(global.as_value_ref()) }
}

/// Whether the front end has found that code must construct it.
pub fn has_dynamic_initializer(global: GlobalValue) -> bool {
    unsafe { memrezz_has_dynamic_initializer(global.as_value_ref()) }
}

/// Marks the functions that the lists leave out as `no_sanitize("coverage")` would.
pub fn apply_coverage_lists(module: &Module, lists: &[String; 2]) {
    let [allows, ignores] =
        lists.each_ref().map(|it| Text { start: it.as_ptr(), length: it.len() });
    unsafe { memrezz_apply_coverage_lists(module.as_mut_ptr(), allows, ignores) }
}

/// Gives a global variable an initializer of another type, which takes a new variable.
pub fn replace_global<'ctx>(
    global: GlobalValue<'ctx>,
    initializer: StructValue<'ctx>,
) -> GlobalValue<'ctx> {
    unsafe {
        GlobalValue::new(memrezz_replace_global(global.as_value_ref(), initializer.as_value_ref()))
    }
}

/// An address for this module's own definition, even if another takes over its name.
pub fn private_alias<'ctx>(module: &Module<'ctx>, global: GlobalValue<'ctx>) -> PointerValue<'ctx> {
    unsafe {
        let alias = LLVMAddAlias2(
            module.as_mut_ptr(),
            global.get_value_type().as_type_ref(),
            0,
            global.as_value_ref(),
            c"".as_ptr(),
        );
        LLVMSetLinkage(alias, LLVMLinkage::LLVMPrivateLinkage);
        PointerValue::new(alias)
    }
}

pub fn set_local(global: GlobalValue) {
    unsafe { memrezz_set_local(global.as_value_ref()) }
}

pub fn may_become_library(module: &Module) -> bool {
    unsafe { memrezz_may_become_library(module.as_mut_ptr()) }
}

pub fn run_at_load(module: &Module, function: FunctionValue) {
    unsafe { memrezz_run_at_load(module.as_mut_ptr(), function.as_value_ref()) }
}

pub fn run_at_unload(module: &Module, function: FunctionValue) {
    unsafe { memrezz_run_at_unload(module.as_mut_ptr(), function.as_value_ref()) }
}

pub fn ifunc_resolvers<'ctx>(module: &Module<'ctx>) -> Vec<Value<'ctx>> {
    let present = |ifunc: LLVMValueRef| Some(ifunc).filter(|ifunc| !ifunc.is_null());
    std::iter::successors(
        present(unsafe { LLVMGetFirstGlobalIFunc(module.as_mut_ptr()) }),
        |&ifunc| present(unsafe { LLVMGetNextGlobalIFunc(ifunc) }),
    )
    .map(|ifunc| Value::of(unsafe { PointerValue::new(LLVMGetGlobalIFuncResolver(ifunc)) }))
    .collect()
}

pub fn aliases<'ctx>(module: &Module<'ctx>) -> impl Iterator<Item = Value<'ctx>> {
    let present = |alias: LLVMValueRef| Some(alias).filter(|alias| !alias.is_null());
    let first = present(unsafe { LLVMGetFirstGlobalAlias(module.as_mut_ptr()) });
    std::iter::successors(first, move |&alias| present(unsafe { LLVMGetNextGlobalAlias(alias) }))
        .map(|alias| Value::of(unsafe { PointerValue::new(alias) }))
}

/// For two values of one type.
pub fn replace_uses(old: Value, new: Value) {
    assert!(old.ty() == new.ty());
    unsafe { LLVMReplaceAllUsesWith(old.as_value_ref(), new.as_value_ref()) }
}

pub fn mark_call(call: Value, attribute: inkwell::attributes::Attribute) {
    assert!(call.is_call());
    unsafe {
        LLVMAddCallSiteAttribute(
            call.as_value_ref(),
            inkwell::llvm_sys::LLVMAttributeFunctionIndex,
            attribute.as_mut_ptr(),
        )
    }
}

/// Names of templates can be very long, and are cut.
pub fn demangle(name: &[u8]) -> Vec<u8> {
    let mut buffer = vec![0; 160];
    let length =
        unsafe { memrezz_demangle(name.as_ptr(), name.len(), buffer.as_mut_ptr(), buffer.len()) };
    buffer.truncate(length);
    buffer
}
