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
use memrezz_rt_core::environment::Strings;
use memrezz_rt_core::options::OPTIONS;
use memrezz_rt_core::output::{fatal, warn};
use memrezz_rt_core::report::depot;
use memrezz_rt_core::sys::{self, c_string, view};
use memrezz_rt_core::{created_files, evidence, fuzzer};
use qemu::{Plugin, Shape};
use settings::SETTINGS;
use std::ffi::c_int;

unsafe extern "C" {
    static environ: Strings;
}

/// QEMU calls this before it loads the program.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn qemu_plugin_install(plugin: Plugin, _: usize, count: c_int, list: usize) -> c_int {
    sys::close(PLUGIN_FD);
    // SAFETY: QEMU never changes its own variables. The guest gets a copy.
    memrezz_rt_core::initialize(unsafe { environ }, false);
    // A program that would get no checks is refused before QEMU starts.
    evidence::note_checks();
    if !Shape::learn() {
        fatal(format_args!("this QEMU describes accesses in a new way; use version 7.2 or 10.0"));
    }
    let own = |&text| &*c_string(text).to_string_lossy().into_owned().leak();
    settings::read(view(list, count as usize).iter().map(own));
    if OPTIONS.detect_leaks == Some(true) {
        warn(format_args!("ignoring `detect_leaks`: leaks are not found under emulation"));
    }
    memrezz_rt_core::options::warn_of_unemulated();
    thread::adopt_first();
    if let Some(channel) = fuzzer::channel() {
        feedback::edges::count_into(&mut channel.counters);
    } else {
        created_files::start_tracking(false);
        evidence::note_ready();
    }
    if SETTINGS.depth == Depth::Checks && thread::keeps_stacks() {
        depot::enable();
    }
    plugin.on_translation(translate::block);
    plugin.on_system_calls(system_calls::before, system_calls::after);
    0
}
