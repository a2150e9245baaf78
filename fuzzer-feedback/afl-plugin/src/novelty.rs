//! What `include/memrezz-afl.h` gives to other custom mutators.

use memrezz_abi::feature::Feature;

#[repr(C)]
pub struct Novelty {
    pub signals: u32,
    pub was_logged: u32,
    pub features: *const Feature,
    pub feature_count: usize,
}

/// AFL++ loads each mutator privately. Loading this one again, globally, lets the others find it.
pub fn publish() {
    // SAFETY: the address is in this library, whose name `dladdr` fills in.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(publish as *const libc::c_void, &mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL);
        }
    }
}
