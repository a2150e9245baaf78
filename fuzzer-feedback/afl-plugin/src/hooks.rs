//! The functions that AFL++ calls. They are those that both 4.04c and 4.40c know.

use crate::novelty::{self, Novelty};
use crate::outbox::Outbox;
use crate::plugin::Plugin;
use crate::say;
use crate::settings::Settings;
use anyhow::Result;
use memrezz_abi::seen::SeenFeatures;
use memrezz_fuzzer_feedback::Connection;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

thread_local! {
    /// From when AFL++ loads the plugin until the target has started.
    static WAITING: Cell<Option<(Settings, Connection, &'static mut SeenFeatures)>> = Cell::default();
    /// Not behind AFL++'s data pointer, since other mutators ask for novelty without one.
    static PLUGIN: RefCell<Option<Plugin>> = RefCell::default();
    static OUTBOX: RefCell<Outbox> = RefCell::default();
}

/// AFL++ ignores what a plugin returns. Its exit handler ends the target.
fn or_stop<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        say(format_args!("error: {error:#}"));
        std::process::exit(1)
    })
}

/// For hooks that AFL++ calls only after it has started the target.
fn with_plugin<T>(work: impl FnOnce(&mut Plugin) -> T) -> Option<T> {
    if let Some((settings, target, seen)) = WAITING.take() {
        PLUGIN.set(Some(or_stop(Plugin::start(settings, target, seen))));
    }
    if_started(work)
}

fn if_started<T>(work: impl FnOnce(&mut Plugin) -> T) -> Option<T> {
    PLUGIN.with_borrow_mut(|plugin| plugin.as_mut().map(work))
}

/// # Safety
/// `name` is a C string that outlives the result.
unsafe fn path<'a>(name: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).as_ref()
}

#[unsafe(no_mangle)]
extern "C" fn afl_custom_init(afl: *mut c_void, seed: c_uint) -> *mut c_void {
    let settings = or_stop(Settings::read(seed.into()));
    let (target, seen) = or_stop(Connection::new(&settings.strategy, settings.slots));
    let (name, value) = target.variable();
    // SAFETY: `afl-fuzz` has one thread.
    unsafe { std::env::set_var(name, value) };
    WAITING.set(Some((settings, target, seen)));
    novelty::publish();
    afl
}

/// The one hook before every run.
#[unsafe(no_mangle)]
unsafe extern "C" fn afl_custom_post_process(
    _: *mut c_void,
    input: *mut u8,
    len: usize,
    output: &mut *mut u8,
) -> usize {
    OUTBOX.with_borrow_mut(|outbox| outbox.restore(input));
    // SAFETY: AFL++ passes a buffer of that length.
    let bytes = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(input, len) } };
    with_plugin(|plugin| plugin.before_run(bytes));
    *output = input;
    len
}

#[unsafe(no_mangle)]
unsafe extern "C" fn afl_custom_queue_new_entry(
    _: *mut c_void,
    name: *const c_char,
    _parent: *const c_char,
) -> u8 {
    // SAFETY: AFL++ passes a file's name.
    if_started(|plugin| plugin.last_input_was_kept(unsafe { path(name) }));
    let has_changed_file = false;
    has_changed_file.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn afl_custom_queue_get(_: *mut c_void, name: *const c_char) -> u8 {
    // SAFETY: AFL++ passes a file's name.
    with_plugin(|plugin| plugin.allows_turn(unsafe { path(name) })).unwrap_or(true).into()
}

#[unsafe(no_mangle)]
extern "C" fn afl_custom_fuzz_count(_: *mut c_void, _input: *const u8, _len: usize) -> u32 {
    with_plugin(Plugin::inputs_due).unwrap_or(0)
}

/// Its "mutants" are entries that wait for their deep checks, and the inputs of the searches.
#[unsafe(no_mangle)]
extern "C" fn afl_custom_fuzz(
    _: *mut c_void,
    input: *mut u8,
    _len: usize,
    output: &mut *mut u8,
    _donor: *mut u8,
    _donor_len: usize,
    most: usize,
) -> usize {
    let lend = |next: &[u8]| OUTBOX.with_borrow_mut(|outbox| outbox.lend(next, most));
    let len;
    (*output, len) = with_plugin(|it| lend(or_stop(it.next_input(most)))).unwrap_or((input, 0));
    len
}

#[unsafe(no_mangle)]
extern "C" fn afl_custom_deinit(_: *mut c_void) {
    if_started(Plugin::finish);
}

#[unsafe(no_mangle)]
extern "C" fn memrezz_afl_last_run_v1(novelty: &mut Novelty) {
    if let Some(last) = if_started(Plugin::novelty) {
        *novelty = last;
    }
}
