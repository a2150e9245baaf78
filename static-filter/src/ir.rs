//! An untyped view of LLVM values. inkwell's typed values panic on what an analysis must be able to
//! pass over, such as tokens, labels and metadata.
//!
//! Every call below is sound for the same reason: a `Value` is live for `'ctx`, and each method
//! tests for, or says that it needs, the kind of value that LLVM's function takes.

#![allow(clippy::undocumented_unsafe_blocks)]

use core::{ffi::c_char, marker::PhantomData};
use inkwell::IntPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMAttributeRef, LLVMTypeRef, LLVMUseRef, LLVMValueRef};
use inkwell::llvm_sys::target::{LLVMABISizeOfType, LLVMOffsetOfElement, LLVMStoreSizeOfType};
use inkwell::llvm_sys::{LLVMAtomicOrdering, LLVMAttributeFunctionIndex, LLVMLinkage};
pub use inkwell::llvm_sys::{LLVMOpcode as Opcode, LLVMTypeKind as TypeKind};
use inkwell::module::Linkage;
use inkwell::targets::TargetData;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{
    AsValueRef, BasicValueEnum, FunctionValue, GlobalValue, InstructionValue, IntValue,
    PointerValue,
};
use std::iter::successors;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'ctx>(LLVMValueRef, PhantomData<&'ctx ()>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type<'ctx>(LLVMTypeRef, PhantomData<&'ctx ()>);

pub fn instructions<'ctx>(function: FunctionValue<'ctx>) -> impl Iterator<Item = Value<'ctx>> {
    function.get_basic_block_iter().flat_map(instructions_of)
}

pub fn instructions_of<'ctx>(block: BasicBlock<'ctx>) -> impl Iterator<Item = Value<'ctx>> {
    successors(block.get_first_instruction().map(Value::of), |instruction| instruction.next())
}

pub fn parameters<'ctx>(function: FunctionValue<'ctx>) -> impl Iterator<Item = Value<'ctx>> {
    (0..function.count_params()).filter_map(move |index| {
        Value::new(unsafe { LLVMGetParam(function.as_value_ref(), index) })
    })
}

pub fn successors_of<'ctx>(block: BasicBlock<'ctx>) -> impl Iterator<Item = BasicBlock<'ctx>> {
    let terminator = block.get_terminator().map(Value::of);
    let count = terminator.map_or(0, |terminator| unsafe { LLVMGetNumSuccessors(terminator.0) });
    (0..count)
        .filter_map(move |index| unsafe { BasicBlock::new(LLVMGetSuccessor(terminator?.0, index)) })
}

pub fn is_local(global: GlobalValue) -> bool {
    matches!(global.get_linkage(), Linkage::Internal | Linkage::Private)
}

unsafe impl AsValueRef for Value<'_> {
    fn as_value_ref(&self) -> LLVMValueRef {
        self.0
    }
}

impl<'ctx> Value<'ctx> {
    fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw, PhantomData))
    }

    pub fn of(value: impl AsValueRef + 'ctx) -> Self {
        Self(value.as_value_ref(), PhantomData)
    }

    fn is(self, test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        !unsafe { test(self.0) }.is_null()
    }

    /// For a value of a first-class type.
    pub fn basic(self) -> BasicValueEnum<'ctx> {
        unsafe { BasicValueEnum::new(self.0) }
    }

    /// For a pointer.
    pub fn pointer(self) -> PointerValue<'ctx> {
        self.basic().into_pointer_value()
    }

    /// For an integer.
    pub fn integer(self) -> IntValue<'ctx> {
        self.basic().into_int_value()
    }

    pub fn instruction(self) -> Option<InstructionValue<'ctx>> {
        self.is(LLVMIsAInstruction).then(|| unsafe { InstructionValue::new(self.0) })
    }

    pub fn global_variable(self) -> Option<GlobalValue<'ctx>> {
        self.is(LLVMIsAGlobalVariable).then(|| unsafe { GlobalValue::new(self.0) })
    }

    pub fn is_constant(self) -> bool {
        self.is(LLVMIsAConstant)
    }

    /// A function, a variable or an alias.
    pub fn is_global(self) -> bool {
        self.is(LLVMIsAGlobalValue)
    }

    pub fn is_local(self) -> bool {
        self.is_global() && is_local(unsafe { GlobalValue::new(self.0) })
    }

    pub fn is_constant_variable(self) -> bool {
        self.global_variable().is_some_and(|global| global.is_constant())
    }

    pub fn is_zero(self) -> bool {
        self.is_constant() && unsafe { LLVMIsNull(self.0) } != 0
    }

    pub fn name(self) -> &'ctx [u8] {
        self.text(LLVMGetValueName2)
    }

    /// Inlining, promotion to registers and by-value arguments add suffixes to the source's name.
    pub fn variable_name(self) -> &'ctx [u8] {
        self.name().split(|&byte| byte == b'.').next().unwrap_or_default()
    }

    /// What a variable holds before it is set.
    pub fn is_undefined(self) -> bool {
        self.is(LLVMIsAUndefValue) && !self.is(LLVMIsAPoisonValue)
    }

    /// Whether this is a function whose code another module supplies.
    pub fn is_foreign(self) -> bool {
        self.is(LLVMIsAFunction)
            && unsafe {
                LLVMIsDeclaration(self.0) != 0
                    || LLVMGetLinkage(self.0) == LLVMLinkage::LLVMAvailableExternallyLinkage
            }
    }

    /// For a value of the kind that `get` takes.
    fn text(
        self,
        get: unsafe extern "C" fn(LLVMValueRef, *mut usize) -> *const c_char,
    ) -> &'ctx [u8] {
        let mut length = 0;
        let text = unsafe { get(self.0, &mut length) };
        if length == 0 { b"" } else { unsafe { std::slice::from_raw_parts(text.cast(), length) } }
    }

    pub fn ty(self) -> Type<'ctx> {
        Type(unsafe { LLVMTypeOf(self.0) }, PhantomData)
    }

    /// For instructions and constant expressions alike.
    pub fn opcode(self) -> Option<Opcode> {
        if self.is(LLVMIsAInstruction) {
            Some(unsafe { LLVMGetInstructionOpcode(self.0) })
        } else {
            self.is(LLVMIsAConstantExpr).then(|| unsafe { LLVMGetConstOpcode(self.0) })
        }
    }

    /// For an integer comparison.
    pub fn predicate(self) -> Option<IntPredicate> {
        self.instruction()?.get_icmp_predicate()
    }

    pub fn leaves_function(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMRet | Opcode::LLVMResume))
    }

    pub fn operands(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        let count = if self.is(LLVMIsAUser) { unsafe { LLVMGetNumOperands(self.0) } } else { 0 };
        (0..count as u32)
            .map(move |index| Self(unsafe { LLVMGetOperand(self.0, index) }, PhantomData))
    }

    pub fn operand(self, index: usize) -> Self {
        assert!(index < self.operands().len(), "no operand {index}");
        Self(unsafe { LLVMGetOperand(self.0, index as u32) }, PhantomData)
    }

    pub fn users(self) -> impl Iterator<Item = Self> {
        let present = |usage: LLVMUseRef| Some(usage).filter(|usage| !usage.is_null());
        successors(present(unsafe { LLVMGetFirstUse(self.0) }), move |&usage| {
            present(unsafe { LLVMGetNextUse(usage) })
        })
        .map(|usage| Self(unsafe { LLVMGetUser(usage) }, PhantomData))
    }

    /// A constant of up to 64 bits, sign-extended.
    pub fn signed(self) -> Option<i64> {
        self.unsigned().map(|_| unsafe { LLVMConstIntGetSExtValue(self.0) })
    }

    pub fn unsigned(self) -> Option<u64> {
        (self.is(LLVMIsAConstantInt) && self.ty().bits() <= Some(64))
            .then(|| unsafe { LLVMConstIntGetZExtValue(self.0) })
    }

    /// The initializer of a global array of `i8`.
    pub fn initial_bytes(self) -> Option<&'ctx [u8]> {
        let array = Self::of(self.global_variable()?.get_initializer()?);
        (array.is(LLVMIsAConstantDataArray) && unsafe { LLVMIsConstantString(array.0) } != 0)
            .then(|| array.text(LLVMGetAsString))
    }

    pub fn block(self) -> Option<BasicBlock<'ctx>> {
        self.instruction()?.get_parent()
    }

    pub fn next(self) -> Option<Self> {
        self.instruction()?.get_next_instruction().map(Self::of)
    }

    pub fn metadata(self, kind: &str) -> Option<Self> {
        let context = unsafe { LLVMGetTypeContext(self.ty().0) };
        let kind =
            unsafe { LLVMGetMDKindIDInContext(context, kind.as_ptr().cast(), kind.len() as u32) };
        self.instruction().and_then(|_| Self::new(unsafe { LLVMGetMetadata(self.0, kind) }))
    }

    /// For metadata that is one string.
    pub fn metadata_text(self, kind: &str) -> Option<&'ctx [u8]> {
        let (node, mut length) = (self.metadata(kind)?, 0);
        let text = unsafe { LLVMGetMDString(LLVMGetOperand(node.0, 0), &mut length) };
        Some(unsafe { std::slice::from_raw_parts(text.cast(), length as usize) })
    }

    /// Whether the type-based alias information calls this access a field of a structure.
    pub fn is_field_access(self) -> bool {
        self.metadata("tbaa").is_some_and(|tag| unsafe {
            LLVMGetMDNodeNumOperands(tag.0) >= 2
                && LLVMGetOperand(tag.0, 0) != LLVMGetOperand(tag.0, 1)
        })
    }

    /// For an access, a stack slot or a global variable.
    pub fn alignment(self) -> u64 {
        unsafe { LLVMGetAlignment(self.0) }.into()
    }

    /// Whether another thread's work may become visible at this instruction.
    pub fn synchronizes(self) -> bool {
        use LLVMAtomicOrdering::*;
        match self.opcode() {
            Some(Opcode::LLVMFence | Opcode::LLVMAtomicCmpXchg | Opcode::LLVMAtomicRMW) => true,
            Some(Opcode::LLVMLoad | Opcode::LLVMStore) => !matches!(
                unsafe { LLVMGetOrdering(self.0) },
                LLVMAtomicOrderingNotAtomic | LLVMAtomicOrderingUnordered
            ),
            _ => false,
        }
    }

    /// For a `getelementptr`.
    pub fn source_element_type(self) -> Type<'ctx> {
        Type(unsafe { LLVMGetGEPSourceElementType(self.0) }, PhantomData)
    }

    /// For an `or`.
    pub fn is_disjoint(self) -> bool {
        self.is(LLVMIsAInstruction) && unsafe { LLVMGetIsDisjoint(self.0) } != 0
    }

    pub fn allocated_type(self) -> Option<Type<'ctx>> {
        self.is(LLVMIsAAllocaInst)
            .then(|| Type(unsafe { LLVMGetAllocatedType(self.0) }, PhantomData))
    }

    /// Whether this is a slot of the frame, as opposed to an `alloca` that moves the stack pointer.
    pub fn is_static_slot(self) -> bool {
        self.is(LLVMIsAAllocaInst)
            && self.operand(0).unsigned().is_some()
            && self.block().is_some_and(|block| block.get_previous_basic_block().is_none())
    }

    /// The size of a static slot, a by-value argument or a global variable.
    pub fn object_size(self, layout: &TargetData) -> Option<u64> {
        if self.is_static_slot() {
            self.allocated_type()?.size(layout).checked_mul(self.operand(0).unsigned()?)
        } else {
            self.value_type().or_else(|| self.by_value_type()).map(|ty| ty.size(layout))
        }
    }

    /// That of a global variable, if it has a size.
    pub fn value_type(self) -> Option<Type<'ctx>> {
        let ty =
            self.is(LLVMIsAGlobalVariable).then(|| unsafe { LLVMGlobalGetValueType(self.0) })?;
        (unsafe { LLVMTypeIsSized(ty) } != 0).then_some(Type(ty, PhantomData))
    }

    fn parameter_attribute(self, name: &str) -> Option<Attribute> {
        self.is(LLVMIsAArgument).then_some(())?;
        let function = unsafe { FunctionValue::new(LLVMGetParamParent(self.0)) }?;
        let index = parameters(function).position(|parameter| parameter == self)? as u32;
        let kind = Attribute::get_named_enum_kind_id(name);
        function.get_enum_attribute(AttributeLoc::Param(index), kind)
    }

    pub fn by_value_type(self) -> Option<Type<'ctx>> {
        self.parameter_attribute("byval").map(|attribute| {
            Type(unsafe { LLVMGetTypeAttributeValue(attribute.as_mut_ptr()) }, PhantomData)
        })
    }

    pub fn parameter_alignment(self) -> Option<u64> {
        self.parameter_attribute("align").map(|attribute| attribute.get_enum_value())
    }

    /// For a load from a local variable that is set once, earlier in the same block: the value.
    pub fn just_stored(self) -> Option<Self> {
        const MOST_USES: usize = 32;
        let slot = (self.opcode() == Some(Opcode::LLVMLoad)).then(|| self.operand(0))?;
        let is_plain = slot.is_static_slot() && slot.users().nth(MOST_USES).is_none();
        let mut others = is_plain.then(|| slot.users())?.filter(|user| {
            user.opcode() != Some(Opcode::LLVMLoad) && !user.calls("llvm.lifetime.")
        });
        let store = others.next().filter(|it| it.opcode() == Some(Opcode::LLVMStore))?;
        let follows =
            || successors(Some(store), |each| each.next()).take(200).any(|each| each == self);
        (others.next().is_none()
            && store.operand(0).ty() == self.ty()
            && store.operand(1) == slot
            && follows())
        .then(|| store.operand(0))
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMCallBr))
    }

    pub fn callee(self) -> Option<Self> {
        self.is_call().then(|| Self(unsafe { LLVMGetCalledValue(self.0) }, PhantomData))
    }

    /// Empty unless this calls a function directly.
    pub fn callee_name(self) -> &'ctx [u8] {
        self.callee().filter(|callee| callee.is(LLVMIsAFunction)).map_or(b"", Self::name)
    }

    /// Whether this calls a function whose name starts so.
    pub fn calls(self, prefix: &str) -> bool {
        self.callee_name().starts_with(prefix.as_bytes())
    }

    pub fn arguments(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        let count = if self.is_call() { unsafe { LLVMGetNumArgOperands(self.0) } } else { 0 };
        self.operands().take(count as usize)
    }

    /// For a call: the type of an argument that it copies.
    pub fn by_value_argument_type(self, index: usize) -> Option<Type<'ctx>> {
        let attribute = self.argument_attribute(index, "byval")?;
        Some(Type(unsafe { LLVMGetTypeAttributeValue(attribute) }, PhantomData))
    }

    /// For a call: the size of what an argument refers to, if it is `this` or a reference.
    pub fn dereferenceable_bytes(self, index: usize) -> Option<u64> {
        Some(unsafe {
            LLVMGetEnumAttributeValue(self.argument_attribute(index, "dereferenceable")?)
        })
    }

    fn argument_attribute(self, index: usize, name: &str) -> Option<LLVMAttributeRef> {
        let kind = Attribute::get_named_enum_kind_id(name);
        Some(unsafe { LLVMGetCallSiteEnumAttribute(self.0, index as u32 + 1, kind) })
            .filter(|attribute| !attribute.is_null())
    }

    /// A function attribute of this function, or of this call or its callee.
    pub fn attribute(self, name: &str) -> Option<Attribute> {
        let (kind, index) = (Attribute::get_named_enum_kind_id(name), LLVMAttributeFunctionIndex);
        let present =
            |raw: LLVMAttributeRef| (!raw.is_null()).then(|| unsafe { Attribute::new(raw) });
        let function = Some(self.callee().unwrap_or(self)).filter(|each| each.is(LLVMIsAFunction));
        let of_call =
            self.is_call().then(|| unsafe { LLVMGetCallSiteEnumAttribute(self.0, index, kind) });
        of_call
            .and_then(present)
            .or_else(|| present(unsafe { LLVMGetEnumAttributeAtIndex(function?.0, index, kind) }))
    }

    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(name).is_some()
    }

    /// The text of the inline assembly that this calls.
    pub fn assembly(self) -> Option<&'ctx [u8]> {
        let assembly = self.callee().filter(|callee| callee.is(LLVMIsAInlineAsm))?;
        Some(assembly.text(LLVMGetInlineAsmAsmString))
    }

    pub fn assembly_constraints(self) -> Option<&'ctx [u8]> {
        let assembly = self.callee().filter(|callee| callee.is(LLVMIsAInlineAsm))?;
        Some(assembly.text(LLVMGetInlineAsmConstraintString))
    }

    /// For a `switch`.
    pub fn cases(self) -> impl Iterator<Item = Self> {
        #[cfg(feature = "llvm22")]
        return (1..unsafe { LLVMGetNumSuccessors(self.0) })
            .map(move |index| Self(unsafe { LLVMGetSwitchCaseValue(self.0, index) }, PhantomData));
        #[cfg(not(feature = "llvm22"))]
        return self.operands().skip(2).step_by(2);
    }

    /// An instruction's line in the source, or 0.
    pub fn line(self) -> u32 {
        self.instruction().map_or(0, |_| unsafe { LLVMGetDebugLocLine(self.0) })
    }
}

impl<'ctx> Type<'ctx> {
    pub fn kind(self) -> TypeKind {
        unsafe { LLVMGetTypeKind(self.0) }
    }

    /// For a first-class type.
    pub fn basic(self) -> BasicTypeEnum<'ctx> {
        unsafe { BasicTypeEnum::new(self.0) }
    }

    /// For an integer type.
    pub fn bits(self) -> Option<u32> {
        (self.kind() == TypeKind::LLVMIntegerTypeKind)
            .then(|| unsafe { LLVMGetIntTypeWidth(self.0) })
    }

    /// Segment-relative and 32-bit pointers live in other address spaces.
    pub fn is_plain_pointer(self) -> bool {
        self.kind() == TypeKind::LLVMPointerTypeKind
            && unsafe { LLVMGetPointerAddressSpace(self.0) } == 0
    }

    /// With the padding that an array of it has. For a sized type, as are the next two.
    pub fn size(self, layout: &TargetData) -> u64 {
        unsafe { LLVMABISizeOfType(layout.as_mut_ptr(), self.0) }
    }

    pub fn stored_size(self, layout: &TargetData) -> u64 {
        unsafe { LLVMStoreSizeOfType(layout.as_mut_ptr(), self.0) }
    }

    /// For a structure: a field's type and offset.
    pub fn field(self, index: u32, layout: &TargetData) -> (Self, u64) {
        unsafe {
            (
                Self(LLVMStructGetTypeAtIndex(self.0, index), PhantomData),
                LLVMOffsetOfElement(layout.as_mut_ptr(), self.0, index),
            )
        }
    }

    /// For an array or a vector.
    pub fn element(self) -> Self {
        Self(unsafe { LLVMGetElementType(self.0) }, PhantomData)
    }

    /// For a structure or an array: how many fields or elements it has, as far as 32 bits go.
    pub fn count(self) -> u32 {
        match self.kind() {
            TypeKind::LLVMStructTypeKind => unsafe { LLVMCountStructElementTypes(self.0) },
            _ => unsafe { LLVMGetArrayLength2(self.0) }.try_into().unwrap_or(u32::MAX),
        }
    }

    /// For a vector.
    pub fn lanes(self) -> u32 {
        unsafe { LLVMGetVectorSize(self.0) }
    }
}
