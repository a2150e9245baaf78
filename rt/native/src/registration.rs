//! Modules as they are loaded and unloaded, and `detect_odr_violation`: no two define one global.

use crate::metadata::{GlobalObject, is_sanitized};
use crate::options::OPTIONS;
use crate::report::{self, suppressions};
use crate::sync::Lock;
use crate::{loader, modules, program};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ptr::from_ref;
use memrezz_abi::module::{Global, Module};

/// By address: the globals whose names the loader has bound to another file, with their modules.
static PREEMPTED: Lock<BTreeMap<usize, (usize, GlobalObject)>> = Lock::new(BTreeMap::new());

#[unsafe(no_mangle)]
extern "C" fn __memrezz_register_module(module: &'static mut Module) {
    let (exported, descriptor) =
        (modules::variables_of(module, Global::IS_EXPORTED), from_ref(module) as usize);
    let globals = modules::globals_of(module);
    modules::add(module);
    if level() > 0 {
        find_second_definitions(descriptor, globals, exported.collect());
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_unregister_module(leaving: *mut Module) {
    PREEMPTED.lock().retain(|_, (module, _)| *module != leaving as usize);
    modules::remove(leaving);
}

/// 1 reports only definitions of different sizes, which is wrong in any build.
fn level() -> u8 {
    let usual = if program::expects_asan() { 2 } else { 1 };
    if is_sanitized() { OPTIONS.detect_odr_violation.unwrap_or(usual) } else { 0 }
}

/// Either of the two modules may be the later one.
fn find_second_definitions(
    descriptor: usize,
    globals: impl Iterator<Item = GlobalObject>,
    mut exported: Vec<GlobalObject>,
) {
    if !PREEMPTED.lock().is_empty() {
        for global in globals.chain(exported.iter().copied()) {
            let earlier = PREEMPTED.lock().get(&global.start).copied();
            earlier.inspect(|&(_, earlier)| judge([global, earlier]));
        }
    }
    if exported.is_empty() {
        return;
    }
    loader::for_each(|file| {
        if file.holds(descriptor) {
            exported.retain(|global| !file.holds(global.start));
        }
    });
    for global in exported {
        let mut owner = None;
        modules::for_each(|other| {
            if from_ref(other) as usize != descriptor {
                owner = owner.or(modules::globals_of(other).find(|it| it.start == global.start));
            }
        });
        owner.inspect(|&owner| judge([global, owner]));
        PREEMPTED.lock().insert(global.start, (descriptor, global));
    }
}

fn judge(pair: [GlobalObject; 2]) {
    let is_wrong = level() > 1 || pair[0].global.size != pair[1].global.size;
    if is_wrong && !suppressions::allow_two_definitions(pair[0].name()) {
        report::two_definitions(pair);
    }
}
