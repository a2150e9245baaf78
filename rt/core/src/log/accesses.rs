//! Turns loads and stores into features, and lists those that the campaign lacks.

use super::logger::{Logger, WANTED, wanting};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use memrezz_abi::channel::flags;
use memrezz_abi::domain::Domain;
use memrezz_abi::feature::{Feature, closeness, offset_class};
use memrezz_abi::seen::MUTED;
use memrezz_abi::signal::Signals;
use memrezz_abi::sites::MAX_SITES;

/// The logger, if this run wants the access and the site's last one was another. Most sites touch
/// the same address again and again, so this test is all that callers need have inline.
#[inline(always)]
pub fn wanting_access(
    address: usize,
    size: usize,
    site: u32,
    is_store: bool,
) -> Option<&'static Logger> {
    let logger = wanting(flags::to_log(Signals::of_access(is_store)) | flags::LOG_DISTANCES)?;
    let scratch = logger.scratch();
    let digest = scratch.epoch ^ (address ^ size.rotate_right(17) ^ (site as usize) << 35) as u64;
    let last = &mut scratch.last_accesses[site as usize % (1 << 11)];
    (core::mem::replace(last, digest) != digest).then_some(logger)
}

impl Logger {
    /// `object` finds the object that holds `address`.
    #[inline(always)]
    pub fn log(
        &self,
        address: usize,
        size: usize,
        site: u32,
        is_store: bool,
        object: impl FnOnce() -> Option<Range<usize>>,
    ) {
        let feature = |domain, value: u64| Feature::new(domain, site, is_store, value);
        if self.logs_addresses {
            return self.consider(feature(Domain::Address, address as u64));
        }
        let end = address.wrapping_add(size);
        let holds_access =
            |object: &Range<usize>| object.start <= address && address < end && end <= object.end;
        let Some(object) = object().filter(holds_access) else { return };
        self.consider(feature(Domain::NearEnd, closeness(object.end - end).into()));
        self.consider(feature(Domain::NearStart, closeness(address - object.start).into()));
        // The last byte's offset shows a longer copy as well as a further index.
        self.log_offset(end - 1 - object.start, site, is_store);
    }

    #[inline(always)]
    pub fn log_offset(&self, offset: usize, site: u32, is_store: bool) {
        self.log_member(Domain::Offset, offset, site, is_store);
    }

    /// For a domain with a set for each site. Applies the site's coarseness to `member`.
    #[inline(always)]
    pub fn log_member(&self, domain: Domain, member: usize, site: u32, is_store: bool) {
        let coarseness = self.seen.sites[site as usize % MAX_SITES].coarseness;
        if coarseness < MUTED {
            self.consider(Feature::new(domain, site, is_store, offset_class(member, coarseness)));
        }
    }

    /// Reports `feature`, of any domain, if it is new or the run lists known ones.
    #[inline(always)]
    pub fn consider(&self, feature: Feature) {
        let is_new = self.seen.lacks(&feature);
        if is_new || self.flags & flags::LIST_KNOWN != 0 {
            self.note(feature, is_new);
        }
    }

    #[inline(never)]
    fn note(&self, feature: Feature, is_new: bool) {
        if is_new {
            let novelty = &self.scratch().novelty;
            novelty.store(novelty.load(Relaxed) | feature.signal().bits(), Relaxed);
        }
        if self.flags & flags::INSPECT == 0 {
            // One new feature is all that screening asks about.
            WANTED.fetch_and(!flags::to_log(feature.signal()) as u8, Relaxed);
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
