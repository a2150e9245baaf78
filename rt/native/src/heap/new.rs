//! C++'s `operator new` and `operator delete`, under their mangled names.
//!
//! A program may replace only the basic forms and rely on the others to call them. Then every form
//! does what the standard's default does, and all objects count as `malloc`'s.

use super::exceptions::or_null;
use super::{Family, Type};
use crate::sync::Setting;

static IS_REPLACED: Setting<bool> = Setting::new(false);

type Handler = Option<extern "C" fn()>;

/// The forms that the linker chose: the program's, or those below.
mod chosen {
    macro_rules! forms {
        ($($name:ident = $symbol:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
            $(#[allow(dead_code, reason = "some are only compared, or caught")]
            pub fn $name($($arg: $type),*) $(-> $result)? {
                linked!(super::$symbol as fn($($type),*) $(-> $result)?)($($arg),*)
            })*

            pub fn any_is_foreign() -> bool {
                ![$(linked!(super::$symbol as fn()) as usize),*].into_iter().all(crate::linkage::is_runtime_code)
            }
        };
    }

    forms! {
        new = _Znwm(size: usize) -> usize;
        new_array = _Znam(size: usize) -> usize;
        new_aligned = _ZnwmSt11align_val_t(size: usize, alignment: usize) -> usize;
        new_array_aligned = _ZnamSt11align_val_t(size: usize, alignment: usize) -> usize;
        delete = _ZdlPv(address: usize);
        delete_array = _ZdaPv(address: usize);
        delete_aligned = _ZdlPvSt11align_val_t(address: usize, alignment: usize);
        delete_array_aligned = _ZdaPvSt11align_val_t(address: usize, alignment: usize);
    }
}

pub fn notice_replacements() {
    IS_REPLACED.set(chosen::any_is_foreign());
}

fn family(own: Family) -> Family {
    if *IS_REPLACED { Family::Malloc } else { own }
}

#[inline(never)]
fn try_new(size: usize, alignment: usize, own: Family) -> usize {
    super::allocate(size, alignment.max(1), family(own)).unwrap_or(0)
}

/// No frame of the runtime has anything to drop, so an exception can pass through them.
#[inline(always)]
fn new(size: usize, alignment: usize, own: Family) -> usize {
    loop {
        let object = try_new(size, alignment, own);
        if object != 0 {
            return object;
        }
        match new_handler().or(weak_function!("_ZSt17__throw_bad_allocv" as fn())) {
            Some(handler) => handler(),
            None => crate::output::fatal(format_args!("operator new cannot allocate {size} bytes")),
        }
    }
}

/// What a new handler throws becomes null.
#[inline(always)]
fn new_or_null(size: usize, alignment: usize, own: Family) -> usize {
    extern "C" fn single(size: usize, alignment: usize) -> usize {
        new(size, alignment, New)
    }
    extern "C" fn array(size: usize, alignment: usize) -> usize {
        new(size, alignment, NewArray)
    }
    match try_new(size, alignment, own) {
        0 if new_handler().is_some() => {
            or_null(size, alignment, if own == New { single } else { array })
        }
        object => object,
    }
}

fn new_handler() -> Handler {
    weak_function!("_ZSt15get_new_handlerv" as fn() -> Handler).and_then(|get| get())
}

/// `alignment` is 0 for a form that takes none.
#[inline(never)]
fn delete(address: usize, own: Family, size: Option<usize>, alignment: usize) {
    let alignment = (!*IS_REPLACED).then_some(alignment.max(1));
    super::free(address, family(own), Type { size, alignment });
}

/// Each form with its own work, and with its default for when the program replaces some.
macro_rules! derived_forms {
    ($($name:ident($($arg:ident),*) $(-> $result:ty)? = $own:expr, or $default:expr;)*) => {
        export! {$(fn $name($($arg: usize),*) $(-> $result)? { if *IS_REPLACED { $default } else { $own } })*}
    };
}

/// Calls the chosen throwing form. One that takes no alignment ignores it.
macro_rules! caught {
    ($form:ident, $size:expr, $alignment:expr) => {
        or_null($size, $alignment, linked!($form as fn(usize, usize) -> usize))
    };
}

use Family::{New, NewArray};

export! {
    fn _Znwm(size: usize) -> usize { new(size, 0, New) }
    fn _ZnwmSt11align_val_t(size: usize, alignment: usize) -> usize { new(size, alignment, New) }
    fn _ZdlPv(address: usize) { delete(address, New, None, 0) }
    fn _ZdlPvSt11align_val_t(address: usize, alignment: usize) { delete(address, New, None, alignment) }
}

derived_forms! {
    _Znam(size) -> usize = new(size, 0, NewArray), or chosen::new(size);
    _ZnamSt11align_val_t(size, align) -> usize = new(size, align, NewArray), or chosen::new_aligned(size, align);
    _ZnwmRKSt9nothrow_t(size) -> usize = new_or_null(size, 0, New), or caught!(_Znwm, size, 0);
    _ZnamRKSt9nothrow_t(size) -> usize = new_or_null(size, 0, NewArray), or caught!(_Znam, size, 0);
    _ZnwmSt11align_val_tRKSt9nothrow_t(size, align) -> usize =
        new_or_null(size, align, New), or caught!(_ZnwmSt11align_val_t, size, align);
    _ZnamSt11align_val_tRKSt9nothrow_t(size, align) -> usize =
        new_or_null(size, align, NewArray), or caught!(_ZnamSt11align_val_t, size, align);

    _ZdaPv(at) = delete(at, NewArray, None, 0), or chosen::delete(at);
    _ZdlPvm(at, size) = delete(at, New, Some(size), 0), or chosen::delete(at);
    _ZdaPvm(at, size) = delete(at, NewArray, Some(size), 0), or chosen::delete_array(at);
    _ZdlPvRKSt9nothrow_t(at) = delete(at, New, None, 0), or chosen::delete(at);
    _ZdaPvRKSt9nothrow_t(at) = delete(at, NewArray, None, 0), or chosen::delete_array(at);
    _ZdaPvSt11align_val_t(at, align) = delete(at, NewArray, None, align), or chosen::delete_aligned(at, align);
    _ZdlPvmSt11align_val_t(at, size, align) = delete(at, New, Some(size), align), or chosen::delete_aligned(at, align);
    _ZdaPvmSt11align_val_t(at, size, align) =
        delete(at, NewArray, Some(size), align), or chosen::delete_array_aligned(at, align);
    _ZdlPvSt11align_val_tRKSt9nothrow_t(at, align) = delete(at, New, None, align), or chosen::delete_aligned(at, align);
    _ZdaPvSt11align_val_tRKSt9nothrow_t(at, align) =
        delete(at, NewArray, None, align), or chosen::delete_array_aligned(at, align);
}
