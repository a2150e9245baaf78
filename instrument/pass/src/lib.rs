//! The LLVM pass. It runs once, after optimisation, and adds edge counters, checks, redzones,
//! and the logging of accesses and comparisons.
//!
//! Logging and the deep checks go into a second copy of each function. So a run that wants neither,
//! as most do, pays one test for each call.

mod assembly;
mod baselines;
mod bases;
mod block_table;
mod call_sites;
mod checks;
mod checksums;
mod comparison_sites;
mod comparisons;
mod copies;
mod decisions;
mod edges;
mod elements;
mod emit;
mod fields;
mod fingerprint;
mod foreign;
mod frame;
mod globals;
mod initializers;
mod library_calls;
mod linkage;
mod logging;
mod metadata;
mod operands;
mod pointer_pairs;
mod registration;
mod settings;
mod shim;
mod site_table;
mod stack;
mod statistics;
mod table;
mod tokens;
mod unchecked;
mod unguarded;

use block_table::BlockTable;
use edges::Edges;
use elements::Elements;
use emit::{Emitter, remove_attributes};
use inkwell::llvm_sys::prelude::LLVMModuleRef;
use inkwell::module::{Linkage, Module};
use inkwell::values::FunctionValue;
use logging::Logger;
use memrezz_abi::module::{Feedback, Sanitizer};
use memrezz_static_filter::ir::Value;
use memrezz_static_filter::{Options, Plan, SafeUses, plan};
use metadata::Metadata;
use rustc_hash::FxHashSet;
use settings::Settings;
use stack::Serves;
use statistics::Statistics;
use std::mem::ManuallyDrop;

/// Runs before optimisation.
///
/// # Safety
/// `module` is a live module that nothing else uses during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memrezz_prepare(module: LLVMModuleRef) {
    // SAFETY: the caller's promise. The module is only borrowed, so it is never dropped.
    let module = ManuallyDrop::new(unsafe { Module::new(module) });
    let settings = Settings::from_environment();
    foreign::adopt(&module, settings);
    if !registration::is_instrumented(&module) {
        pointer_pairs::check(&module, settings);
        if settings.keeps_branches {
            edges::keep_branches_apart(&module);
        }
    }
    fields::mark(&module);
}

/// # Safety
/// `module` is a live module that nothing else uses during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memrezz_instrument(module: LLVMModuleRef) {
    // SAFETY: the caller's promise. The module is only borrowed, so it is never dropped.
    let module = ManuallyDrop::new(unsafe { Module::new(module) });
    if !registration::is_instrumented(&module) {
        instrument(&module, Settings::from_environment());
    }
    // Clang's own ASan pass comes next, and must find nothing to do.
    for function in module.get_functions() {
        remove_attributes(function, &["sanitize_address"]);
    }
}

fn instrument<'ctx>(module: &'ctx Module<'ctx>, settings: Settings) {
    let resolvers = shim::ifunc_resolvers(module);
    let functions: Vec<_> = module
        .get_functions()
        .filter(|&function| has_own_code(function) && !resolvers.contains(&Value::of(function)))
        .collect();
    let variables: Vec<_> = module.get_globals().collect();
    let blocks = BlockTable::new(module);
    let emitter =
        Emitter::new(module, settings.sanitizer, registration::declare_descriptor(module));
    fields::settle(&emitter);
    shim::apply_coverage_lists(module, &settings::coverage_lists());
    let is_cxx = settings.sanitizer != Sanitizer::None && initializers::is_cxx(&functions);
    let dictionary = comparisons::dictionary(&functions);
    let fingerprint = fingerprint::of(&functions, &dictionary);
    let has_initializers = is_cxx && initializers::announce(&emitter, &functions);
    let metadata = baselines::metadata_of(settings.sanitizer).unwrap_or(&tokens::TOKENS);
    let poisons = module.get_function("__asan_poison_memory_region").is_some();
    let mut pass = Pass {
        emitter: &emitter,
        metadata,
        options: Options {
            filters_logs: settings.filters_logs,
            merges_logs: settings.feedback == Feedback::Tuned,
            merges_checks: metadata.merges_checks && !poisons,
            meets_poison: poisons,
        },
        logger: Logger::new(&emitter, settings.feedback),
        without_copies: copies::too_dear(&functions),
        has_arrays_in_sections: variables.iter().any(|&it| unguarded::is_array_in_section(it)),
        is_cxx,
        edges: Edges { count: 0, blocks },
        elements: (settings.feedback == Feedback::Tuned).then(Elements::default),
        statistics: Statistics::default(),
        safe_uses: SafeUses::default(),
    };
    functions.iter().for_each(|&function| pass.instrument(function));
    let exported = globals::exports(&emitter, &variables);
    let mut guarded =
        globals::guard(&emitter, metadata, &variables, &pass.safe_uses, has_initializers);
    pass.statistics.guarded_globals = guarded.len();
    guarded.extend(exported.iter().filter_map(|export| export.describe(&emitter)));
    guarded.extend(bases::before_globals(&emitter, &module.get_globals().collect::<Vec<_>>()));
    let summary = registration::Summary {
        edges: pass.edges.count,
        elements: pass.elements.map_or(0, |elements| elements.count),
        sites: pass.logger.sites,
        globals: guarded,
        dictionary,
        fingerprint,
        lacks_checks: settings.sanitizer != Sanitizer::None
            && !functions.iter().any(|&it| Value::of(it).has_attribute("sanitize_address")),
    };
    let identity = registration::identity(module, &functions, summary.edges);
    summary.sites.write(module, identity);
    pass.edges.blocks.write(module, identity);
    registration::add(&emitter, settings, identity, &summary);
    if settings.prints_statistics {
        pass.statistics.print(module.get_source_file_name(), summary.edges, summary.elements);
    }
}

/// An ifunc's resolver runs before the runtime does, and a naked function has no frame.
fn has_own_code(function: FunctionValue) -> bool {
    let is_exempt = ["naked", "disable_sanitizer_instrumentation"]
        .iter()
        .any(|name| Value::of(function).has_attribute(name));
    function.count_basic_blocks() > 0
        && function.get_linkage() != Linkage::AvailableExternally
        && !is_exempt
}

struct Pass<'a, 'ctx> {
    emitter: &'a Emitter<'ctx>,
    metadata: &'static Metadata,
    options: Options,
    logger: Logger<'a, 'ctx>,
    without_copies: FxHashSet<Value<'ctx>>,
    has_arrays_in_sections: bool,
    is_cxx: bool,
    edges: Edges,
    elements: Option<Elements<'ctx>>,
    statistics: Statistics,
    /// For telling which globals need no redzone.
    safe_uses: SafeUses<'ctx>,
}

impl<'ctx> Pass<'_, 'ctx> {
    fn instrument(&mut self, function: FunctionValue<'ctx>) {
        let emitter = self.emitter;
        // The front end leaves the attribute off for `no_sanitize` and for an ignore list.
        let is_checked = emitter.sanitizer != Sanitizer::None
            && Value::of(function).has_attribute("sanitize_address");
        // What the optimiser has inferred about the function's effects no longer holds.
        remove_attributes(function, &["memory", "speculatable"]);
        emitter.gather_slots(function);
        // The front end adds this for `no_sanitize("coverage")`, and the shim for a list.
        self.logger.is_muted = Value::of(function).has_attribute("nosanitize_coverage");
        if !self.logger.is_muted {
            self.edges.add(emitter, function);
            self.elements.iter_mut().for_each(|elements| elements.mark(emitter, function));
        }
        let is_short_of_registers = assembly::is_short_of_registers(function);
        if is_short_of_registers {
            assembly::free_frame_pointer(function);
        }
        let sees_through_poison = !is_checked && emitter.sanitizer.has_tokens();
        let options = Options {
            meets_poison: self.options.meets_poison || sees_through_poison,
            ..self.options
        };
        let own_plan = plan(function, &emitter.layout, options);
        self.statistics.add(&own_plan, is_checked, self.logger.logs_accesses());
        self.note_safe_uses(&own_plan);
        let has_logs =
            !is_short_of_registers && self.logger.has_work(function, &own_plan, is_checked);
        if has_logs && self.without_copies.contains(&Value::of(function)) {
            self.instrument_by_calls(function, &own_plan, is_checked);
            return copies::shorten_blocks(emitter, function);
        }
        let copy =
            (has_logs && copies::is_possible(function)).then(|| copies::make(emitter, function));
        let logs_in_place = has_logs && copy.is_none();
        if let Some(copy) = copy {
            let plan = plan(copy, &emitter.layout, options);
            self.note_safe_uses(&plan);
            self.instrument_by_calls(copy, &plan, is_checked);
        } else if logs_in_place {
            // Computed `goto` is the mark of an interpreter's loop.
            let is_hot = shim::has_block_addresses(function);
            self.logger.instrument_in_place(function, &own_plan, is_checked, is_hot);
        }
        if is_checked {
            checks::add(emitter, self.metadata, &own_plan);
        }
        let serves = if logs_in_place { Serves::Both } else { Serves::Plain };
        self.finish(function, &own_plan, is_checked, serves);
        if let Some(copy) = copy {
            copies::divert(emitter, function, copy);
        }
    }

    fn instrument_by_calls(
        &mut self,
        function: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        is_checked: bool,
    ) {
        self.logger.instrument_copy(function, plan, is_checked);
        self.finish(function, plan, is_checked, Serves::Logging);
    }

    /// Memory intrinsics may be replaced later; plain loads and stores stay.
    fn note_safe_uses(&mut self, plan: &Plan<'ctx>) {
        self.safe_uses.add(plan.verdicts.iter().filter(|verdict| verdict.access.ty().is_some()));
    }

    fn finish(
        &self,
        function: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        is_checked: bool,
        serves: Serves,
    ) {
        let emitter = self.emitter;
        if is_checked {
            unguarded::check_strings(emitter, function);
            if self.has_arrays_in_sections {
                unguarded::check_sections(emitter, plan);
            }
            if self.is_cxx {
                initializers::check_globals(emitter, plan);
            }
        } else if emitter.sanitizer.has_tokens() {
            unchecked::see_through_poison(emitter, plan);
        }
        checksums::allow_bypass(emitter, function);
        library_calls::keep(emitter, function, plan, is_checked, serves != Serves::Plain);
        // This comes last, because it replaces stack slots that the plan refers to.
        if is_checked && !copies::is_unsplit_coroutine(function) {
            stack::guard(emitter, self.metadata, function, plan, serves);
            stack::clean_up_after_landings(emitter, function);
        }
    }
}
