//! The C library's string and memory functions, performed natively on the guest's memory.
//!
//! What a function writes is checked first. What it reads is checked once its result shows how far
//! it had to read. A wild pointer faults here, and QEMU passes the signal to the guest.

use crate::feedback::{accesses, comparisons};
use crate::report::Report;
use crate::{checks, modules, shadow};
use memrezz_rt_core::heap::first_bad_byte;
use memrezz_rt_core::report::Access;
use memrezz_rt_core::sys::{self, peek, poke};
use std::ffi::CStr;

const UNLIMITED: usize = usize::MAX;
const WIDE: usize = size_of::<libc::wchar_t>();

/// The host's functions, on addresses.
mod host {
    // A wrong address is the guest's own fault, and is reported as that.
    unsafe extern "C" {
        pub safe fn memcmp(left: usize, right: usize, size: usize) -> i32;
        pub safe fn memchr(bytes: usize, byte: usize, size: usize) -> usize;
        pub safe fn memrchr(bytes: usize, byte: usize, size: usize) -> usize;
        pub safe fn rawmemchr(bytes: usize, byte: usize) -> usize;
        pub safe fn memmem(bytes: usize, size: usize, needle: usize, needle_size: usize) -> usize;
        pub safe fn strnlen(string: usize, limit: usize) -> usize;
        pub safe fn strchrnul(string: usize, byte: usize) -> usize;
        pub safe fn strspn(string: usize, set: usize) -> usize;
        pub safe fn strcspn(string: usize, set: usize) -> usize;
        pub safe fn strstr(string: usize, needle: usize) -> usize;
    }
}

/// One call of a function.
pub struct Call {
    pub function: &'static CStr,
    /// The address that it returns to.
    pub caller: usize,
}

type Function = fn(&Call, [usize; 4]) -> usize;

macro_rules! table {
    ($($name:ident)*) => { &[$((c_name(concat!(stringify!($name), "\0")), $name)),*] };
}

/// In the order of their hypercalls.
pub static FUNCTIONS: &[(&CStr, Function)] = memrezz_abi::with_emulated_functions!(table);

const fn c_name(name: &str) -> &CStr {
    let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!() };
    name
}

impl Call {
    #[inline]
    fn touch(&self, address: usize, size: usize, is_store: bool) {
        let access = Access { function: Some(self.function), address, size, is_store };
        if size > isize::MAX as usize {
            Report::negative_size(access);
        }
        checks::range(access);
        accesses::log(address, size, self.caller, is_store);
    }

    fn read(&self, address: usize, size: usize) {
        self.touch(address, size, false);
    }

    fn write(&self, address: usize, size: usize) {
        self.touch(address, size, true);
    }

    /// Of a string that is read up to its terminator, or its first `limit` bytes.
    fn length(&self, string: usize, limit: usize) -> usize {
        let length = host::strnlen(string, limit);
        self.read(string, limit.min(length + 1));
        length
    }

    /// Of the first wide character that `stops` the search, or `limit`.
    fn wide_index(&self, string: usize, limit: usize, stops: impl Fn(u32) -> bool) -> usize {
        let index = (0..limit).find(|index| stops(peek(string + index * WIDE))).unwrap_or(limit);
        self.read(string, limit.min(index + 1) * WIDE);
        index
    }

    fn copy(&self, to: usize, from: usize, size: usize) {
        self.read(from, size);
        self.write(to, size);
        sys::copy(to, from, size);
    }

    fn forbid_overlap(&self, to: usize, from: usize, size: usize) {
        // Compilers copy a structure onto itself.
        if to != from && to.abs_diff(from) < size && size <= isize::MAX as usize {
            self.read(from, size);
            self.write(to, size);
            Report::overlap(self.function, to..to + size, from..from + size);
        }
    }

    /// Returns the end of the copy, where its terminator goes.
    fn copy_string(&self, to: usize, from: usize, limit: usize, padded_to: Option<usize>) -> usize {
        let length = self.length(from, limit);
        let size = padded_to.unwrap_or(length + 1);
        self.write(to, size);
        self.forbid_overlap(to, from, length);
        sys::copy(to, from, length);
        sys::zero(to + length..to + size);
        to + length
    }

    /// The first units that differ after `fold`, or a pair of equal ones.
    #[inline]
    fn mismatch<T: Copy + Default + PartialEq>(
        &self,
        sides: [usize; 2],
        limit: usize,
        fold: impl Fn(T) -> T,
    ) -> [T; 2] {
        let (mut units, mut count) = ([T::default(); 2], 0);
        while count < limit {
            units = sides.map(|side| fold(peek(side + count * size_of::<T>())));
            count += 1;
            if units[0] != units[1] || units[0] == T::default() {
                break;
            }
        }
        sides.into_iter().for_each(|side| self.read(side, count * size_of::<T>()));
        units
    }

    #[inline]
    fn compare(&self, sides: [usize; 2], limit: usize, fold: impl Fn(u8) -> u8) -> usize {
        let [left, right] = self.mismatch(sides, limit, fold);
        if left != right {
            comparisons::strings(self.caller, sides, limit);
        }
        usize::from(left).wrapping_sub(right.into())
    }

    fn compare_folded(&self, sides: [usize; 2], limit: usize, lower_case: usize) -> usize {
        self.compare(sides, limit, |byte| peek(lower_case + usize::from(byte) * size_of::<i32>()))
    }
}

/// `wchar_t` is signed on x86-64 only.
fn wide_order([left, right]: [u32; 2]) -> usize {
    use memrezz_abi::emulation::Architecture::X86_64;
    let sign = u32::from(crate::settings::SETTINGS.architecture == X86_64) << 31;
    (left ^ sign).cmp(&(right ^ sign)) as isize as usize
}

macro_rules! functions {
    ($call:ident; $($name:ident($($argument:ident),*) $body:block)*) => {$(
        fn $name($call: &Call, [$($argument,)* ..]: [usize; 4]) -> usize $body
    )*};
}

functions! { call;
    memcpy(to, from, size) {
        call.forbid_overlap(to, from, size);
        call.copy(to, from, size);
        to
    }
    memmove(to, from, size) {
        call.copy(to, from, size);
        to
    }
    mempcpy(to, from, size) {
        call.copy(to, from, size);
        to + size
    }
    memset(to, byte, size) {
        call.write(to, size);
        sys::fill(to..to.saturating_add(size), byte as u8);
        to
    }
    wmemset(to, character, count) {
        call.write(to, count.saturating_mul(WIDE));
        (0..count).for_each(|index| poke(to + index * WIDE, character as u32));
        to
    }
    bzero(to, size) { memset(call, [to, 0, size, 0]) }

    __memcmpeq(left, right, size) { memcmp(call, [left, right, size, 0]) }
    memcmp(left, right, size) {
        let is_bad = |side| !shadow::clears(side, size) && first_bad_byte(side, size).is_some();
        // The C library relies on its own `memcmp` to stop at the first difference.
        let size = match (is_bad(left) || is_bad(right)) && !modules::is_target(call.caller) {
            true => (0..size).find(|at| peek::<u8>(left + at) != peek::<u8>(right + at)).map_or(size, |at| at + 1),
            false => size,
        };
        call.read(left, size);
        call.read(right, size);
        let order = host::memcmp(left, right, size);
        if order != 0 {
            comparisons::bytes(call.caller, [(left, size), (right, size)]);
        }
        order as usize
    }
    wmemcmp(left, right, count) {
        [left, right].into_iter().for_each(|side| call.read(side, count.saturating_mul(WIDE)));
        let mut pairs = (0..count).map(|index| [left, right].map(|side| peek(side + index * WIDE)));
        pairs.find(|[left, right]| left != right).map_or(0, wide_order)
    }

    memchr(bytes, byte, size) {
        let found = host::memchr(bytes, byte, size);
        call.read(bytes, if found == 0 { size } else { found - bytes + 1 });
        found
    }
    memrchr(bytes, byte, size) {
        call.read(bytes, size);
        host::memrchr(bytes, byte, size)
    }
    rawmemchr(bytes, byte) {
        let found = host::rawmemchr(bytes, byte);
        call.read(bytes, found - bytes + 1);
        found
    }
    wmemchr(string, character, count) {
        let index = call.wide_index(string, count, |each| each == character as u32);
        if index < count { string + index * WIDE } else { 0 }
    }
    memmem(bytes, size, needle, needle_size) {
        call.read(bytes, size);
        call.read(needle, needle_size);
        let found = host::memmem(bytes, size, needle, needle_size);
        if found == 0 {
            comparisons::bytes(call.caller, [(bytes, size.min(needle_size)), (needle, needle_size)]);
        }
        found
    }

    strlen(string) { call.length(string, UNLIMITED) }
    strnlen(string, limit) { call.length(string, limit) }
    wcslen(string) { call.wide_index(string, UNLIMITED, |each| each == 0) }
    wcsnlen(string, limit) { call.wide_index(string, limit, |each| each == 0) }

    strchr(string, byte) {
        let found = strchrnul(call, [string, byte, 0, 0]);
        if peek::<u8>(found) == byte as u8 { found } else { 0 }
    }
    strchrnul(string, byte) {
        let found = host::strchrnul(string, byte);
        call.read(string, found - string + 1);
        found
    }
    strrchr(string, byte) { host::memrchr(string, byte, call.length(string, UNLIMITED) + 1) }
    wcschr(string, character) {
        let stops = |each| each == 0 || each == character as u32;
        let found = string + call.wide_index(string, UNLIMITED, stops) * WIDE;
        if peek::<u32>(found) == character as u32 { found } else { 0 }
    }
    wcsrchr(string, character) {
        let places = (0..=wcslen(call, [string, 0, 0, 0])).map(|index| string + index * WIDE);
        places.rev().find(|&place| peek::<u32>(place) == character as u32).unwrap_or(0)
    }
    strspn(string, set) {
        call.length(set, UNLIMITED);
        let length = host::strspn(string, set);
        call.read(string, length + 1);
        length
    }
    strcspn(string, set) {
        call.length(set, UNLIMITED);
        let length = host::strcspn(string, set);
        call.read(string, length + 1);
        length
    }
    strpbrk(string, set) {
        let found = string + strcspn(call, [string, set, 0, 0]);
        if peek::<u8>(found) == 0 { 0 } else { found }
    }
    strstr(string, needle) {
        let (length, found) = (call.length(needle, UNLIMITED), host::strstr(string, needle));
        if found == 0 {
            call.length(string, UNLIMITED);
            comparisons::strings(call.caller, [string, needle], length);
        } else {
            call.read(string, found - string + length);
        }
        found
    }

    strcmp(left, right) { call.compare([left, right], UNLIMITED, |byte| byte) }
    strncmp(left, right, limit) { call.compare([left, right], limit, |byte| byte) }
    wcscmp(left, right) { wcsncmp(call, [left, right, UNLIMITED, 0]) }
    wcsncmp(left, right, limit) { wide_order(call.mismatch([left, right], limit, |each| each)) }
    strcasecmp(left, right, _unused, table) { call.compare_folded([left, right], UNLIMITED, table) }
    strncasecmp(left, right, limit, table) { call.compare_folded([left, right], limit, table) }
    strcasecmp_l(left, right, _locale, table) { call.compare_folded([left, right], UNLIMITED, table) }
    strncasecmp_l(left, right, limit, table) { call.compare_folded([left, right], limit, table) }

    strcpy(to, from) {
        call.copy_string(to, from, UNLIMITED, None);
        to
    }
    stpcpy(to, from) { call.copy_string(to, from, UNLIMITED, None) }
    strncpy(to, from, size) {
        call.copy_string(to, from, size, Some(size));
        to
    }
    stpncpy(to, from, size) { call.copy_string(to, from, size, Some(size)) }
    strcat(to, from) { strncat(call, [to, from, UNLIMITED, 0]) }
    strncat(to, from, limit) {
        call.copy_string(to + call.length(to, UNLIMITED), from, limit, None);
        to
    }
    wcscpy(to, from) {
        call.copy(to, from, (wcslen(call, [from, 0, 0, 0]) + 1) * WIDE);
        to
    }
}
