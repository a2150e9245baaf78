//! Finding the fuzzer that started this process, and greeting it.

use super::input::InputFile;
use super::{early, edge_map, harness};
use crate::log::{Logger, Scratch};
use crate::metadata::SANITIZER;
use crate::startup::variable;
use crate::sync::Setting;
use crate::{leaks, modules, report, sys};
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::afl;
use memrezz_abi::channel::*;
use memrezz_abi::module::Feedback;
use memrezz_rt_core::channel as link;

pub use link::{send, shared_memory};

static IS_OFFERED: Setting<Option<bool>> = Setting::new(None);
static CHANNEL: Setting<*mut Channel> = Setting::new(core::ptr::null_mut());

pub fn is_offered() -> bool {
    IS_OFFERED.unwrap_or_else(|| {
        if variable(CHANNEL_VARIABLE).is_some() {
            CHANNEL.set(link::map());
        }
        let is_offered = !CHANNEL.is_null() || variable(afl::MAP_VARIABLE).is_some();
        IS_OFFERED.set(Some(is_offered));
        is_offered
    })
}

/// `None` unless the fuzzer is `memrezz-fuzz`.
pub fn channel() -> Option<&'static mut Channel> {
    // SAFETY: the mapping lasts for ever, and the fuzzer writes it only between requests.
    unsafe { CHANNEL.as_mut() }
}

/// Fills in the greeting, from the modules that have been loaded.
pub fn describe() {
    let Some(Channel { hello, .. }) = channel() else { return };
    (hello.sanitizer, hello.feedback) = (*SANITIZER as u32, modules::feedback() as u32);
    hello.edges = edge_map::counters().len() as u32;
    hello.identity = modules::identity();
    hello.checks_leaks = leaks::is_wanted().into();
    harness::describe(hello);
    modules::for_each_dictionary(|words| hello.dictionary.extend(words));
}

/// Has the current run's time count from so long after now.
pub fn restart_clock(nanoseconds: u64) {
    if let Some(channel) = channel() {
        channel.progress.started.store(sys::monotonic_nanoseconds() + nanoseconds, Relaxed);
    }
}

/// Returns the logger, and the input's file unless the input stays in memory.
pub fn greet_memrezz(
    channel: &'static mut Channel,
    scratch: *mut Scratch,
) -> (Logger, Option<InputFile>) {
    let seen = link::accept(channel);
    let file = (!harness::takes_input_from_memory()).then(|| {
        InputFile::new(&channel.setup)
            .unwrap_or_else(|| report::fatal(format_args!("cannot open the input file")))
    });
    if early::FORESEEN.is_none() {
        describe();
    }
    if !super::is_debugged() {
        link::silence_program();
    }
    send(0);
    let logs_addresses = channel.hello.feedback == Feedback::Address as u32;
    (Logger { channel, seen, scratch, logs_addresses, flags: 0 }, file)
}
