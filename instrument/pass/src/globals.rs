//! Redzones for global variables.
//!
//! An initialised global carries `STATIC_TOKEN`s in the file, so a constant stays read-only and
//! start-up touches nothing. The runtime writes the redzone of one that is all zero, which stays
//! in `.bss`. For a shadow or a tree, those tokens show the runtime that the redzone is there.

use crate::emit::Emitter;
use crate::metadata::Metadata;
use crate::shim;
use inkwell::module::Linkage;
use inkwell::values::{BasicValueEnum, GlobalValue, StructValue};
use memrezz_abi::module::Sanitizer;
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
) -> Vec<StructValue<'ctx>> {
    let is_wanted = |&&global: &&GlobalValue<'ctx>| {
        let may_be_missed = || !is_local(global) || uses.is_exposed(Value::of(global));
        emitter.sanitizer != Sanitizer::None && can_grow(global) && may_be_missed()
    };
    let wanted: Vec<_> = variables.iter().filter(is_wanted).collect();
    wanted.into_iter().filter_map(|&global| add_redzone(emitter, metadata, global)).collect()
}

/// Programs walk named sections as arrays. The compiler's own tables are not the program's objects.
fn can_grow(global: GlobalValue) -> bool {
    let name = global.get_name().to_bytes();
    let is_compilers = ["llvm.", "__llvm", "__prof", "__cov", "__sancov", "_ZT", "_ZGV"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()));
    let has_fixed_definition = match global.get_linkage() {
        Linkage::External | Linkage::LinkOnceODR | Linkage::WeakODR => !global.is_declaration(),
        // The table of globals must not refer to a local that the linker may discard.
        _ => is_local(global) && global.get_comdat().is_none(),
    };
    let has_section = global.get_section().is_some_and(|section| !section.is_empty());
    has_fixed_definition
        && !is_compilers
        && !has_section
        && !global.is_thread_local()
        && !global.is_externally_initialized()
        && !shim::is_exempt(global)
}

fn add_redzone<'ctx>(
    emitter: &Emitter<'ctx>,
    metadata: &Metadata,
    global: GlobalValue<'ctx>,
) -> Option<StructValue<'ctx>> {
    let (sanitizer, value) = (emitter.sanitizer, global.get_initializer()?);
    let size = Value::of(global).object_size(&emitter.layout).filter(|&size| size > 0)? as usize;
    // The linker may choose an uninstrumented copy of an inline or template variable, which has no
    // redzone for the runtime to write.
    let is_own = is_local(global) || global.get_linkage() == Linkage::External;
    let is_zero = Value::of(value).is_zero() && !global.is_constant();
    // For a check that knows only this run's token, constants must become writable.
    let needs_tokens = is_own && (is_zero || !metadata.knows_static_tokens);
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
    let name = match global.get_name().to_bytes() {
        name if name.starts_with(b".str") => b"<string literal>".to_vec(),
        name => shim::demangle(name),
    };
    let global =
        shim::replace_global(global, emitter.context.const_struct(&[value, tail.into()], true));
    global.set_alignment(global.get_alignment().max(WORD as u32));
    global.set_constant(global.is_constant() && !needs_tokens);
    global.set_unnamed_addr(false);
    let address = if is_own && !is_local(global) && emitter.may_become_library && needs_tokens {
        shim::private_alias(emitter.module, global)
    } else {
        global.as_pointer_value()
    };
    let fields: [BasicValueEnum; 4] = [
        address.into(),
        emitter.int(size as u64).into(),
        emitter.c_string(&name).into(),
        emitter.int(needs_tokens.into()).into(),
    ];
    Some(emitter.context.const_struct(&fields, false))
}
