//! Redzones for global variables.
//!
//! An initialised global carries `STATIC_TOKEN`s in the file, so a constant stays read-only and
//! start-up touches nothing. The runtime writes the redzone of one that is all zero, which stays
//! in `.bss`. For a shadow or a tree, those tokens show the runtime that the redzone is there.

use crate::emit::{Built, Emitter};
use crate::metadata::Metadata;
use crate::{initializers, shim};
use inkwell::GlobalVisibility;
use inkwell::module::Linkage;
use inkwell::values::{GlobalValue, PointerValue, StructValue};
use memrezz_abi::module::{Global, Sanitizer};
use memrezz_abi::token::{self, STATIC_TOKEN, TAG, WORD};
use memrezz_static_filter::SafeUses;
use memrezz_static_filter::ir::{Value, is_local};

/// Tokens in the file take a zeroed global out of `.bss`, which a long one is not worth.
const LONGEST_ZEROES_IN_FILE: usize = 1 << 20;

/// Returns a `memrezz_abi::module::Global` for each variable that it guards.
pub fn guard<'ctx>(
    emitter: &Emitter<'ctx>,
    metadata: &Metadata,
    variables: &[GlobalValue<'ctx>],
    uses: &SafeUses<'ctx>,
    has_initializers: bool,
) -> Vec<StructValue<'ctx>> {
    let is_dynamic = |global| has_initializers && initializers::is_constructed_here(global);
    let is_wanted = |&&global: &&GlobalValue<'ctx>| {
        let may_be_missed =
            || !is_local(global) || is_dynamic(global) || uses.is_exposed(Value::of(global));
        emitter.sanitizer != Sanitizer::None
            && can_grow(global, emitter, metadata)
            && may_be_missed()
    };
    let wanted: Vec<_> = variables.iter().filter(is_wanted).collect();
    wanted
        .into_iter()
        .filter_map(|&global| add_redzone(emitter, metadata, global, is_dynamic(global)))
        .collect()
}

/// A variable that another file of the process may define too.
pub struct Export {
    symbol: String,
    name: Vec<u8>,
    size: u64,
}

/// Call before [`guard`], which replaces the variables.
pub fn exports<'ctx>(emitter: &Emitter<'ctx>, variables: &[GlobalValue<'ctx>]) -> Vec<Export> {
    let is_exported = |&&global: &&GlobalValue| {
        emitter.may_become_library
            && emitter.sanitizer != Sanitizer::None
            && global.get_linkage() == Linkage::External
            && global.get_visibility() == GlobalVisibility::Default
            && is_programs(global)
            && !has_section(global)
            && !global.is_thread_local()
    };
    let export = |&global: &GlobalValue<'ctx>| {
        let (symbol, size) = (
            global.get_name().to_str().ok()?.to_owned(),
            Value::of(global).object_size(&emitter.layout)?,
        );
        Some(Export { symbol, name: name_of(global), size })
    };
    variables.iter().filter(is_exported).filter_map(export).collect()
}

impl Export {
    pub fn describe<'ctx>(&self, emitter: &Emitter<'ctx>) -> Option<StructValue<'ctx>> {
        let address = emitter.module.get_global(&self.symbol)?.as_pointer_value();
        Some(describe(emitter, address, self.size, &self.name, Global::IS_EXPORTED))
    }
}

/// Programs walk named sections as arrays. Each thread's copy of a variable is made from the file,
/// so only the file's tokens can guard it.
fn can_grow(global: GlobalValue, emitter: &Emitter, metadata: &Metadata) -> bool {
    let has_tokens_in_file = emitter.sanitizer.has_tokens() && metadata.knows_static_tokens;
    let ty = global.get_value_type();
    let is_aggregate = ty.is_array_type() || ty.is_struct_type();
    is_programs(global)
        && !has_section(global)
        && (!global.is_thread_local() || has_tokens_in_file && is_aggregate)
}

pub fn has_section(global: GlobalValue) -> bool {
    global.get_section().is_some_and(|section| !section.is_empty())
}

/// Whether it is an object of the program that this module defines, and not a compiler's table.
pub fn is_programs(global: GlobalValue) -> bool {
    let name = global.get_name().to_bytes();
    let is_compilers = ["llvm.", "__llvm", "__prof", "__cov", "__sancov", "_ZT", "_ZGV"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()));
    let has_fixed_definition = match global.get_linkage() {
        Linkage::External | Linkage::LinkOnceODR | Linkage::WeakODR => !global.is_declaration(),
        // The table of globals must not refer to a local that the linker may discard.
        _ => is_local(global) && global.get_comdat().is_none(),
    };
    has_fixed_definition
        && !is_compilers
        && !global.is_externally_initialized()
        && !shim::is_exempt(global)
}

pub fn name_of(global: GlobalValue) -> Vec<u8> {
    match global.get_name().to_bytes() {
        name if name.starts_with(b".str") => b"<string literal>".to_vec(),
        name => shim::demangle(name),
    }
}

/// A [`Global`].
pub fn describe<'ctx>(
    emitter: &Emitter<'ctx>,
    address: PointerValue<'ctx>,
    size: u64,
    name: &[u8],
    flags: usize,
) -> StructValue<'ctx> {
    let (size, name, flags) =
        (emitter.int(size), emitter.c_string(name), emitter.int(flags as u64));
    emitter.context.const_struct(&[address.into(), size.into(), name.into(), flags.into()], false)
}

/// A function that returns where the calling thread has `variable`.
fn locator<'ctx>(emitter: &Emitter<'ctx>, variable: GlobalValue<'ctx>) -> PointerValue<'ctx> {
    let ty = emitter.pointer.fn_type(&[], false);
    let function = emitter.module.add_function("memrezz.locate", ty, Some(Linkage::Internal));
    emitter.builder.position_at_end(emitter.context.append_basic_block(function, ""));
    emitter.builder.unset_current_debug_location();
    let own =
        emitter.intrinsic("llvm.threadlocal.address.p0", &[variable.as_pointer_value().into()]);
    emitter.builder.build_return(Some(&own)).built();
    function.as_global_value().as_pointer_value()
}

fn add_redzone<'ctx>(
    emitter: &Emitter<'ctx>,
    metadata: &Metadata,
    global: GlobalValue<'ctx>,
    is_dynamic: bool,
) -> Option<StructValue<'ctx>> {
    let (sanitizer, value) = (emitter.sanitizer, global.get_initializer()?);
    let size = Value::of(global).object_size(&emitter.layout).filter(|&size| size > 0)? as usize;
    // The linker may choose an uninstrumented copy of an inline or template variable, which has no
    // redzone for the runtime to write.
    let is_own = is_local(global) || global.get_linkage() == Linkage::External;
    let is_zero = Value::of(value).is_zero() && !global.is_constant();
    // For a check that knows only this run's token, constants must become writable.
    let needs_tokens =
        is_own && !global.is_thread_local() && (is_zero || !metadata.knows_static_tokens);
    if is_zero && !needs_tokens && size > LONGEST_ZEROES_IN_FILE {
        return None;
    }
    let mut tail =
        vec![if sanitizer.tags_padding() { TAG } else { 0 }; size.next_multiple_of(WORD) - size];
    let boundaries = [sanitizer.boundary(size)].into_iter().chain(std::iter::repeat(0));
    tail.extend(
        boundaries
            .take(token::redzone(size) / WORD)
            .flat_map(|boundary| (STATIC_TOKEN | boundary).to_le_bytes()),
    );
    let tail = emitter.context.const_string(&tail, false);
    let tail = if needs_tokens { tail.get_type().const_zero() } else { tail };
    let name = name_of(global);
    let global =
        shim::replace_global(global, emitter.context.const_struct(&[value, tail.into()], true));
    global.set_alignment(global.get_alignment().max(WORD as u32));
    global.set_constant(global.is_constant() && !needs_tokens);
    global.set_unnamed_addr(false);
    if global.is_thread_local() {
        let locator = locator(emitter, global);
        return Some(describe(emitter, locator, size as u64, &name, Global::IS_THREAD_LOCAL));
    }
    let address = if is_own && !is_local(global) && emitter.may_become_library && needs_tokens {
        shim::private_alias(emitter.module, global)
    } else {
        global.as_pointer_value()
    };
    let flags = if needs_tokens { Global::NEEDS_TOKENS } else { 0 }
        | if is_dynamic { Global::IS_DYNAMIC } else { 0 };
    Some(describe(emitter, address, size as u64, &name, flags))
}
