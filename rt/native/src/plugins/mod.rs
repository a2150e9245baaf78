//! Libraries that are opened so that they would not see the program's symbols, the runtime among them.

mod deep_binding;
mod namespaces;
mod symbols;

use core::ffi::c_int;

prefaced! {
    fn dlopen(arguments) {
        if arguments[1] as c_int & libc::RTLD_DEEPBIND != 0 {
            deep_binding::prepare();
        }
    }

    fn dlmopen(arguments) {
        let [namespace, _, flags, ..] = arguments;
        if *namespace as libc::Lmid_t == libc::LM_ID_NEWLM {
            if let Some(prepared) = namespaces::with_runtime() {
                *namespace = prepared as usize;
                // A library that begins a namespace has nothing but the runtime to bind past.
                *flags &= !(libc::RTLD_DEEPBIND as usize);
            }
        } else if *flags as c_int & libc::RTLD_DEEPBIND != 0 {
            deep_binding::prepare();
        }
    }
}
