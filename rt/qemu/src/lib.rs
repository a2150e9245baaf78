//! The plugin that checks and guides a program under `qemu-user`.
//!
//! QEMU keeps the guest's memory at the guest's own addresses, so the plugin reads and writes it
//! directly. [`translate`] attaches callbacks to each block of the guest's code, and the guest
//! library hands its allocations and string functions to [`hypercalls`].

#![cfg_attr(test, allow(dead_code))]

mod checks;
mod decode;
mod faults;
mod feedback;
mod frame_pointers;
mod heap;
mod hypercalls;
mod modules;
mod qemu;
mod registers;
mod report;
mod server;
mod settings;
mod shadow;
mod strings;
mod system_calls;
mod thread;
mod translate;

use memrezz_abi::emulation::{Depth, PLUGIN_FD};
use memrezz_rt_core::options;
use memrezz_rt_core::report::{depot, warn};
use memrezz_rt_core::sys;
use settings::SETTINGS;
use std::os::unix::ffi::OsStringExt;

/// QEMU calls this before it loads the program.
fn install(plugin: qemu::Plugin, arguments: impl Iterator<Item = &'static str>) {
    sys::close(PLUGIN_FD);
    server::attach_evidence();
    settings::read(arguments);
    options::read(std::env::var_os("MEMREZZ_OPTIONS").unwrap_or_default().into_vec().leak());
    if options::OPTIONS.detect_leaks == Some(true) {
        warn(format_args!("ignoring `detect_leaks`: leaks are not found under emulation"));
    }
    thread::adopt_first();
    server::connect();
    if SETTINGS.depth == Depth::Checks && thread::keeps_stacks() {
        depot::enable();
    }
    plugin.on_translation(translate::block);
    plugin.on_system_calls(system_calls::before, system_calls::after);
}
