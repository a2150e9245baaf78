//! The variables as the process was given them. `getenv` does not work before the C library has
//! started, and sees what the program has changed since.

use crate::sync::Setting;
use crate::sys::{c_string, peek};
use core::ffi::{CStr, c_char};

/// A list that ends in a null pointer, as `argv` does.
pub type Strings = *const *const c_char;

pub(crate) static ENVIRONMENT: Setting<Strings> = Setting::new(core::ptr::null());

pub fn strings(list: Strings) -> impl Iterator<Item = &'static CStr> {
    let pointers = (list as usize..).step_by(size_of::<usize>()).map(peek::<*const c_char>);
    pointers.take_while(|string| !string.is_null()).map(c_string)
}

pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    strings(*ENVIRONMENT)
        .find_map(|entry| entry.to_bytes().strip_prefix(name.to_bytes())?.strip_prefix(b"="))
}

pub fn path_in(name: &CStr) -> Option<&'static CStr> {
    variable(name).filter(|path| !path.is_empty()).map(|path| c_string(path.as_ptr().cast()))
}
