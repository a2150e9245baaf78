//! What `MEMREZZ_STATS=1` prints.

use memrezz_static_filter::{Check, Log, Plan};
use std::ffi::CStr;

#[derive(Default)]
pub struct Statistics {
    accesses: usize,
    checked: usize,
    tests: usize,
    in_bounds: usize,
    already_checked: usize,
    unsanitized: usize,
    logged: usize,
    constant_offset: usize,
    already_logged: usize,
    without_feedback: usize,
    guarded_slots: usize,
    pub guarded_globals: usize,
}

impl Statistics {
    pub fn add(&mut self, plan: &Plan, is_checked: bool, is_logged: bool) {
        self.accesses += plan.verdicts.len();
        if is_checked {
            self.tests += plan.groups.iter().map(|group| group.probes.len()).sum::<usize>();
            self.guarded_slots += plan.exposed.len();
        }
        for verdict in &plan.verdicts {
            *match verdict.check {
                _ if !is_checked => &mut self.unsanitized,
                Check::InBounds => &mut self.in_bounds,
                Check::Repeated => &mut self.already_checked,
                Check::Inline | Check::Call => &mut self.checked,
            } += 1;
            *match verdict.log {
                _ if !is_logged => &mut self.without_feedback,
                Log::ConstantOffset => &mut self.constant_offset,
                Log::Repeated => &mut self.already_logged,
                Log::Needed(_) => &mut self.logged,
            } += 1;
        }
    }

    /// In one write, so that parallel compilers do not mix their lines.
    pub fn print(&self, source: &CStr, edges: u32, elements: u64) {
        let Self {
            accesses,
            checked,
            tests,
            in_bounds,
            already_checked,
            unsanitized,
            logged,
            constant_offset,
            already_logged,
            without_feedback,
            guarded_slots,
            guarded_globals,
        } = self;
        let text = format!(
            "memrezz: {}: {accesses} accesses, {edges} edges; redzones for {guarded_slots} stack objects and {guarded_globals} globals\n  \
             checked {checked} with {tests} inline tests; skipped {in_bounds} in bounds, {already_checked} already checked, {unsanitized} not sanitized\n  \
             logged {logged}; skipped {constant_offset} at a constant offset, {already_logged} beside a logged one, {without_feedback} with feedback off\n  \
             marked {elements} elements of tables\n",
            source.to_string_lossy().escape_debug(),
        );
        eprint!("{text}");
    }
}
