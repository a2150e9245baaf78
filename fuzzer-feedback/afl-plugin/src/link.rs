//! The plugin's end of [`memrezz_abi::plugin`].

use anyhow::{Context, Result, ensure};
use memrezz_abi::VERSION;
use memrezz_abi::module::Feedback;
use memrezz_abi::plugin::{LINK_VARIABLE, Link};
use memrezz_fuzzer_feedback::Strategy;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

/// Every target that AFL++ starts from now on inherits it.
pub fn offer(slots: u32) -> Result<&'static mut Link> {
    let (descriptor, link) =
        map().context("cannot create shared memory; check `ulimit -v`, `-f` and `-n`")?;
    (link.plugin_version, link.slots) = (VERSION, slots);
    let name = OsStr::from_bytes(LINK_VARIABLE.to_bytes());
    // SAFETY: `afl-fuzz` has one thread.
    unsafe { std::env::set_var(name, descriptor.to_string()) };
    Ok(link)
}

fn map() -> io::Result<(i32, &'static mut Link)> {
    let (len, access) = (size_of::<Link>(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: a new file and a new mapping disturb nothing, and a zeroed link is valid.
    unsafe {
        let descriptor = libc::memfd_create(c"memrezz-afl".as_ptr(), 0);
        if descriptor < 0 || libc::ftruncate(descriptor, len as i64) != 0 {
            return Err(io::Error::last_os_error());
        }
        match libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, descriptor, 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            address => Ok((descriptor, &mut *address.cast())),
        }
    }
}

/// Call once the target has started. Returns the kind of feedback that it gives.
pub fn vet_target(link: &Link, strategy: &Strategy) -> Result<Feedback> {
    ensure!(
        link.runtime_version != 0,
        "the target did not answer the plugin; build it with this MemRezz's memrezz-cc, and do \
         not set AFL_NO_FORKSRV"
    );
    ensure!(
        link.runtime_version == VERSION,
        "the plugin and the target's runtime are of different versions ({VERSION} and {}); \
         rebuild the target, or take the plugin from the MemRezz that built it",
        link.runtime_version
    );
    let feedback = Feedback::from_number(link.channel.hello.feedback).unwrap_or(Feedback::None);
    ensure!(
        feedback != Feedback::None || strategy.log_flags() == 0,
        "the target was built with MEMREZZ_FEEDBACK=none, so it logs no loads or stores for the \
         strategy {strategy}; rebuild it, or set MEMREZZ_STRATEGY=e"
    );
    Ok(feedback)
}
