//! The target's end of [`memrezz_abi::plugin`].

use crate::log::{Logger, Scratch};
use crate::server::edge_map;
use crate::startup::variable;
use crate::sys::{self, call};
use crate::{modules, report};
use core::mem::offset_of;
use memrezz_abi::channel::STATUS_FD;
use memrezz_abi::edges::{Scanner, bucket};
use memrezz_abi::module::Feedback;
use memrezz_abi::plugin::{Report, SHARED_VARIABLE, Shared};
use memrezz_abi::signal::Signals;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Plugin {
    shared: *mut Shared,
    /// The part of AFL++'s map after the edges.
    slots: *mut [u8],
    scanner: Scanner,
}

impl Plugin {
    /// `None` also if the versions differ, which the plugin will report.
    pub fn attach() -> Option<Self> {
        // A program that the target starts inherits the variable, but not the descriptors.
        (call!(SYS_fcntl, STATUS_FD, libc::F_GETFD) >= 0).then_some(())?;
        let descriptor = str::from_utf8(variable(SHARED_VARIABLE)?).ok()?.parse().ok()?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let Some(address) = sys::map(size_of::<Shared>(), access, libc::MAP_SHARED, descriptor)
        else {
            report::fatal(format_args!("cannot map the memory of the plugin for AFL++"));
        };
        sys::close(descriptor);
        let seen = address + offset_of!(Shared, seen)..address + size_of::<Shared>();
        sys::protect(seen, libc::PROT_READ);

        let mut plugin =
            Self { shared: address as *mut Shared, slots: &mut [], scanner: Scanner::fastest() };
        let shared = plugin.shared();
        shared.runtime_version = memrezz_abi::VERSION;
        (shared.plugin_version == memrezz_abi::VERSION).then_some(())?;
        plugin.slots = edge_map::after_counters(shared.slots as usize);
        shared.channel.hello.feedback = modules::feedback() as u32;
        shared.channel.hello.edges = edge_map::counters().len() as u32;
        shared.target_identity = 0;
        modules::for_each(|module| {
            let shape = [module.edges, module.sites, module.feedback].map(u32::to_le_bytes);
            let seed = shared.target_identity ^ module.identity;
            shared.target_identity = xxh3_64_with_seed(shape.as_flattened(), seed);
        });
        Some(plugin)
    }

    fn shared(&self) -> &'static mut Shared {
        // SAFETY: the mapping lasts for ever, and the plugin writes it only between runs.
        unsafe { &mut *self.shared }
    }

    pub fn logger(&self, scratch: *mut Scratch) -> Logger {
        let Shared { channel, seen, .. } = self.shared();
        let logs_addresses = modules::feedback() == Feedback::Address;
        Logger { channel, seen, scratch, logs_addresses, flags: 0 }
    }

    pub fn slots(&self) -> usize {
        self.shared().slots as usize
    }

    pub fn flags(&self) -> u32 {
        self.shared().order.flags
    }

    pub fn finish_run(&self, mut novelty: Signals) {
        let Shared { order, report, channel, seen, .. } = self.shared();
        let counters = edge_map::counters();
        if self.scanner.has_novelty(counters, &seen.edges) {
            novelty |= Signals::EDGE;
        }
        if novelty != Signals::NONE {
            channel.counters[..counters.len()].copy_from_slice(counters);
        }
        let is_marked = order.condition.holds(novelty)
            && order.required_edges.as_slice().iter().all(|required| {
                counters.get(required.edge as usize).copied().map(bucket) == Some(required.bucket)
            })
            && order.required_features.as_slice().iter().all(|required| {
                channel.features.as_slice().iter().any(|shown| shown.covers(required))
            });
        if order.hides_edges != 0 {
            super::hide_edges();
        }
        // SAFETY: AFL++'s map stays attached, and AFL++ is waiting for this run.
        let slot = unsafe { &mut *self.slots }.get_mut(order.mark.slot as usize);
        if is_marked && let Some(slot) = slot {
            *slot = order.mark.count;
        }
        *report = Report { is_finished: 1, novelty: novelty.bits(), is_marked: is_marked.into() };
    }
}
