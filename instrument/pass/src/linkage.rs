//! The symbols through which a module speaks to the linker, and to a runtime that is still starting.

use crate::emit::Emitter;
use inkwell::GlobalVisibility;
use inkwell::module::Linkage;
use inkwell::values::FunctionValue;
use memrezz_abi::module::Sanitizer;
use memrezz_abi::symbols;

/// Says which sanitizer the module has, and which of AFL++'s macros it uses.
pub fn announce_module(emitter: &Emitter) {
    if emitter.sanitizer == Sanitizer::None {
        announce(emitter, symbols::UNSANITIZED, Sanitizer::None as u32);
    } else {
        announce(emitter, symbols::SANITIZER, emitter.sanitizer as u32);
        exclude_other_sanitizers(emitter);
    }
    let uses = [
        (symbols::AFL_LOOP, symbols::USES_AFL_LOOP),
        (symbols::AFL_INIT, symbols::USES_AFL_INIT),
        (symbols::AFL_BUFFER, symbols::USES_AFL_BUFFER),
        (symbols::AFL_LEAK_CHECK, symbols::USES_AFL_LEAK_CHECK),
    ];
    for (symbol, announcement) in uses {
        if has_symbol(emitter, symbol) {
            announce(emitter, announcement, 1);
        }
    }
}

/// The program's own calls into the runtime must link as the pass's do.
pub fn link_interface(emitter: &Emitter) {
    let functions = emitter.module.get_functions().map(FunctionValue::as_global_value);
    let symbols = functions.chain(emitter.module.get_globals());
    for symbol in symbols.filter(|symbol| symbol.is_declaration() && emitter.may_become_library) {
        if [
            "__afl_coverage_",
            "LLVMFuzzerMutate",
            "__asan_",
            "__lsan_",
            "__sanitizer_",
            symbols::PREFIX,
        ]
        .iter()
        .any(|start| symbol.get_name().to_bytes().starts_with(start.as_bytes()))
        {
            emitter.link_to_runtime(symbol);
        }
    }
}

fn has_symbol(emitter: &Emitter, name: &str) -> bool {
    emitter.module.get_function(name).is_some() || emitter.module.get_global(name).is_some()
}

/// Defines a symbol that the runtime can see before any constructor has run.
fn announce(emitter: &Emitter, name: &str, value: u32) {
    // A table that is made from `nm`'s output, as libtool's are, may declare it.
    if has_symbol(emitter, name) {
        return;
    }
    let symbol = emitter.module.add_global(emitter.i32, None, name);
    symbol.set_initializer(&emitter.int32(value));
    symbol.set_constant(true);
    symbol.set_linkage(Linkage::WeakAny);
    symbol.set_visibility(GlobalVisibility::Hidden);
}

/// Each pair of sanitizers has a symbol that both define. The linker keeps one copy for each
/// sanitizer, so it refuses a mix, and names the two objects and the symbol.
///
/// The name is no C identifier, so libtool does not take it for one of the program's own.
fn exclude_other_sanitizers(emitter: &Emitter) {
    let (own, name) =
        (emitter.sanitizer, |sanitizer: Sanitizer| sanitizer.name().replace('-', "_"));
    let group =
        emitter.module.get_or_insert_comdat(&format!("{}is_{}", symbols::PREFIX, name(own)));
    for &other in Sanitizer::ALL.iter().filter(|other| ![own, Sanitizer::None].contains(other)) {
        let mut pair = [own, other].map(name);
        pair.sort();
        let name = format!("__memrezz.cannot_mix_sanitizers_{}", pair.join("_and_"));
        let symbol = emitter.module.add_global(emitter.i8, None, &name);
        symbol.set_initializer(&emitter.i8.const_zero());
        symbol.set_constant(true);
        symbol.set_visibility(GlobalVisibility::Hidden);
        symbol.set_comdat(group);
    }
}
