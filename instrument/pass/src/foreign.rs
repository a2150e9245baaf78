//! Bitcode from another front end, such as plain clang's, which has asked for no checks.

use crate::emit::erase;
use crate::settings::Settings;
use crate::{registration, shim};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use memrezz_abi::module::{FRONT_END_ATTRIBUTE, Sanitizer};
use memrezz_static_filter::ir;

fn has(function: FunctionValue, attribute: &str) -> bool {
    function.get_string_attribute(AttributeLoc::Function, attribute).is_some()
}

/// Gives such functions what the driver's front end would have.
pub fn adopt(module: &Module, settings: Settings) {
    let mut foreign = module.get_functions().filter(|&function| {
        function.get_first_basic_block().is_some() && !has(function, FRONT_END_ATTRIBUTE)
    });
    if registration::is_instrumented(module) {
        // What passes have added names no processor.
        if let Some(function) = foreign.find(|&function| has(function, "target-cpu")) {
            let name = function.get_name().to_string_lossy();
            let message = format!(
                "MemRezz: {name} was merged into bitcode that is instrumented already, so it would have no checks; \
                 compile each part with memrezz-cc before merging them"
            );
            shim::fail(module, &message);
        }
        return;
    }
    let context = module.get_context();
    for function in foreign {
        let add = |attribute| function.add_attribute(AttributeLoc::Function, attribute);
        add(context.create_string_attribute(FRONT_END_ATTRIBUTE, ""));
        if !has(function, "frame-pointer") {
            add(context.create_string_attribute("frame-pointer", "non-leaf"));
        }
        if settings.sanitizer != Sanitizer::None && !settings.declines_checks {
            let kind = Attribute::get_named_enum_kind_id("sanitize_address");
            add(context.create_enum_attribute(kind, 0));
            forget_scopes(function);
        }
    }
}

/// An optimiser that knew of no sanitizer may have moved a load out of its object's scope.
fn forget_scopes(function: FunctionValue) {
    let markers: Vec<_> =
        ir::instructions(function).filter(|call| call.calls("llvm.lifetime.")).collect();
    markers.into_iter().for_each(erase);
}
