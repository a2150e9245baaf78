//! Programs whose start-up makes threads.
//!
//! `fork` keeps one thread only. So such a program begins again, and is suspended before its own
//! constructors. If its libraries' constructors make threads, it is suspended before those too.

use super::runs;
use crate::environment::variable;
use crate::options::OPTIONS;
use crate::program::{self, FIRST_START, FirstStart, INVOCATION, pointers};

use crate::sys::{self, call};
use crate::{edge_map, fuzzer, output};
use alloc::ffi::CString;
use alloc::format;

use core::ffi::CStr;

const BEFORE_PROGRAM: &CStr = c"__MEMREZZ_FORK_EARLY";
/// Holds the two fields of [`FirstStart`].
const BEFORE_LIBRARIES: &CStr = c"__MEMREZZ_FORK_FIRST";

pub fn recall_first_start() {
    FIRST_START.set(variable(BEFORE_LIBRARIES).and_then(|value| {
        let (counters, is_harness) = str::from_utf8(value).ok()?.split_once(' ')?;
        Some(FirstStart { counters: counters.parse().ok()?, is_harness: is_harness.parse().ok()? })
    }));
}

pub fn is_wanted_before_program() -> bool {
    OPTIONS.fork_early || variable(BEFORE_PROGRAM).is_some()
}

pub fn restart_if_threaded() {
    const LINKS_OF_ONE_THREAD: u64 = 3;
    let mut tasks: libc::stat = sys::zeroed();
    call!(SYS_stat, c"/proc/self/task".as_ptr(), &raw mut tasks);
    let Some(original) = INVOCATION.as_ref().filter(|_| tasks.st_nlink > LINKS_OF_ONE_THREAD)
    else {
        return;
    };
    let setting = if FIRST_START.is_some() {
        output::fatal(format_args!("threads run before any constructor, and runs would lack them"))
    } else if is_wanted_before_program() {
        if let Some(channel) = fuzzer::channel() {
            runs::describe(&mut channel.hello);
        }
        format!("{}={} {}", name(BEFORE_LIBRARIES), edge_map::needed(), program::is_harness())
    } else {
        format!("{}=1", name(BEFORE_PROGRAM))
    };
    if let Some(channel) = fuzzer::channel() {
        channel.hello.modules.clear();
    }
    let setting = CString::new(setting).unwrap_or_default();
    let arguments = pointers(&original.arguments);
    let environment = pointers(original.environment.iter().chain([&setting]));
    original.return_to_folder();
    call!(SYS_execve, c"/proc/self/exe".as_ptr(), arguments.as_ptr(), environment.as_ptr());
    output::fatal(format_args!("start-up makes threads, and the program cannot be started again"))
}

fn name(variable: &CStr) -> &str {
    variable.to_str().unwrap_or_default()
}
