//! The target's end of [`memrezz_abi::plugin`].

use crate::environment::variable;
use crate::{edge_map, fuzzer, modules, output, sys};
use core::mem::offset_of;
use memrezz_abi::channel::flags;
use memrezz_abi::edges::{Scanner, bucket};
use memrezz_abi::plugin::{Report, SHARED_VARIABLE, Shared};
use memrezz_abi::signal::Signals;
use memrezz_rt_core::connection::Log;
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
        fuzzer::has_pipes().then_some(())?;
        let descriptor = str::from_utf8(variable(SHARED_VARIABLE)?).ok()?.parse().ok()?;
        let Some(address) = sys::map_shared(size_of::<Shared>(), descriptor) else {
            output::fatal(format_args!("cannot map the memory of the plugin for AFL++"));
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
        let mut elements = 0;
        modules::for_each(|module| {
            edge_map::place_marks(module, elements, &mut shared.channel);
            elements += module.elements;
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

    pub fn log(&self) -> Log {
        let Shared { channel, seen, .. } = self.shared();
        (channel, seen)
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
        if novelty != Signals::NONE || order.flags & flags::LIST_KNOWN != 0 {
            channel.counters[..counters.len()].copy_from_slice(counters);
        }
        let is_marked = order.condition.holds(novelty)
            && order.required_edges.as_slice().iter().all(|required| {
                counters.get(required.edge as usize).copied().map(bucket) == Some(required.bucket)
            })
            && order.required_features.as_slice().iter().all(|required| {
                channel.features.as_slice().iter().any(|shown| shown.covers(required))
            });
        if order.hides_run != 0 {
            counters.fill(0);
        } else if order.hides_edges != 0 {
            edge_map::hide_edges();
        }
        // SAFETY: AFL++'s map stays attached, and AFL++ is waiting for this run.
        let slot = unsafe { &mut *self.slots }.get_mut(order.mark.slot as usize);
        if is_marked && let Some(slot) = slot {
            *slot = order.mark.count;
        }
        *report = Report { is_finished: 1, novelty: novelty.bits(), is_marked: is_marked.into() };
    }
}
