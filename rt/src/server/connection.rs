//! Finding the fuzzer that started this process, and greeting it.

use super::input::InputFile;
use super::{edge_map, harness};
use crate::log::{Logger, Scratch};
use crate::startup::variable;
use crate::sync::Setting;
use crate::sys::{self, call, view};
use crate::tokens::SANITIZER;
use crate::{modules, report};
use memrezz_abi::afl;
use memrezz_abi::channel::*;
use memrezz_abi::knowledge::Knowledge;
use memrezz_abi::module::Feedback;

static IS_OFFERED: Setting<Option<bool>> = Setting::new(None);
static CHANNEL: Setting<*mut Channel> = Setting::new(core::ptr::null_mut());

/// Zeroed memory that stays shared across `fork`.
pub fn shared_memory<T>() -> *mut T {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    let address = sys::map(size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE, flags, -1);
    address.unwrap_or_else(|| report::fatal(format_args!("the fork server is out of memory")))
        as *mut T
}

pub fn is_offered() -> bool {
    IS_OFFERED.unwrap_or_else(|| {
        // A program that the target starts inherits the variable, but not the descriptor.
        if variable(CHANNEL_VARIABLE).is_some() && call!(SYS_fcntl, STATUS_FD, libc::F_GETFD) >= 0 {
            let address = sys::map(
                size_of::<Channel>(),
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                CHANNEL_FD,
            );
            CHANNEL.set(address.unwrap_or(0) as *mut Channel);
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

pub fn send(word: u32) -> bool {
    sys::write_all(STATUS_FD, &word.to_ne_bytes())
}

/// Returns the logger, and the input's file unless the input stays in memory.
pub fn greet_memrezz(
    channel: &'static mut Channel,
    scratch: *mut Scratch,
) -> (Logger, Option<InputFile>) {
    channel.hello.version = memrezz_abi::VERSION;
    if channel.setup.version != memrezz_abi::VERSION {
        report::fatal(format_args!("another version of MemRezz built this program; rebuild it"));
    }
    let Some(knowledge) =
        sys::map(size_of::<Knowledge>(), libc::PROT_READ, libc::MAP_SHARED, KNOWLEDGE_FD)
    else {
        report::fatal(format_args!("cannot map the campaign's filters"));
    };
    [CHANNEL_FD, KNOWLEDGE_FD].into_iter().for_each(sys::close);
    let file = (!harness::takes_input_from_memory()).then(|| {
        InputFile::new(&channel.setup)
            .unwrap_or_else(|| report::fatal(format_args!("cannot open the input file")))
    });
    let (hello, feedback) = (&mut channel.hello, modules::feedback());
    (hello.sanitizer, hello.feedback) = (*SANITIZER as u32, feedback as u32);
    hello.edges = edge_map::counters().len() as u32;
    harness::describe(hello);
    modules::for_each(|module| {
        let words = view(module.dictionary as usize, module.dictionary_bytes);
        if words.len() <= hello.dictionary.room() {
            words.iter().for_each(|&byte| hello.dictionary.push(byte));
        }
    });
    if !super::is_debugged()
        && let Some(nowhere) = sys::open(c"/dev/null", libc::O_WRONLY)
    {
        call!(SYS_dup2, nowhere, libc::STDOUT_FILENO);
        call!(SYS_dup2, nowhere, libc::STDERR_FILENO);
        sys::close(nowhere);
    }
    send(0);
    let (knowledge, logs_addresses) = (&view(knowledge, 1)[0], feedback == Feedback::Address);
    (Logger { channel, knowledge, scratch, logs_addresses, flags: 0 }, file)
}
