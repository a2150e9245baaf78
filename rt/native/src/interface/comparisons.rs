//! The calls by which an interpreter, or code that compares in its own way, tells libFuzzer of its
//! comparisons. A program may also define the `weak_hook` ones, to hear of the C library's.

use crate::log::{self, with_site};
use crate::sys::{c_string, peek};
use memrezz_abi::comparison::shape::IS_LOGGED;
use memrezz_abi::symbols::sited;

macro_rules! integers {
    ($($($name:ident)|+ = $bits:literal,)*) => {$(
        const _: () = {
            extern "C" fn compare(left: u64, right: u64, _: usize, site: usize) {
                log::numbers(left, right, sited(IS_LOGGED | $bits, 0), site);
            }
            $(with_site!(concat!("__memrezz_export_", stringify!($name)), $name => compare);)+
        };
    )*};
}

integers! {
    __sanitizer_cov_trace_cmp1 | __sanitizer_cov_trace_const_cmp1 = 8,
    __sanitizer_cov_trace_cmp2 | __sanitizer_cov_trace_const_cmp2 = 16,
    __sanitizer_cov_trace_cmp4 | __sanitizer_cov_trace_const_cmp4 = 32,
    __sanitizer_cov_trace_cmp8 | __sanitizer_cov_trace_const_cmp8 = 64,
}

with_site!("__memrezz_export___sanitizer_cov_trace_switch", trace_switch => switch);

/// The table holds the count of cases, their width in bits, and then the cases.
extern "C" fn switch(value: u64, table: usize, _: usize, site: usize) {
    let [count, bits] = peek::<[usize; 2]>(table);
    log::cases(value, crate::sys::view(table + 16, count), sited(bits as u32 & 0xFF, 0), site);
}

export! {
    fn __sanitizer_weak_hook_memcmp(_site: usize, left: usize, right: usize, size: usize) {
        log::bytes((left, size), (right, size));
    }

    fn __sanitizer_weak_hook_memmem(_site: usize, text: usize, length: usize, needle: usize, size: usize) {
        log::bytes((text, length.min(size)), (needle, size));
    }
}

macro_rules! strings {
    ($right:ident, $third:ident; $($($name:ident)|+ = $limit:expr,)*) => { export! {$($(
        #[allow(unused_variables)]
        fn $name(_site: usize, left: usize, $right: usize, $third: usize) {
            log::strings(left, $right, $limit);
        }
    )+)*} };
}

strings! { right, third;
    __sanitizer_weak_hook_strcmp | __sanitizer_weak_hook_strcasecmp = usize::MAX,
    __sanitizer_weak_hook_strncmp | __sanitizer_weak_hook_strncasecmp = third,
    __sanitizer_weak_hook_strstr | __sanitizer_weak_hook_strcasestr = c_string(right as _).count_bytes(),
}
