//! Serving AFL++'s tools, one run at a time.

mod audit;
mod comparisons;
mod handshake;
mod plugin;
mod stand_in;

pub use audit::Verdict;

use super::connection::{self, send};
use super::{edge_map, harness};
use crate::log::{Logger, Scratch};
use crate::report;
use crate::startup::variable;
use crate::sys::{peek, view};
use audit::Audit;
use comparisons::ComparisonMap;
use core::ffi::c_int;
use memrezz_abi::channel::{executor, flags};
use memrezz_abi::signal::Signals;
use plugin::Plugin;
use stand_in::StandIn;

/// Shared by the server and its workers.
pub struct Afl {
    pub executor: u32,
    /// AFL++'s segment for inputs that stay in memory.
    input: Option<usize>,
    plugin: Option<Plugin>,
    comparisons: Option<ComparisonMap>,
    stand_in: StandIn,
    pub audit: Audit,
    /// AFL++ has been told which process to kill if this run takes too long.
    pub is_announced: bool,
    follows_timeout: bool,
    /// The harness has returned -1.
    pub is_rejected: bool,
}

impl Afl {
    /// `None` if nobody listens.
    pub fn greet(scratch: *mut Scratch) -> Option<(*mut Self, Option<Logger>)> {
        let (executor, is_audited) = choose_executor();
        let comparisons = ComparisonMap::attach();
        let plugin = if comparisons.is_none() { Plugin::attach() } else { None };
        let logger = match (&plugin, &comparisons) {
            (Some(plugin), _) => Some(plugin.logger(scratch)),
            (None, Some(comparisons)) => Some(comparisons.logger(scratch)),
            (None, None) => None,
        };
        let input = handshake::greet(plugin.as_ref().map_or(0, Plugin::slots), &comparisons)?;
        let afl = connection::shared_memory::<Self>();
        let (stand_in, audit) = (StandIn::default(), Audit::new(is_audited));
        // SAFETY: the memory is fresh, and of this type's size.
        unsafe {
            afl.write(Self {
                executor,
                input,
                plugin,
                comparisons,
                stand_in,
                audit,
                is_announced: false,
                follows_timeout: false,
                is_rejected: false,
            });
        }
        Some((afl, logger))
    }

    pub fn input(&self) -> Option<&'static [u8]> {
        self.input.map(|address| view(address + size_of::<u32>(), peek::<u32>(address) as usize))
    }

    pub fn take_request(&mut self, request: u32) {
        (self.is_announced, self.follows_timeout) = (false, request != 0);
        self.is_rejected = false;
        self.audit.abandon();
    }

    pub fn flags(&self) -> u32 {
        let logs = match (&self.plugin, &self.comparisons) {
            (Some(plugin), _) => plugin.flags(),
            (None, Some(_)) => flags::LOG_COMPARISONS,
            (None, None) => 0,
        };
        // A run may end just as its stand-in is killed. The server must make a new one first.
        let needs_server = self.follows_timeout && self.executor == executor::SNAPSHOT;
        logs | if needs_server { flags::NEW_WORKER } else { 0 }
    }

    /// In the server, before it forks a worker.
    pub fn prepare_for_worker(&mut self) {
        if self.executor == executor::SNAPSHOT {
            self.stand_in.provide(core::mem::take(&mut self.follows_timeout));
        }
    }

    /// Once for each request, however many workers its run takes.
    pub fn announce(&mut self, worker: impl FnOnce() -> c_int) {
        if !core::mem::replace(&mut self.is_announced, true) {
            send(self.stand_in.id().unwrap_or_else(worker) as u32);
        }
    }

    /// Returns the worker's wait status, or `None` if AFL++ knows the worker's own id.
    pub fn await_worker(&mut self, worker: c_int) -> Option<c_int> {
        self.stand_in.await_worker(worker)
    }

    pub fn finish_run(&self, memory_novelty: Signals) {
        if self.is_rejected {
            hide_edges();
        } else if let Some(plugin) = &self.plugin {
            plugin.finish_run(memory_novelty);
        }
        if let Some(comparisons) = &self.comparisons {
            comparisons.finish_run();
        }
    }
}

/// AFL++ would take an empty map for a target with no instrumentation.
fn hide_edges() {
    let counters = edge_map::counters();
    counters.fill(0);
    counters[0] = 1;
}

/// Also returns whether snapshots must prove themselves.
fn choose_executor() -> (u32, bool) {
    let can_persist = harness::can_persist();
    match variable(c"MEMREZZ_EXECUTOR").unwrap_or_default() {
        b"" | b"auto" | b"persistent" if can_persist => (executor::PERSISTENT, false),
        b"" | b"auto" => (executor::SNAPSHOT, true),
        b"snapshot" => (executor::SNAPSHOT, false),
        b"fork" => (executor::FORK, false),
        b"persistent" => report::fatal(format_args!(
            "MEMREZZ_EXECUTOR=persistent needs LLVMFuzzerTestOneInput or __AFL_LOOP; unset it"
        )),
        _ => report::fatal(format_args!(
            "MEMREZZ_EXECUTOR must be auto, fork, snapshot or persistent"
        )),
    }
}
