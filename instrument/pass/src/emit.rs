//! Short names for the IR that every part of the pass emits.

use crate::shim;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::ContextRef;
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetData;
use inkwell::types::{BasicMetadataTypeEnum, BasicType, FunctionType, IntType, PointerType};
use inkwell::values::{
    AsValueRef, BasicValue, BasicValueEnum, CallSiteValue, FunctionValue, GlobalValue,
    InstructionValue, IntValue, PointerValue,
};
use inkwell::{AddressSpace, IntPredicate};
use memrezz_abi::module::Sanitizer;
use memrezz_abi::symbols;
use memrezz_static_filter::ir::{self, Opcode, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

const PRESERVE_ALL_CONVENTION: u32 = 15;

/// The builder fails only when it has no position, or is given types that do not fit.
pub trait Built<T> {
    fn built(self) -> T;
}

impl<T> Built<T> for Result<T, BuilderError> {
    #[track_caller]
    fn built(self) -> T {
        self.expect("the pass builds valid IR")
    }
}

pub fn erase(instruction: Value) {
    instruction.instruction().expect("an instruction").erase_from_basic_block();
}

/// Whether the function of `instruction` is compiled as at `-O0`.
pub fn is_unoptimised(instruction: Value) -> bool {
    let function = instruction.block().and_then(|block| block.get_parent());
    function.is_some_and(|function| Value::of(function).has_attribute("optnone"))
}

pub fn remove_attributes(function: FunctionValue, names: &[&str]) {
    for name in names {
        function
            .remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(name));
    }
}

pub struct Emitter<'ctx> {
    pub module: &'ctx Module<'ctx>,
    pub context: ContextRef<'ctx>,
    pub builder: Builder<'ctx>,
    pub layout: TargetData,
    pub sanitizer: Sanitizer,
    /// Its references to the runtime are weak, so that it links with `--no-undefined`.
    pub may_become_library: bool,
    is_optimised_again: bool,
    /// This module's `memrezz_abi::module::Module`.
    pub descriptor: GlobalValue<'ctx>,
    pub i8: IntType<'ctx>,
    pub i32: IntType<'ctx>,
    pub i64: IntType<'ctx>,
    pub pointer: PointerType<'ctx>,
    constants: RefCell<FxHashMap<Vec<u8>, PointerValue<'ctx>>>,
    no_merge: Attribute,
}

impl<'ctx> Emitter<'ctx> {
    pub fn new(
        module: &'ctx Module<'ctx>,
        sanitizer: Sanitizer,
        descriptor: GlobalValue<'ctx>,
    ) -> Self {
        let context = module.get_context();
        Self {
            module,
            builder: context.create_builder(),
            layout: TargetData::create(&module.get_data_layout().as_str().to_string_lossy()),
            sanitizer,
            may_become_library: shim::may_become_library(module),
            // Clang sets this flag for full and thin LTO alike.
            is_optimised_again: module.get_flag("EnableSplitLTOUnit").is_some(),
            descriptor,
            i8: context.i8_type(),
            i32: context.i32_type(),
            i64: context.i64_type(),
            pointer: context.ptr_type(AddressSpace::default()),
            no_merge: context
                .create_enum_attribute(Attribute::get_named_enum_kind_id("nomerge"), 0),
            context,
            constants: RefCell::default(),
        }
    }

    /// What is emitted next goes before `instruction`, and takes its source location.
    pub fn before(&self, instruction: Value<'ctx>) {
        self.builder.position_before(&instruction.instruction().expect("an instruction"));
    }

    /// The first place in a block where code may go. In the entry block, that is after the slots.
    pub fn start_of(&self, block: BasicBlock<'ctx>) -> Value<'ctx> {
        let must_lead = |instruction: &Value| {
            matches!(instruction.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMLandingPad))
                || instruction.is_static_slot()
        };
        ir::instructions_of(block)
            .find(|instruction| !must_lead(instruction))
            .expect("a block has an end")
    }

    pub fn entry(&self, function: FunctionValue<'ctx>) -> Value<'ctx> {
        self.start_of(function.get_first_basic_block().expect("a definition"))
    }

    /// Splitting the entry block must not turn a later slot into a dynamic `alloca`.
    pub fn gather_slots(&self, function: FunctionValue<'ctx>) {
        let entry = self.entry(function);
        let late: Vec<_> = std::iter::successors(Some(entry), |each| each.next())
            .filter(|each| each.is_static_slot())
            .collect();
        self.before(entry);
        for slot in late {
            let name = String::from_utf8_lossy(slot.name()).into_owned();
            let instruction = slot.instruction().expect("a slot");
            instruction.remove_from_basic_block();
            self.builder.insert_instruction(&instruction, Some(&name));
        }
    }

    pub fn int(&self, value: u64) -> IntValue<'ctx> {
        self.i64.const_int(value, false)
    }

    pub fn int32(&self, value: u32) -> IntValue<'ctx> {
        self.i32.const_int(value.into(), false)
    }

    pub fn widen(&self, value: IntValue<'ctx>) -> IntValue<'ctx> {
        self.builder.build_int_cast_sign_flag(value, self.i64, false, "").built()
    }

    pub fn address(&self, pointer: PointerValue<'ctx>) -> IntValue<'ctx> {
        self.builder.build_ptr_to_int(pointer, self.i64, "").built()
    }

    /// For a pointer, or an integer of up to 64 bits.
    pub fn as_word(&self, value: Value<'ctx>) -> IntValue<'ctx> {
        match value.ty().bits() {
            Some(_) => self.widen(value.integer()),
            None => self.address(value.pointer()),
        }
    }

    pub fn at(&self, address: IntValue<'ctx>) -> PointerValue<'ctx> {
        self.builder.build_int_to_ptr(address, self.pointer, "").built()
    }

    pub fn offset(&self, pointer: PointerValue<'ctx>, bytes: i64) -> PointerValue<'ctx> {
        if bytes == 0 {
            return pointer;
        }
        // SAFETY: any one index is valid for `i8`.
        unsafe { self.builder.build_gep(self.i8, pointer, &[self.int(bytes as u64)], "") }.built()
    }

    pub fn compare(&self, how: IntPredicate, left: IntValue<'ctx>, right: u64) -> IntValue<'ctx> {
        let right = left.get_type().const_int(right, false);
        self.builder.build_int_compare(how, left, right, "").built()
    }

    fn tag(&self, instruction: impl AsValueRef + 'ctx, kind: &str) {
        let instruction = Value::of(instruction).instruction().expect("an instruction");
        let (node, kind) = (self.context.metadata_node(&[]), self.context.get_kind_id(kind));
        instruction.set_metadata(node, kind).expect("a node");
    }

    /// A load that no sanitizer looks at.
    pub fn load(&self, ty: IntType<'ctx>, pointer: PointerValue<'ctx>) -> IntValue<'ctx> {
        let value = self.builder.build_load(ty, pointer, "").built();
        self.tag(value, "nosanitize");
        value.into_int_value()
    }

    /// Reads a variable of the runtime.
    pub fn load_variable(&self, name: &str, ty: IntType<'ctx>) -> IntValue<'ctx> {
        self.load(ty, self.runtime_variable(name, ty))
    }

    /// For a pointer that is set before the module's code runs. The register allocator can load it
    /// again instead of spilling it.
    pub fn load_setting(&self, pointer: PointerValue<'ctx>) -> PointerValue<'ctx> {
        let value = self.builder.build_load(self.pointer, pointer, "").built();
        self.tag(value, "nosanitize");
        self.tag(value, "invariant.load");
        value.into_pointer_value()
    }

    /// For reading metadata. Link-time optimisation must neither drop nor move the load, so there it
    /// is volatile. Elsewhere it is not, which lets it fold into the compare.
    pub fn load_for_check(&self, ty: IntType<'ctx>, pointer: PointerValue<'ctx>) -> IntValue<'ctx> {
        let value = self.load(ty, pointer);
        let load = value.as_instruction_value().expect("a load");
        load.set_volatile(self.is_optimised_again).expect("a load");
        value
    }

    pub fn store(
        &self,
        pointer: PointerValue<'ctx>,
        value: impl BasicValue<'ctx>,
    ) -> InstructionValue<'ctx> {
        let store = self.builder.build_store(pointer, value).built();
        self.tag(store, "nosanitize");
        store
    }

    /// For writing metadata, which the program never reads and an optimiser would drop.
    pub fn store_metadata(
        &self,
        pointer: PointerValue<'ctx>,
        value: impl BasicValue<'ctx>,
        alignment: u64,
    ) {
        let store = self.store(pointer, value);
        store.set_volatile(true).expect("a store");
        store.set_alignment(alignment as u32).expect("a power of two");
    }

    /// Takes `size` bytes of the stack.
    pub fn allocate(&self, size: IntValue<'ctx>, alignment: u64, name: &str) -> PointerValue<'ctx> {
        let memory = self.builder.build_array_alloca(self.i8, size, name).built();
        let slot = memory.as_instruction().expect("a slot");
        slot.set_alignment(alignment as u32).expect("a power of two");
        memory
    }

    pub fn add(&self, left: IntValue<'ctx>, right: IntValue<'ctx>) -> IntValue<'ctx> {
        self.builder.build_int_add(left, right, "").built()
    }

    pub fn and(&self, left: IntValue<'ctx>, right: IntValue<'ctx>) -> IntValue<'ctx> {
        self.builder.build_and(left, right, "").built()
    }

    pub fn or(&self, left: IntValue<'ctx>, right: IntValue<'ctx>) -> IntValue<'ctx> {
        self.builder.build_or(left, right, "").built()
    }

    pub fn attribute(&self, name: &str) -> Attribute {
        self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
    }

    /// Makes a declaration refer to the runtime.
    pub fn link_to_runtime(&self, symbol: GlobalValue<'ctx>) {
        if self.may_become_library {
            symbol.set_linkage(Linkage::ExternalWeak)
        } else {
            shim::set_local(symbol)
        }
    }

    pub fn runtime_variable(&self, name: &str, ty: impl BasicType<'ctx>) -> PointerValue<'ctx> {
        let variable = self.module.get_global(name).unwrap_or_else(|| {
            let variable = self.module.add_global(ty, None, name);
            self.link_to_runtime(variable);
            variable
        });
        variable.as_pointer_value()
    }

    pub fn runtime_function(&self, name: &str, ty: FunctionType<'ctx>) -> FunctionValue<'ctx> {
        self.module.get_function(name).unwrap_or_else(|| {
            let function = self.module.add_function(name, ty, None);
            self.link_to_runtime(function.as_global_value());
            function.add_attribute(AttributeLoc::Function, self.attribute("nounwind"));
            if name == symbols::SUSPECT {
                function.set_call_conventions(PRESERVE_ALL_CONVENTION);
                function.add_attribute(AttributeLoc::Function, self.attribute("cold"));
                // Lazy binding would not preserve the registers.
                function.add_attribute(AttributeLoc::Function, self.attribute("nonlazybind"));
            }
            function
        })
    }

    fn parameters(arguments: &[BasicValueEnum<'ctx>]) -> Vec<BasicMetadataTypeEnum<'ctx>> {
        arguments.iter().map(|argument| argument.get_type().into()).collect()
    }

    fn build_call(
        &self,
        function: FunctionValue<'ctx>,
        ty: FunctionType<'ctx>,
        arguments: &[BasicValueEnum<'ctx>],
    ) -> CallSiteValue<'ctx> {
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        let callee = function.as_global_value().as_pointer_value();
        let call = self.builder.build_indirect_call(ty, callee, &arguments, "").built();
        call.set_call_convention(function.get_call_conventions());
        // Merged calls would lose their lines.
        call.add_attribute(AttributeLoc::Function, self.no_merge);
        call
    }

    /// Calls a function of the runtime.
    pub fn call(&self, name: &str, arguments: &[BasicValueEnum<'ctx>]) -> CallSiteValue<'ctx> {
        let ty = self.context.void_type().fn_type(&Self::parameters(arguments), false);
        self.build_call(self.runtime_function(name, ty), ty, arguments)
    }

    /// Calls a function that [`Self::define_aside`] has made.
    pub fn call_own(&self, function: FunctionValue<'ctx>, arguments: &[BasicValueEnum<'ctx>]) {
        self.build_call(function, function.get_type(), arguments);
    }

    /// Adds a function that takes such `arguments`, and leaves the builder where it was.
    pub fn define_aside(
        &self,
        name: &str,
        arguments: &[BasicValueEnum<'ctx>],
        body: impl FnOnce(FunctionValue<'ctx>),
    ) -> FunctionValue<'ctx> {
        let ty = self.context.void_type().fn_type(&Self::parameters(arguments), false);
        let function = self.module.add_function(name, ty, Some(Linkage::Internal));
        for attribute in ["nounwind", "noinline"] {
            function.add_attribute(AttributeLoc::Function, self.attribute(attribute));
        }
        // A builder cannot tell where it stands, so an instruction keeps the place.
        let place = self.builder.build_unreachable().built();
        self.builder.position_at_end(self.context.append_basic_block(function, ""));
        self.builder.unset_current_debug_location();
        body(function);
        self.builder.build_return(None).built();
        let location = place.get_debug_location();
        match place.get_next_instruction() {
            Some(next) => self.builder.position_before(&next),
            None => self.builder.position_at_end(place.get_parent().expect("a block")),
        }
        location.into_iter().for_each(|location| self.builder.set_current_debug_location(location));
        place.erase_from_basic_block();
        function
    }

    /// As [`Self::call`], for one that returns a `result`.
    pub fn call_for(
        &self,
        result: impl BasicType<'ctx>,
        name: &str,
        arguments: &[BasicValueEnum<'ctx>],
    ) -> Value<'ctx> {
        let ty = result.fn_type(&Self::parameters(arguments), false);
        Value::of(self.build_call(self.runtime_function(name, ty), ty, arguments))
    }

    fn call_for_pointer(
        &self,
        name: &str,
        arguments: &[BasicValueEnum<'ctx>],
    ) -> CallSiteValue<'ctx> {
        let ty = self.pointer.fn_type(&Self::parameters(arguments), false);
        let declare = || self.module.add_function(name, ty, None);
        self.build_call(self.module.get_function(name).unwrap_or_else(declare), ty, arguments)
    }

    /// Calls a function of the C library, as a call that stays one.
    pub fn call_library(&self, name: &str, arguments: &[BasicValueEnum<'ctx>]) {
        self.call_for_pointer(name, arguments)
            .add_attribute(AttributeLoc::Function, self.attribute("nobuiltin"));
    }

    /// Calls an intrinsic that returns a pointer.
    pub fn intrinsic(&self, name: &str, arguments: &[BasicValueEnum<'ctx>]) -> PointerValue<'ctx> {
        Value::of(self.call_for_pointer(name, arguments)).pointer()
    }

    /// Read-only bytes. Equal ones are shared.
    pub fn constant(&self, bytes: &[u8], alignment: u32) -> PointerValue<'ctx> {
        let key = [&alignment.to_le_bytes(), bytes].concat();
        *self.constants.borrow_mut().entry(key).or_insert_with(|| {
            let global = self.private_constant(self.context.const_string(bytes, false));
            global.set_alignment(alignment);
            global.as_pointer_value()
        })
    }

    pub fn c_string(&self, text: &[u8]) -> PointerValue<'ctx> {
        self.constant(&[text, b"\0"].concat(), 1)
    }

    pub fn private_constant(&self, value: impl BasicValue<'ctx>) -> GlobalValue<'ctx> {
        let ty = value.as_basic_value_enum().get_type();
        let global = self.module.add_global(ty, None, "memrezz.constant");
        global.set_initializer(&value);
        global.set_constant(true);
        global.set_linkage(Linkage::Private);
        global.set_unnamed_addr(true);
        global
    }

    /// Runs `log` before `place`, in a run that logs.
    pub fn if_logging(&self, place: Value<'ctx>, log: impl FnOnce()) {
        let is_logging =
            |_| self.compare(IntPredicate::NE, self.load_variable(symbols::LOGGING, self.i8), 0);
        self.rarely(place, 1, is_logging, log);
    }

    /// Before `place`, tests each of `count` conditions in turn, and runs `rare` if one holds.
    /// `rare` may end its block itself; otherwise it goes on to `place`.
    pub fn rarely(
        &self,
        place: Value<'ctx>,
        count: usize,
        mut condition: impl FnMut(usize) -> IntValue<'ctx>,
        rare: impl FnOnce(),
    ) {
        const ODDS: u32 = 1 << 20;
        let mut block = place.block().expect("an instruction");
        let location = place.instruction().and_then(|place| place.get_debug_location());
        let rest = shim::split_before(place);
        let aside =
            self.context.append_basic_block(block.get_parent().expect("a block of a function"), "");
        let weights = self.context.metadata_node(&[
            self.context.metadata_string("branch_weights").into(),
            self.int32(1).into(),
            self.int32(ODDS).into(),
        ]);
        let move_to = |block| {
            self.builder.position_at_end(block);
            match location {
                Some(location) => self.builder.set_current_debug_location(location),
                None => self.builder.unset_current_debug_location(),
            }
        };
        for index in 0..count {
            move_to(block);
            block = if index + 1 == count {
                rest
            } else {
                self.context.insert_basic_block_after(block, "")
            };
            let branch =
                self.builder.build_conditional_branch(condition(index), aside, block).built();
            branch.set_metadata(weights, self.context.get_kind_id("prof")).expect("a node");
        }
        move_to(aside);
        rare();
        if aside.get_terminator().is_none() {
            self.builder.build_unconditional_branch(rest).built();
        }
    }
}
