//! Lets workers inherit translated code.
//!
//! A worker lists the blocks that it had to translate. The server then has the guest jump to each,
//! and signals itself while QEMU translates it. QEMU looks for signals before it enters a block, so
//! the block is kept without having run.

use super::clock;
use crate::modules;
use memrezz_abi::emulation::{Order, TRANSLATED_SIGNAL};
use memrezz_rt_core::fuzzer::{self, shared_memory};
use memrezz_rt_core::sync::Lock;
use memrezz_rt_core::sys::call;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::time::Duration;

/// An order to the guest library, with its arguments.
pub type Task = (Order, [usize; 2]);

const MOST_LISTED: usize = 1 << 18;
/// The fuzzer waits only so long for a request, so the server translates no more during one.
const BUDGET: usize = 2000;
/// More than a translation takes.
const TIME_FOR_EACH: Duration = Duration::from_micros(100);

static STATE: Lock<State> = Lock::new(State {
    translated: FxHashSet::with_hasher(FxBuildHasher),
    list: None,
    is_worker: false,
    awaited: None,
    has_handler: false,
    budget: BUDGET,
});

/// Shared with the workers.
struct List {
    len: usize,
    blocks: [usize; MOST_LISTED],
}

struct State {
    /// In the server.
    translated: FxHashSet<usize>,
    list: Option<&'static mut List>,
    is_worker: bool,
    /// The block that the guest has been sent to.
    awaited: Option<usize>,
    /// Whether the guest has its handler for the signal in place of the program's.
    has_handler: bool,
    budget: usize,
}

pub fn share() {
    // SAFETY: zeroes are an empty list, and the server uses it only while it has no worker.
    STATE.lock().list = unsafe { shared_memory::<List>().as_mut() };
}

pub fn start_listing() {
    STATE.lock().is_worker = true;
}

pub fn renew_budget() {
    STATE.lock().budget = BUDGET;
}

/// QEMU is translating the block at `address`.
pub fn note(address: usize) {
    if !fuzzer::is_present() {
        return;
    }
    clock::excuse(TIME_FOR_EACH);
    let state = &mut *STATE.lock();
    if !state.is_worker {
        state.translated.insert(address);
        if state.awaited.take_if(|awaited| *awaited == address).is_some() {
            call!(SYS_tgkill, call!(SYS_getpid), call!(SYS_gettid), TRANSLATED_SIGNAL);
        }
    } else if let Some(list) = &mut state.list
        && let Some(free) = list.blocks.get_mut(list.len)
    {
        *free = address;
        list.len += 1;
    }
}

/// What the server's guest is to do next, if anything.
pub fn next_task() -> Option<Task> {
    let state = &mut *STATE.lock();
    let list = state.list.as_mut()?;
    while state.budget > 0 && list.len > 0 {
        list.len = list.len.min(MOST_LISTED) - 1;
        let block = list.blocks[list.len];
        // A library that a run has loaded is not in the server, nor is code that a run has made.
        let is_here = modules::at(block).is_some_and(|module| !module.path.is_empty());
        if is_here && !state.translated.contains(&block) {
            (state.awaited, state.has_handler) = (Some(block), true);
            state.budget -= 1;
            return Some((Order::Translate, [block, 0]));
        }
    }
    let mask = 1 << (TRANSLATED_SIGNAL - 1);
    std::mem::take(&mut state.has_handler).then_some((Order::ResetSignals, [mask, 0]))
}
