//! The calls that only some runs want: those that log loads, stores and comparisons, and those of
//! the deep checks.

use crate::call_sites::{self, CallSite};
use crate::copies::Placement;
use crate::decisions::Decisions;
use crate::emit::{Built, Emitter};
use crate::fields::Array;
use crate::site_table::SiteTable;
use crate::{bases, checks, comparisons, fields};
use inkwell::llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
use inkwell::values::{BasicValueEnum, FunctionValue};
use memrezz_abi::module::{Feedback, Module};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::Value;
use memrezz_static_filter::{Access, Address, Check, Log, Plan, Size, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Logger<'a, 'ctx> {
    emitter: &'a Emitter<'ctx>,
    feedback: Feedback,
    /// The function at hand gives no memory feedback.
    pub is_muted: bool,
    relays: FxHashMap<&'static str, FunctionValue<'ctx>>,
    pub sites: SiteTable,
}

impl<'a, 'ctx> Logger<'a, 'ctx> {
    pub fn new(emitter: &'a Emitter<'ctx>, feedback: Feedback) -> Self {
        Self {
            emitter,
            feedback,
            is_muted: false,
            relays: FxHashMap::default(),
            sites: SiteTable::default(),
        }
    }

    pub fn logs_accesses(&self) -> bool {
        self.feedback != Feedback::None && !self.is_muted
    }

    fn is_logged(&self, verdict: &Verdict) -> bool {
        self.logs_accesses()
            && matches!(verdict.log, Log::Needed(_))
            && !matches!(verdict.access.size, Size::Masked(_))
    }

    /// Whether such a run must do something in the function that a plain one does not.
    pub fn has_work(
        &self,
        function: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        is_checked: bool,
    ) -> bool {
        let has_deep_checks = || {
            !plan.exposed.is_empty()
                || plan.verdicts.iter().any(|verdict| verdict.check != Check::InBounds)
                || !Decisions::of(self.emitter, function, plan).is_empty()
                || !bases::moved_back(function, &self.emitter.layout).is_empty()
        };
        plan.verdicts.iter().any(|verdict| self.is_logged(verdict))
            || is_checked && has_deep_checks()
            || comparisons::has_any(function)
            || !self.call_sites(function).is_empty()
    }

    fn call_sites(&self, function: FunctionValue<'ctx>) -> Vec<(Value<'ctx>, CallSite<'ctx>)> {
        call_sites::find(function)
            .filter(|_| self.feedback == Feedback::Tuned && !self.is_muted)
            .collect()
    }

    fn log_calls(&mut self, placement: Placement<'_, 'ctx>, function: FunctionValue<'ctx>) {
        let emitter = self.emitter;
        for (call, site) in self.call_sites(function) {
            placement.add(call, || match site {
                CallSite::Fill => {
                    self.call_with_site(symbols::LOG_FILL, call, 0, &[emitter.int(0).into()]);
                }
                CallSite::Allocation(factors) => {
                    let size = factors.iter().fold(emitter.int(1), |size, factor| {
                        let factor = emitter.widen(factor.integer());
                        emitter.builder.build_int_mul(size, factor, "").built()
                    });
                    self.call_with_site(symbols::LOG_ALLOCATION, call, 0, &[size.into()]);
                }
            });
        }
    }

    /// The innermost array of a structure that the access indexes. Its end is the one to approach.
    fn array_of(&self, access: &Access<'ctx>) -> Option<Array<'ctx>> {
        let is_wanted = self.feedback == Feedback::Tuned;
        is_wanted.then(|| fields::of(self.emitter, access.pointer))?.into_iter().next()
    }

    /// For a function's copy, where one call both checks and logs an access.
    pub fn instrument_copy(
        &mut self,
        copy: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        is_checked: bool,
    ) {
        let (emitter, placement) = (self.emitter, Placement::in_copy(self.emitter));
        if let Some(decisions) = self.add_flow_calls(placement, copy, plan, is_checked) {
            decisions.set_variables(emitter, copy);
        }
        self.log_calls(placement, copy);
        for verdict @ Verdict { access, check, log } in &plan.verdicts {
            emitter.before(access.instruction);
            if is_checked && *check == Check::Inline {
                let (pointer, shape) =
                    (access.pointer.basic(), checks::shape(emitter, access).into());
                if self.is_logged(verdict)
                    && *log == Log::Needed(None)
                    && self.array_of(access).is_none()
                {
                    let base = self.base(access);
                    self.call_for_access(
                        symbols::CHECK_AND_LOG,
                        access,
                        access.fixed_size(),
                        &[base],
                    );
                    self.check_fields(access);
                    continue;
                }
                emitter.call(symbols::CHECK, &[pointer, shape, self.base(access)]);
                self.check_fields(access);
            } else if is_checked {
                self.check_deeply(verdict);
                if *check == Check::Call {
                    checks::check_by_call(emitter, access);
                }
            }
            if self.is_logged(verdict) {
                self.log(verdict);
            }
        }
    }

    /// For a function that cannot be copied: each call stands behind a test of its own. One that
    /// `is_hot` gets no test for the deep checks alone.
    pub fn instrument_in_place(
        &mut self,
        function: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        is_checked: bool,
        is_hot: bool,
    ) {
        let placement = Placement::in_place(self.emitter);
        self.add_flow_calls(placement, function, plan, is_checked && !is_hot);
        self.log_calls(placement, function);
        for verdict in plan.verdicts.iter().rev() {
            let is_logged = self.is_logged(verdict);
            if is_logged || is_checked && !is_hot && verdict.check != Check::InBounds {
                placement.add(verdict.access.instruction, || {
                    if is_checked {
                        self.check_deeply(verdict);
                    }
                    if is_logged {
                        self.log(verdict);
                    }
                });
            }
        }
    }

    /// Those that are not for accesses.
    fn add_flow_calls(
        &self,
        placement: Placement<'_, 'ctx>,
        function: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        is_deep: bool,
    ) -> Option<Decisions<'ctx>> {
        let (emitter, found) = (self.emitter, comparisons::find(function));
        let mut to_log: FxHashSet<Value> = found.iter().copied().collect();
        let decisions = is_deep.then(|| Decisions::of(emitter, function, plan));
        if let Some(decisions) = &decisions {
            let moves = bases::moved_back(function, &emitter.layout);
            decisions.add_calls(placement, &mut to_log);
            bases::note_moves(placement, &moves);
        }
        for comparison in found.into_iter().rev().filter(|it| to_log.contains(it)) {
            placement.add(comparison, || comparisons::log(emitter, comparison, 0));
        }
        decisions
    }

    fn base(&self, access: &Access<'ctx>) -> BasicValueEnum<'ctx> {
        let none = self.emitter.pointer.const_null().into();
        bases::of(access, &self.emitter.layout).map_or(none, Value::basic)
    }

    /// For an access whose tokens are checked in another way, or need not be.
    fn check_deeply(&self, Verdict { access, check, .. }: &Verdict<'ctx>) {
        let emitter = self.emitter;
        if matches!(access.size, Size::Masked(_)) {
            return;
        }
        let is_fixed = || {
            matches!(access.size, Size::Fixed(_))
                && Address::of(access.pointer, &emitter.layout).base.indexes.is_empty()
        };
        if *check != Check::Repeated && (*check != Check::InBounds || !is_fixed()) {
            let [pointer, size, is_store] = self.describe(access);
            emitter.call(symbols::CHECK_DEEPLY, &[pointer, size, is_store, self.base(access)]);
        }
        self.check_fields(access);
    }

    fn check_fields(&self, access: &Access<'ctx>) {
        for Array { end, field, .. } in fields::of(self.emitter, access.pointer) {
            let [pointer, size, is_store] = self.describe(access);
            self.emitter
                .call(symbols::CHECK_FIELD, &[pointer, size, is_store, end.into(), field.into()]);
        }
    }

    fn describe(&self, access: &Access<'ctx>) -> [BasicValueEnum<'ctx>; 3] {
        let size = match access.size {
            Size::Variable(size) => self.emitter.widen(size.integer()),
            Size::Fixed(size) => self.emitter.int(size),
            Size::Masked(lanes) => self.emitter.int(lanes.bytes),
        };
        [access.pointer.basic(), size.into(), self.emitter.int32(access.is_store.into()).into()]
    }

    /// Calls `name` with the address, the sited shape and `more`.
    fn call_for_access(
        &mut self,
        name: &'static str,
        access: &Access<'ctx>,
        size: u64,
        more: &[BasicValueEnum<'ctx>],
    ) {
        let shape = symbols::shape(size as u32, access.is_store);
        let arguments = [&[access.pointer.basic()], more].concat();
        self.call_with_site(name, access.instruction, shape, &arguments);
    }

    /// Makes `instruction` a site. The sited shape goes after the first of `others`.
    fn call_with_site(
        &mut self,
        name: &'static str,
        instruction: Value<'ctx>,
        shape: u32,
        others: &[BasicValueEnum<'ctx>],
    ) {
        let (emitter, site) = (self.emitter, self.sites.add(instruction));
        let mut arguments = others.to_vec();
        arguments.insert(1, emitter.int(symbols::sited(shape, site)).into());
        let relay = *self.relays.entry(name).or_insert_with(|| relay(emitter, name, &arguments));
        emitter.call_own(relay, &arguments);
    }

    fn log(&mut self, Verdict { access, log, .. }: &Verdict<'ctx>) {
        let [_, size, _] = self.describe(access);
        let (object, room) = match (self.array_of(access), *log) {
            (Some(Array { end, size, .. }), _) => (self.emitter.offset(end, -(size as i64)), size),
            (None, Log::Needed(Some((object, room)))) => (object.pointer(), room),
            _ => return self.call_for_access(symbols::LOG, access, 0, &[size]),
        };
        let more = [size, object.into(), self.emitter.int(room).into()];
        self.call_for_access(symbols::LOG_WITHIN, access, 0, &more);
    }
}

/// A function that turns the module's number for a site into the process's, and jumps on to `name`.
fn relay<'ctx>(
    emitter: &Emitter<'ctx>,
    name: &str,
    arguments: &[BasicValueEnum<'ctx>],
) -> FunctionValue<'ctx> {
    emitter.define_aside("memrezz.relay", arguments, |relay| {
        let field = std::mem::offset_of!(Module, first_site) as i64;
        let first =
            emitter.load(emitter.i32, emitter.offset(emitter.descriptor.as_pointer_value(), field));
        let mut arguments = relay.get_params();
        arguments[1] = emitter.add(arguments[1].into_int_value(), emitter.widen(first)).into();
        emitter.call(name, &arguments).set_tail_call_kind(LLVMTailCallKindMustTail);
    })
}
