//! The fuzzer's end of [`memrezz_abi::plugin`], for a target that runs under AFL++'s protocol.

use crate::run::Run;
use crate::strategy::Strategy;
use anyhow::{Context, Result, ensure};
use memrezz_abi::VERSION;
use memrezz_abi::channel::{Channel, MAX_EDGES, flags};
use memrezz_abi::module::Feedback;
use memrezz_abi::plugin::{Order, Report, SHARED_VARIABLE, Shared};
use memrezz_abi::seen::SeenFeatures;
use std::io;

/// The memory and its descriptor last as long as the process.
pub struct Connection {
    pub order: &'static mut Order,
    pub channel: &'static mut Channel,
    /// Set once the target has started.
    pub identity: &'static mut u64,
    /// The flags of a logged run, or 0 if the strategy needs no log.
    pub log_flags: u32,
    report: &'static mut Report,
    version: &'static mut u32,
    descriptor: i32,
}

impl Connection {
    /// Call before the target starts. It will add `slots` bytes to its edge map, for marks.
    pub fn new(strategy: &Strategy, slots: u32) -> Result<(Self, &'static mut SeenFeatures)> {
        let (descriptor, shared) =
            map().context("cannot create shared memory; check `ulimit -v`, `-f` and `-n`")?;
        (shared.plugin_version, shared.slots) = (VERSION, slots);
        let Shared { order, channel, target_identity, report, runtime_version, seen, .. } = shared;
        let (identity, version) = (target_identity, runtime_version);
        let logs = strategy.log_flags();
        let log_flags = if logs == 0 { 0 } else { logs | flags::INSPECT };
        Ok((Self { order, channel, identity, log_flags, report, version, descriptor }, seen))
    }

    /// The name and value that the target needs in its environment.
    pub fn variable(&self) -> (String, String) {
        (SHARED_VARIABLE.to_string_lossy().into(), self.descriptor.to_string())
    }

    /// Call once the target has started. Returns the kind of feedback that it gives.
    pub fn vet_target(&self) -> Result<Feedback> {
        let version = *self.version;
        ensure!(
            version != 0,
            "the target did not answer the plugin; build it with this MemRezz's memrezz-cc. \
             With AFL++, do not set AFL_NO_FORKSRV; with LibAFL, give it the observer's variable"
        );
        ensure!(
            version == VERSION,
            "the plugin and the target's runtime are of different versions ({VERSION} and \
             {version}); rebuild the target, or take the plugin from the MemRezz that built it"
        );
        let feedback = Feedback::from_number(self.channel.hello.feedback).unwrap_or(Feedback::None);
        ensure!(
            feedback != Feedback::None || self.log_flags == 0,
            "the target was built with MEMREZZ_FEEDBACK=none, so it logs no loads or stores; \
             rebuild it, or use the strategy e (with AFL++, MEMREZZ_STRATEGY=e)"
        );
        Ok(feedback)
    }

    /// `None` if the last run did not finish, or its report has been taken.
    pub fn take_report(&mut self) -> Option<Report> {
        Some(std::mem::take(self.report)).filter(|report| report.is_finished != 0)
    }

    /// Gives `run` the edges of the reported run. The target copies them only if they may be wanted.
    pub fn read_hits(&mut self, report: Report, run: &mut Run) {
        if report.novelty != 0 || self.order.flags & flags::LIST_KNOWN != 0 {
            let edges = MAX_EDGES.min(self.channel.hello.edges as usize);
            run.drain_counters(&mut self.channel.counters[..edges]);
        }
    }
}

fn map() -> io::Result<(i32, &'static mut Shared)> {
    let (len, access) = (size_of::<Shared>(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: a new file and a new mapping disturb nothing, and `Shared` is valid when zeroed.
    unsafe {
        let descriptor = libc::memfd_create(c"memrezz-afl".as_ptr(), 0);
        if descriptor < 0 || libc::ftruncate(descriptor, len as i64) != 0 {
            return Err(io::Error::last_os_error());
        }
        match libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, descriptor, 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            address => Ok((descriptor, &mut *address.cast())),
        }
    }
}
