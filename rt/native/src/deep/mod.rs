//! The deep checks, which a run makes only if it is asked to. `return` needs nothing here but the
//! [`fake_stack`]: its findings come from the tokens there.

pub mod bounds;
pub mod containers;
mod state;
pub mod uninit;

pub use state::{is_any_on, is_on};

use crate::frames::fake_stack;
use crate::metadata::is_sanitized;
use crate::options::OPTIONS;
use crate::report::suppressions;
use crate::{fuzzer, modules};
use memrezz_abi::deep::{Check, Checks, Role};
use memrezz_rt_core::evidence;
use memrezz_rt_core::log::LOGGING;

/// Those of a program that no fuzzer runs.
fn checks_alone() -> Checks {
    let usual = match OPTIONS.detect_stack_use_after_return {
        Some(true) => Checks::only(Check::Containers).with(Check::Return),
        _ => Checks::only(Check::Containers),
    };
    // MemRezz's commands ask for each check in turn, whatever the user has said to ASan.
    let wanted = match OPTIONS.deep_checks {
        Some(given) if !evidence::is_judged() => given,
        given => without_declined(given.unwrap_or(usual)),
    };
    if is_sanitized() && !fuzzer::is_present() { wanted } else { Checks::NONE }
}

fn without_declined(checks: Checks) -> Checks {
    let switches = [
        (Check::Return, OPTIONS.detect_stack_use_after_return),
        (Check::Containers, OPTIONS.detect_container_overflow),
    ];
    let declined = switches.into_iter().filter(|&(_, is_wanted)| is_wanted == Some(false));
    declined.fold(checks, |checks, (check, _)| checks.without(check))
}

/// Before any constructor.
pub fn initialize() {
    let checks = checks_alone();
    if checks.contains(Check::Return) {
        fake_stack::reserve();
    }
    enable(checks.without(Check::Uninit));
}

/// Once the modules have registered.
pub fn index_globals() {
    if is_on(Check::Bounds) {
        modules::index_globals();
    }
}

/// At the end of start-up, in a program that no fuzzer runs.
pub fn start_alone() {
    if checks_alone().contains(Check::Uninit) {
        uninit::trace::reserve();
        uninit::probes::search_alone();
    }
}

/// In a fork server, before its first worker.
pub fn prepare_for_runs() {
    if is_sanitized() {
        fake_stack::reserve();
        uninit::trace::reserve();
    }
}

/// In a worker. `nth` counts its runs in this batch. `reset` gives the program its input again.
pub fn begin_run(checks: Checks, role: Role, nth: usize, reset: &dyn Fn()) {
    if !is_sanitized() {
        return;
    }
    enable(without_declined(checks));
    suppressions::MAY_SYMBOLIZE.set(role == Role::Whole);
    match role {
        _ if !checks.contains(Check::Uninit) => {}
        Role::Whole => uninit::probes::search(reset),
        _ => uninit::begin(role, nth, usize::MAX),
    }
}

fn enable(checks: Checks) {
    state::CHECKS.set(checks);
    if checks.contains(Check::Return) {
        fake_stack::enable();
    }
    if checks.without(Check::Containers) != Checks::NONE {
        LOGGING.set(true);
    }
}
