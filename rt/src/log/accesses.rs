//! Turns loads and stores into features, and lists those that the campaign lacks.

use super::{Logger, WANTED, frames, wanting};
use crate::heap::{self, space};
use crate::{check, modules, threads};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::flags;
use memrezz_abi::feature::{Feature, Kind, closeness, offset_class};
use memrezz_abi::knowledge::{MAX_SITES, MUTED};
use memrezz_abi::signal::Signals;
use memrezz_abi::symbols::unpack_shape;

#[inline(always)]
fn flag(is_store: bool) -> u32 {
    if is_store { flags::LOG_STORES } else { flags::LOG_LOADS }
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_check_and_log(address: usize, shape: u32, site: u32) {
    let (size, is_store) = unpack_shape(shape);
    check::check_access(address, shape);
    log(address, size, site, is_store, None);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log(address: usize, size: usize, site: u32, is_store: u32) {
    log(address, size, site, is_store != 0, None);
}

#[unsafe(no_mangle)]
extern "C" fn __memrezz_log_within(
    address: usize,
    size: usize,
    site: u32,
    is_store: u32,
    object: usize,
    object_size: usize,
) {
    log(address, size, site, is_store != 0, Some(object..object + object_size));
}

#[inline(always)]
fn object_at(address: usize) -> Option<Range<usize>> {
    if space::contains(address) {
        heap::object_at(address)
    } else if threads::is_main_stack(address) {
        frames::object_at(address)
    } else {
        modules::indexed_global_at(address)
    }
}

/// Most sites touch the same address again and again, so the test for that is all that is inline.
#[inline(always)]
fn log(address: usize, size: usize, site: u32, is_store: bool, object: Option<Range<usize>>) {
    if let Some(logger) = wanting(flag(is_store)) {
        let scratch = logger.scratch();
        let digest =
            scratch.epoch ^ (address ^ size.rotate_right(17) ^ (site as usize) << 35) as u64;
        let last = &mut scratch.last_accesses[site as usize % (1 << 11)];
        if core::mem::replace(last, digest) != digest {
            logger.log(address, size, site, is_store, object.unwrap_or(0..0));
        }
    }
}

impl Logger {
    /// `object` is empty unless the compiler knows it.
    #[inline(never)]
    fn log(&self, address: usize, size: usize, site: u32, is_store: bool, object: Range<usize>) {
        let feature = |kind, value: u64| Feature::new(kind, site, is_store, value);
        if self.logs_addresses {
            return self.consider(feature(Kind::Address, address as u64));
        }
        let end = address.wrapping_add(size);
        let holds_access =
            |object: &Range<usize>| object.start <= address && address < end && end <= object.end;
        let object = if object.is_empty() { object_at(address) } else { Some(object) };
        let Some(object) = object.filter(holds_access) else { return };
        self.consider(feature(Kind::NearEnd, closeness(object.end - end).into()));
        self.consider(feature(Kind::NearStart, closeness(address - object.start).into()));
        let coarseness = self.knowledge.sites[site as usize % MAX_SITES].coarseness;
        if coarseness < MUTED {
            // The last byte's offset shows a longer copy as well as a further index.
            self.consider(feature(Kind::Offset, offset_class(end - 1 - object.start, coarseness)));
        }
    }

    #[inline(always)]
    fn consider(&self, feature: Feature) {
        let is_new = self.knowledge.lacks(&feature);
        if is_new || self.flags & flags::LIST_KNOWN != 0 {
            self.note(feature, is_new);
        }
    }

    #[inline(never)]
    fn note(&self, feature: Feature, is_new: bool) {
        if is_new {
            let news = &self.scratch().news;
            news.store(news.load(Relaxed) | Signals::of_access(feature.is_store()).bits(), Relaxed);
        }
        if self.flags & flags::INSPECT == 0 {
            // One new feature is all that screening asks about.
            WANTED.fetch_and(!flag(feature.is_store()) as u8, Relaxed);
            return;
        }
        let (list, listed, key) =
            (&mut self.channel().features, &mut self.scratch().listed, feature.key());
        let place = &mut listed[(key as usize + usize::from(feature.is_store())) % (1 << 16)];
        match list.as_mut_slice().get_mut(usize::from(*place)) {
            Some(earlier) if earlier.key() == key && earlier.is_store() == feature.is_store() => {
                earlier.value = earlier.value.max(feature.value);
            }
            _ => {
                *place = list.as_slice().len() as u16;
                list.push(feature);
            }
        }
    }
}
