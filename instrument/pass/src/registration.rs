//! The module's descriptor, and the constructor that hands it to the runtime.

use crate::emit::{Built, Emitter};
use crate::settings::Settings;
use crate::site_table::SiteTable;
use crate::{linkage, shim};
use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::{FlagBehavior, Linkage, Module};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValueEnum, FunctionValue, GlobalValue, StructValue};
use memrezz_abi::module::MAX_MODULE_EDGES;
use memrezz_abi::symbols;
use memrezz_static_filter::ir::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const FLAG: &str = "memrezz.instrumented";
const NO_RUNTIME: &str = "MemRezz: this program uses instrumented code but lacks the runtime; link the program with memrezz-cc or memrezz-c++\n";

pub struct Summary<'ctx> {
    pub edges: u32,
    pub elements: u64,
    pub sites: SiteTable,
    pub globals: Vec<StructValue<'ctx>>,
    pub dictionary: Vec<u8>,
    pub fingerprint: u64,
    pub lacks_checks: bool,
}

/// Bitcode that has been through the pass may come back to the compiler.
pub fn is_instrumented(module: &Module) -> bool {
    module.get_flag(FLAG).is_some()
}

/// The fields follow `memrezz_abi::module::Module`.
pub fn declare_descriptor<'ctx>(module: &Module<'ctx>) -> GlobalValue<'ctx> {
    let context = module.get_context();
    let [pointer, half, word]: [BasicTypeEnum; 3] = [
        context.ptr_type(AddressSpace::default()).into(),
        context.i32_type().into(),
        context.i64_type().into(),
    ];
    let fields = [
        pointer, pointer, half, half, half, half, half, half, word, word, word, pointer, pointer,
        word, pointer, word, word, pointer,
    ];
    let descriptor = module.add_global(context.struct_type(&fields, false), None, "memrezz.module");
    descriptor.set_linkage(Linkage::Internal);
    descriptor
}

/// See [`memrezz_abi::module::Module::identity`].
pub fn identity(module: &Module, functions: &[FunctionValue], edges: u32) -> u64 {
    let names = functions.iter().map(|function| function.get_name().to_bytes());
    let source = module.get_source_file_name().to_bytes();
    names.chain([source]).fold(edges.into(), |hash, name| xxh3_64_with_seed(name, hash))
}

pub fn add<'ctx>(
    emitter: &Emitter<'ctx>,
    settings: Settings,
    identity: u64,
    summary: &Summary<'ctx>,
) {
    let (module, source) = (emitter.module, emitter.module.get_source_file_name().to_bytes());
    let counts = [summary.edges, summary.sites.count].map(u32::to_le_bytes);
    let null = emitter.pointer.const_null();
    let globals = summary.globals.first().map_or(null, |first| {
        emitter.private_constant(first.get_type().const_array(&summary.globals)).as_pointer_value()
    });
    let sink = emitter
        .runtime_variable(symbols::EDGE_SINK, emitter.i8.array_type(MAX_MODULE_EDGES as u32));
    let fields: [BasicValueEnum; 18] = [
        sink.into(),
        sink.into(),
        emitter.int32(0).into(),
        emitter.int32(memrezz_abi::VERSION).into(),
        emitter.int32(settings.sanitizer as u32).into(),
        emitter.int32(settings.feedback as u32).into(),
        emitter.int32(summary.edges.min(MAX_MODULE_EDGES as u32)).into(),
        emitter.int32(summary.sites.count).into(),
        emitter.int(summary.elements).into(),
        emitter.int(identity).into(),
        emitter.int(xxh3_64_with_seed(counts.as_flattened(), summary.fingerprint)).into(),
        emitter.c_string(source).into(),
        globals.into(),
        emitter.int(summary.globals.len() as u64).into(),
        emitter.constant(&summary.dictionary, 1).into(),
        emitter.int(summary.dictionary.len() as u64).into(),
        emitter.int(summary.lacks_checks.into()).into(),
        null.into(),
    ];
    emitter.descriptor.set_initializer(&emitter.context.const_struct(&fields, false));
    linkage::link_interface(emitter);
    shim::run_at_load(module, hook(emitter, "memrezz.load", symbols::REGISTER_MODULE));
    if emitter.may_become_library {
        shim::run_at_unload(module, hook(emitter, "memrezz.unload", symbols::UNREGISTER_MODULE));
    }
    linkage::announce_module(emitter);
    module.add_basic_value_flag(FLAG, FlagBehavior::Override, emitter.int32(1));
    // Newer versions of clang's own ASan pass leave such a module alone.
    if module.get_flag("nosanitize_address").is_none() {
        module.add_basic_value_flag("nosanitize_address", FlagBehavior::Override, emitter.int32(1));
    }
}

/// A function that passes the descriptor to the runtime's function `callee`.
fn hook<'ctx>(emitter: &Emitter<'ctx>, name: &str, callee: &str) -> FunctionValue<'ctx> {
    const ASYNCHRONOUS: u64 = 2;
    let ty = emitter.context.void_type().fn_type(&[], false);
    let function = emitter.module.add_function(name, ty, Some(Linkage::Internal));
    let kind = Attribute::get_named_enum_kind_id("uwtable");
    let unwinds = emitter.context.create_enum_attribute(kind, ASYNCHRONOUS);
    function.add_attribute(AttributeLoc::Function, unwinds);
    emitter.builder.position_at_end(emitter.context.append_basic_block(function, ""));
    emitter.builder.unset_current_debug_location();
    let call = Value::of(emitter.call(callee, &[emitter.descriptor.as_pointer_value().into()]));
    emitter.builder.build_return(None).built();
    if let Some(runtime) =
        call.callee().filter(|_| emitter.may_become_library && callee == symbols::REGISTER_MODULE)
    {
        let is_missing = |_| emitter.builder.build_is_null(runtime.pointer(), "").built();
        emitter.rarely(call, 1, is_missing, || {
            let message = emitter.c_string(NO_RUNTIME.as_bytes());
            let (stderr, len) = (emitter.int32(2), emitter.int(NO_RUNTIME.len() as u64));
            emitter.call_library("write", &[stderr.into(), message.into(), len.into()]);
            emitter.call_library("_exit", &[emitter.int32(2).into()]);
        });
    }
    function
}
