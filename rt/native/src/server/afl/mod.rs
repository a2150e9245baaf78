//! Serving AFL++'s tools, one run at a time.

mod audit;
mod comparisons;
pub mod deep;
mod handshake;
mod plugin;
mod proxy;

pub use audit::Verdict;

use crate::environment::variable;
use crate::fuzzer::{self, send};
use crate::sys::{peek, view};
use crate::{edge_map, output, program};
use audit::Audit;
use comparisons::ComparisonMap;
use core::ffi::c_int;
use memrezz_abi::channel::{executor, flags};
use memrezz_abi::signal::Signals;
use memrezz_rt_core::connection::Connection;
use plugin::Plugin;
use proxy::Proxy;

/// Shared by the server and its workers.
pub struct Afl {
    pub executor: u32,
    /// AFL++'s segment for inputs that stay in memory.
    input: Option<usize>,
    plugin: Option<Plugin>,
    comparisons: Option<ComparisonMap>,
    pub proxy: Proxy,
    pub audit: Audit,
    /// AFL++ has been told which process to kill if this run takes too long.
    pub is_announced: bool,
    follows_timeout: bool,
    /// The harness has returned -1.
    pub is_rejected: bool,
    /// The request has had its deep checks.
    pub is_checked_deeply: bool,
}

impl Afl {
    /// `None` if nobody listens.
    pub fn greet() -> Option<(*mut Self, Connection)> {
        let (executor, is_audited) = choose_executor();
        let comparisons = ComparisonMap::attach();
        let plugin = if comparisons.is_none() { Plugin::attach() } else { None };
        let log = plugin.as_ref().map(Plugin::log);
        let log = log.or_else(|| comparisons.as_ref().map(ComparisonMap::log));
        let input = handshake::greet(plugin.as_ref().map_or(0, Plugin::slots), &comparisons)?;
        let afl = fuzzer::shared_memory::<Self>();
        let (proxy, audit) = (Proxy::default(), Audit::new(is_audited));
        // SAFETY: the memory is fresh, and of this type's size.
        unsafe {
            afl.write(Self {
                executor,
                input,
                plugin,
                comparisons,
                proxy,
                audit,
                is_announced: false,
                follows_timeout: false,
                is_rejected: false,
                is_checked_deeply: false,
            });
        }
        Some((afl, Connection::new(executor, log, None)))
    }

    pub fn input(&self) -> Option<&'static [u8]> {
        self.input.map(|address| view(address + size_of::<u32>(), peek::<u32>(address) as usize))
    }

    pub fn take_request(&mut self, request: u32) {
        (self.is_announced, self.follows_timeout) = (false, request != 0);
        (self.is_rejected, self.is_checked_deeply) = (false, false);
        self.audit.abandon();
    }

    pub fn flags(&self) -> u32 {
        let order = self.plugin.as_ref().map(Plugin::flags);
        if !self.is_checked_deeply
            && self.comparisons.is_none()
            && let deep @ 1.. = deep::flags_for(order)
        {
            return deep;
        }
        let logs = match (order, &self.comparisons) {
            (Some(order), _) => order & !flags::DEEP,
            (None, Some(_)) => flags::LOG_COMPARISONS,
            (None, None) => 0,
        };
        // A run may end just as its proxy is killed. The server must make a new one first.
        let needs_server = self.follows_timeout && self.executor == executor::SNAPSHOT;
        logs | if needs_server { flags::NEW_WORKER } else { 0 }
    }

    /// In the server, before it forks a worker.
    pub fn prepare_for_worker(&mut self) {
        if self.executor == executor::SNAPSHOT {
            self.proxy.provide(core::mem::take(&mut self.follows_timeout));
        }
    }

    /// Once for each request, however many workers its run takes.
    pub fn announce(&mut self, worker: impl FnOnce() -> c_int) {
        if !core::mem::replace(&mut self.is_announced, true) {
            send(self.proxy.0.unwrap_or_else(worker) as u32);
        }
    }

    pub fn finish_run(&self, memory_novelty: Signals) {
        if self.is_rejected {
            edge_map::hide_edges();
        } else if let Some(plugin) = &self.plugin {
            plugin.finish_run(memory_novelty);
        }
        if let Some(comparisons) = &self.comparisons {
            comparisons.finish_run();
        }
    }
}

/// Also returns whether snapshots must prove themselves.
fn choose_executor() -> (u32, bool) {
    let can_persist = program::can_persist();
    match variable(c"MEMREZZ_EXECUTOR").unwrap_or_default() {
        b"" | b"auto" | b"persistent" if can_persist => (executor::PERSISTENT, false),
        b"" | b"auto" => (executor::SNAPSHOT, true),
        b"snapshot" => (executor::SNAPSHOT, false),
        b"fork" => (executor::FORK, false),
        b"persistent" => output::fatal(format_args!(
            "MEMREZZ_EXECUTOR=persistent needs LLVMFuzzerTestOneInput or __AFL_LOOP; unset it"
        )),
        _ => output::fatal(format_args!(
            "MEMREZZ_EXECUTOR must be auto, fork, snapshot or persistent"
        )),
    }
}
