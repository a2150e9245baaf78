//! The functions that AFL++ calls. They are those that both 4.04c and 4.40c know.

use crate::guide::Guide;
use crate::news::{self, News};
use crate::settings::Settings;
use crate::{link, say};
use anyhow::Result;
use memrezz_abi::plugin::Link;
use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Default)]
struct Plugin {
    /// From when AFL++ loads the plugin until the target has started.
    waiting: Option<(Settings, &'static mut Link)>,
    guide: Option<Guide>,
}

thread_local! {
    /// Not behind AFL++'s data pointer, since other mutators ask for news without one.
    static PLUGIN: RefCell<Plugin> = RefCell::default();
}

/// AFL++ ignores what a plugin returns. Its exit handler ends the target.
fn or_stop<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        say(format_args!("error: {error:#}"));
        std::process::exit(1)
    })
}

/// For hooks that AFL++ calls only after it has started the target.
fn with_guide<T>(work: impl FnOnce(&mut Guide) -> T) -> Option<T> {
    if let Some((settings, link)) = PLUGIN.with_borrow_mut(|plugin| plugin.waiting.take()) {
        let guide = or_stop(Guide::start(settings, link));
        PLUGIN.with_borrow_mut(|plugin| plugin.guide = Some(guide));
    }
    if_started(work)
}

fn if_started<T>(work: impl FnOnce(&mut Guide) -> T) -> Option<T> {
    PLUGIN.with_borrow_mut(|plugin| plugin.guide.as_mut().map(work))
}

/// # Safety
/// `name` is a C string that outlives the result.
unsafe fn path<'a>(name: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).as_ref()
}

#[unsafe(no_mangle)]
extern "C" fn afl_custom_init(afl: *mut c_void, _seed: c_uint) -> *mut c_void {
    let settings = or_stop(Settings::read());
    let link = or_stop(link::offer(settings.slots));
    PLUGIN.with_borrow_mut(|plugin| plugin.waiting = Some((settings, link)));
    news::publish();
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
    // SAFETY: AFL++ passes a buffer of that length.
    let bytes = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(input, len) } };
    with_guide(|guide| guide.before_run(bytes));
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
    if_started(|guide| guide.last_input_was_kept(unsafe { path(name) }));
    let has_changed_file = false;
    has_changed_file.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn afl_custom_queue_get(_: *mut c_void, name: *const c_char) -> u8 {
    // SAFETY: AFL++ passes a file's name.
    with_guide(|guide| guide.allows_turn(unsafe { path(name) })).unwrap_or(true).into()
}

#[unsafe(no_mangle)]
extern "C" fn afl_custom_deinit(_: *mut c_void) {
    if_started(Guide::finish);
}

#[unsafe(no_mangle)]
extern "C" fn memrezz_afl_last_run_v1(news: &mut News) {
    if let Some(last) = if_started(Guide::news) {
        *news = last;
    }
}
