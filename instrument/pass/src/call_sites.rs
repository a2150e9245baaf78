//! The calls that are sites: those that fill a buffer, and those that allocate one.

use inkwell::values::FunctionValue;
use memrezz_static_filter::ir::{self, Value};

/// Without the `__` and `_chk` of a fortified form. The runtime's wrappers know what each writes.
const FILLING: &[&str] = &[
    "bcopy",
    "fgets",
    "fread",
    "memccpy",
    "memcpy",
    "memmove",
    "mempcpy",
    "memset",
    "pread",
    "read",
    "recv",
    "snprintf",
    "sprintf",
    "stpcpy",
    "strcat",
    "strcpy",
    "strncat",
    "strncpy",
    "swprintf",
    "vsnprintf",
    "vsprintf",
    "wcscat",
    "wcscpy",
    "wcsncat",
    "wcsncpy",
    "wmemcpy",
];

pub enum CallSite<'ctx> {
    Fill,
    /// Its size is the product of these.
    Allocation(Vec<Value<'ctx>>),
}

pub fn find<'ctx>(
    function: FunctionValue<'ctx>,
) -> impl Iterator<Item = (Value<'ctx>, CallSite<'ctx>)> {
    ir::instructions(function).filter_map(|call| Some((call, site_of(call)?)))
}

fn site_of(call: Value) -> Option<CallSite> {
    let name = str::from_utf8(call.callee_name()).ok().filter(|name| !name.is_empty())?;
    let sizes = match name {
        "malloc" | "_Znwm" | "_Znam" => 0..1,
        "calloc" => 0..2,
        "realloc" => 1..2,
        _ => {
            let name = name.trim_start_matches("__").trim_end_matches("_chk");
            return FILLING.contains(&name).then_some(CallSite::Fill);
        }
    };
    let factors = call.arguments().collect::<Vec<_>>().get(sizes)?.to_vec();
    let are_sizes = factors.iter().all(|it| it.ty().bits().is_some_and(|bits| bits <= 64));
    (are_sizes && !factors.iter().all(|it| it.is_constant()))
        .then_some(CallSite::Allocation(factors))
}
