//! `check_initialization_order`: while a module's initialisers run, the globals that those of other
//! modules have yet to construct are poisoned. With `strict_init_order`, so are those that they have.

use crate::modules;
use crate::options::OPTIONS;
use crate::poison::{self, Reason};
use crate::sync::{Lock, Setting};
use crate::sys::round_up;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::ops::Range;
use memrezz_abi::module::{Global, Module};
use memrezz_abi::token::WORD;

/// Makes the code check the accesses to globals that are plainly in bounds.
#[unsafe(export_name = "__memrezz_initializing")]
static IS_CHECKING: Setting<bool> = Setting::new(false);

/// The modules whose initialisers have begun.
static BEGUN: Lock<BTreeSet<usize>> = Lock::new(BTreeSet::new());
static POISONED: Lock<Vec<Range<usize>>> = Lock::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn __memrezz_begin_initializers(own: usize) {
    if !OPTIONS.check_initialization_order && !OPTIONS.strict_init_order {
        return;
    }
    // An initialiser may load a library.
    __memrezz_end_initializers();
    let (mut begun, mut poisoned) = (BEGUN.lock(), POISONED.lock());
    begun.insert(own);
    modules::for_each(|module: &mut Module| {
        let other = core::ptr::from_mut(module) as usize;
        if other != own && (OPTIONS.strict_init_order || !begun.contains(&other)) {
            let globals = modules::globals_of(module);
            let dynamic = globals.filter(|it| it.global.flags & Global::IS_DYNAMIC != 0);
            poisoned.extend(dynamic.map(|it| it.start..round_up(it.bytes().end, WORD)));
        }
    });
    poisoned.iter().for_each(|bytes| poison::poison(bytes.clone(), Reason::Unconstructed));
    IS_CHECKING.set(true);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_end_initializers() {
    if *IS_CHECKING {
        IS_CHECKING.set(false);
        POISONED.lock().drain(..).for_each(poison::unpoison);
    }
}
