//! The calls that log loads, stores and comparisons.

use crate::emit::Emitter;
use crate::site_table::SiteTable;
use crate::{checks, comparisons};
use inkwell::values::{BasicValueEnum, FunctionValue, IntValue};
use memrezz_abi::module::{Feedback, Module};
use memrezz_abi::symbols;
use memrezz_static_filter::ir::Value;
use memrezz_static_filter::{Check, Log, Plan, Size, Verdict};

pub struct Logger<'a, 'ctx> {
    emitter: &'a Emitter<'ctx>,
    feedback: Feedback,
    pub sites: SiteTable,
}

impl<'a, 'ctx> Logger<'a, 'ctx> {
    pub fn new(emitter: &'a Emitter<'ctx>, feedback: Feedback) -> Self {
        Self { emitter, feedback, sites: SiteTable::default() }
    }

    pub fn logs_accesses(&self) -> bool {
        self.feedback != Feedback::None
    }

    fn is_logged(&self, verdict: &Verdict) -> bool {
        self.logs_accesses()
            && matches!(verdict.log, Log::Needed(_))
            && !matches!(verdict.access.size, Size::Masked(_))
    }

    /// In a function's logging copy, one call both checks and logs an access.
    pub fn instrument_copy(
        &mut self,
        copy: FunctionValue<'ctx>,
        plan: &Plan<'ctx>,
        original_plan: &Plan<'ctx>,
        is_checked: bool,
    ) {
        let emitter = self.emitter;
        for comparison in comparisons::find(copy) {
            emitter.before(comparison);
            comparisons::log(emitter, comparison);
        }
        let originals = original_plan.verdicts.iter().map(|verdict| verdict.access.instruction);
        assert_eq!(plan.verdicts.len(), originals.len(), "a copy has the same accesses");
        for (verdict, original) in plan.verdicts.iter().zip(originals) {
            let Verdict { access, check, log } = verdict;
            if is_checked && *check == Check::Call {
                checks::check_by_call(emitter, access);
            }
            emitter.before(access.instruction);
            if is_checked && *check == Check::Inline {
                let (pointer, shape) =
                    (access.pointer.basic(), checks::shape(emitter, access).into());
                if self.is_logged(verdict) && *log == Log::Needed(None) {
                    let site = self.new_site(original).into();
                    emitter.call(symbols::CHECK_AND_LOG, &[pointer, shape, site]);
                    continue;
                }
                emitter.call(symbols::CHECK, &[pointer, shape]);
            }
            if self.is_logged(verdict) {
                self.log(verdict, original);
            }
        }
    }

    /// For a function that cannot be copied: each call stands behind a test of its own.
    pub fn instrument_in_place(&mut self, function: FunctionValue<'ctx>, plan: &Plan<'ctx>) {
        let emitter = self.emitter;
        for comparison in comparisons::find(function).into_iter().rev() {
            emitter.if_logging(comparison, || comparisons::log(emitter, comparison));
        }
        for verdict in plan.verdicts.iter().rev() {
            if self.is_logged(verdict) {
                let access = verdict.access.instruction;
                emitter.if_logging(access, || self.log(verdict, access));
            }
        }
    }

    fn new_site(&mut self, original: Value) -> IntValue<'ctx> {
        let emitter = self.emitter;
        let field = std::mem::offset_of!(Module, first_site) as i64;
        let first =
            emitter.load(emitter.i32, emitter.offset(emitter.descriptor.as_pointer_value(), field));
        emitter.add(first, emitter.int32(self.sites.add(original)))
    }

    fn log(&mut self, Verdict { access, log, .. }: &Verdict<'ctx>, original: Value) {
        let emitter = self.emitter;
        let size = match access.size {
            Size::Variable(size) => emitter.widen(size.integer()),
            Size::Fixed(size) => emitter.int(size),
            Size::Masked(lanes) => emitter.int(lanes.bytes),
        };
        let mut arguments: Vec<BasicValueEnum> = vec![
            access.pointer.basic(),
            size.into(),
            self.new_site(original).into(),
            emitter.int32(access.is_store.into()).into(),
        ];
        if let Log::Needed(Some((object, size))) = *log {
            arguments.extend([object.basic(), emitter.int(size).into()]);
            emitter.call(symbols::LOG_WITHIN, &arguments);
        } else {
            emitter.call(symbols::LOG, &arguments);
        }
    }
}
