//! C++'s `operator new` and `operator delete`, under their mangled names.
//!
//! A program may replace only the basic forms and rely on the others to call them. Then every form
//! does what the standard's default does, and all objects count as `malloc`'s.

use super::{Family, MIN_ALIGNMENT};
use crate::linkage::{self, Original};
use crate::sync::Setting;

static IS_REPLACED: Setting<bool> = Setting::new(false);

type Handler = Option<extern "C" fn()>;

/// The forms that the linker chose: the program's, or those below.
mod chosen {
    macro_rules! forms {
        ($($name:ident = $symbol:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
            $(pub fn $name($($arg: $type),*) $(-> $result)? {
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

/// The runtime cannot catch what a replacement throws, but the C++ library's `nothrow` forms do.
mod catching {
    use super::{Original, chosen};

    pub static FORMS: [Original; 4] = [
        Original::new("_ZnwmRKSt9nothrow_t\0"),
        Original::new("_ZnamRKSt9nothrow_t\0"),
        Original::new("_ZnwmSt11align_val_tRKSt9nothrow_t\0"),
        Original::new("_ZnamSt11align_val_tRKSt9nothrow_t\0"),
    ];

    macro_rules! forms {
        ($($name:ident($($arg:ident: $type:ty),*) = $index:literal;)*) => {$(
            pub fn $name($($arg: $type,)* tag: usize) -> usize {
                type Form = extern "C" fn($($type,)* usize) -> usize;
                let Some(form) = FORMS[$index].found() else { return chosen::$name($($arg),*) };
                // SAFETY: the mangled name gives the signature.
                unsafe { core::mem::transmute::<usize, Form>(form)($($arg,)* tag) }
            }
        )*};
    }

    forms! {
        new(size: usize) = 0;
        new_array(size: usize) = 1;
        new_aligned(size: usize, alignment: usize) = 2;
        new_array_aligned(size: usize, alignment: usize) = 3;
    }
}

pub fn notice_replacements() {
    IS_REPLACED.set(chosen::any_is_foreign());
    if *IS_REPLACED {
        linkage::look_up_all(&catching::FORMS);
    }
}

fn family(own: Family) -> Family {
    if *IS_REPLACED { Family::Malloc } else { own }
}

#[inline(never)]
fn try_new(size: usize, alignment: usize, own: Family) -> usize {
    super::allocate(size, alignment.max(MIN_ALIGNMENT), family(own)).unwrap_or(0)
}

/// No frame of the runtime has anything to drop, so an exception can pass through them.
#[inline(always)]
fn new(size: usize, alignment: usize, own: Family) -> usize {
    loop {
        let object = try_new(size, alignment, own);
        if object != 0 {
            return object;
        }
        let handler =
            weak_function!("_ZSt15get_new_handlerv" as fn() -> Handler).and_then(|get| get());
        match handler.or(weak_function!("_ZSt17__throw_bad_allocv" as fn())) {
            Some(handler) => handler(),
            None => crate::report::fatal(format_args!("operator new cannot allocate {size} bytes")),
        }
    }
}

#[inline(never)]
fn delete(address: usize, own: Family, size: Option<usize>) {
    super::free(address, family(own), size);
}

/// Each form with its own work, and with its default for when the program replaces some.
macro_rules! derived_forms {
    ($($name:ident($($arg:ident),*) $(-> $result:ty)? = $own:expr, or $default:expr;)*) => {
        export! {$(fn $name($($arg: usize),*) $(-> $result)? { if *IS_REPLACED { $default } else { $own } })*}
    };
}

use Family::{New, NewArray};

export! {
    fn _Znwm(size: usize) -> usize { new(size, 0, New) }
    fn _ZnwmSt11align_val_t(size: usize, alignment: usize) -> usize { new(size, alignment, New) }
    fn _ZdlPv(address: usize) { delete(address, New, None) }
    fn _ZdlPvSt11align_val_t(address: usize, _alignment: usize) { delete(address, New, None) }
}

derived_forms! {
    _Znam(size) -> usize = new(size, 0, NewArray), or chosen::new(size);
    _ZnamSt11align_val_t(size, align) -> usize = new(size, align, NewArray), or chosen::new_aligned(size, align);
    _ZnwmRKSt9nothrow_t(size, tag) -> usize = try_new(size, 0, New), or catching::new(size, tag);
    _ZnamRKSt9nothrow_t(size, tag) -> usize = try_new(size, 0, NewArray), or catching::new_array(size, tag);
    _ZnwmSt11align_val_tRKSt9nothrow_t(size, align, tag) -> usize =
        try_new(size, align, New), or catching::new_aligned(size, align, tag);
    _ZnamSt11align_val_tRKSt9nothrow_t(size, align, tag) -> usize =
        try_new(size, align, NewArray), or catching::new_array_aligned(size, align, tag);

    _ZdaPv(at) = delete(at, NewArray, None), or chosen::delete(at);
    _ZdlPvm(at, size) = delete(at, New, Some(size)), or chosen::delete(at);
    _ZdaPvm(at, size) = delete(at, NewArray, Some(size)), or chosen::delete_array(at);
    _ZdlPvRKSt9nothrow_t(at) = delete(at, New, None), or chosen::delete(at);
    _ZdaPvRKSt9nothrow_t(at) = delete(at, NewArray, None), or chosen::delete_array(at);
    _ZdaPvSt11align_val_t(at, align) = delete(at, NewArray, None), or chosen::delete_aligned(at, align);
    _ZdlPvmSt11align_val_t(at, size, align) = delete(at, New, Some(size)), or chosen::delete_aligned(at, align);
    _ZdaPvmSt11align_val_t(at, size, align) =
        delete(at, NewArray, Some(size)), or chosen::delete_array_aligned(at, align);
    _ZdlPvSt11align_val_tRKSt9nothrow_t(at, align) = delete(at, New, None), or chosen::delete_aligned(at, align);
    _ZdaPvSt11align_val_tRKSt9nothrow_t(at, align) =
        delete(at, NewArray, None), or chosen::delete_array_aligned(at, align);
}
