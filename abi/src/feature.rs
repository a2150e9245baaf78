//! Features: what a logged run tells the fuzzer. Each is a number in a [`Domain`], from a site.

use crate::domain::{Domain, Group, Storage};
use crate::signal::Signals;
use crate::sites::MAX_SITES;
use xxhash_rust::{xxh3::xxh3_64_with_seed, xxh64::xxh64};

/// Offsets keep this many significant bits, which bounds a site's features whatever the object.
const OFFSET_BITS: u32 = 8;
/// Distances keep fewer: only the last bytes before an end are worth one record each.
const DISTANCE_BITS: u32 = 6;

/// Any bit pattern is valid, since the fuzzer reads these from memory that the target can spoil.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Feature {
    pub value: u64,
    site: u32,
    domain: u16,
    is_store: u16,
}

impl Feature {
    #[inline]
    pub fn new(domain: Domain, site: u32, is_store: bool, value: u64) -> Self {
        Self { value, site, domain: domain as u16, is_store: is_store.into() }
    }

    /// Neighbouring elements are much alike, so each block of them counts as a site.
    pub fn element(number: usize) -> Self {
        const NEIGHBOURS: usize = 128;
        Self::new(Domain::Element, (number / NEIGHBOURS) as u32, false, number as u64)
    }

    #[inline]
    pub fn domain(&self) -> Domain {
        Domain::from_number(self.domain)
    }

    /// Always a valid index into [`crate::seen::SeenFeatures::sites`].
    #[inline]
    pub fn site(&self) -> usize {
        self.site as usize % MAX_SITES
    }

    #[inline]
    pub fn is_store(&self) -> bool {
        self.is_store != 0
    }

    pub fn is_record(&self) -> bool {
        self.domain().storage() == Storage::Record
    }

    /// Whether a run shows it without logging.
    pub fn is_inline(&self) -> bool {
        self.domain().storage() == Storage::Map
    }

    /// The signal that it raises if it is new.
    #[inline]
    pub fn signal(&self) -> Signals {
        match self.domain().group() {
            Group::ByAccess => Signals::of_access(self.is_store()),
            Group::Always(signal) => signal,
        }
    }

    /// Whether this is `other`, or for a record, one at least as close.
    pub fn covers(&self, other: &Self) -> bool {
        self.domain() == other.domain()
            && self.is_store() == other.is_store()
            && match other.domain().storage() {
                Storage::GlobalSet | Storage::Map => self.value == other.value,
                Storage::SiteSet => self == other,
                Storage::Record => self.site() == other.site() && self.value >= other.value,
            }
    }

    /// The bloom filter's key. A record's key names its domain and site, and ignores the value.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        let (seed, site) = (self.domain.into(), u64::from(self.site));
        let of_site = |value: u64| xxh3_64_with_seed(&(value << 32 | site).to_le_bytes(), seed);
        match self.domain().storage() {
            Storage::GlobalSet | Storage::Map => xxh64(&self.value.to_le_bytes(), seed),
            Storage::SiteSet => of_site(self.value),
            Storage::Record => of_site(0),
        }
    }
}

/// Groups the offsets of a site that drops `coarseness` low bits of each. Classes of different
/// coarseness never coincide.
#[inline]
pub fn offset_class(offset: usize, coarseness: u32) -> u64 {
    u64::from(rank(offset as u64 >> (coarseness % 64), OFFSET_BITS) | coarseness << 16)
}

/// Grows as `distance`, the bytes between an access and an end of its object, shrinks. Never 0.
#[inline]
pub fn closeness(distance: usize) -> u32 {
    u32::MAX - rank(distance as u64, DISTANCE_BITS)
}

/// The least distance that has this closeness.
pub fn distance(closeness: u32) -> u64 {
    let rank = u64::from(u32::MAX - closeness);
    let dropped = (rank >> (DISTANCE_BITS - 1)).saturating_sub(1).min(58);
    (rank - (dropped << (DISTANCE_BITS - 1))) << dropped
}

/// Numbers values in order, telling apart only their top `bits` significant bits.
#[inline]
fn rank(value: u64, bits: u32) -> u32 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(bits);
    (dropped << (bits - 1)) + (value >> dropped) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn small_offsets_are_exact_and_large_ones_are_bounded() {
        let classes = |n, coarseness| {
            (0..n).map(|offset| offset_class(offset, coarseness)).collect::<HashSet<_>>().len()
        };
        assert_eq!(classes(256, 0), 256);
        assert_eq!(classes(256, 4), 16);
        assert_eq!(classes(1 << 20, 0), 256 + 12 * 128);
    }

    #[test]
    fn closeness_rises_with_each_byte_near_an_end() {
        assert!((0..63).all(|d| closeness(d) > closeness(d + 1)));
        assert!((0..100_000).all(|d| closeness(d) >= closeness(d + 1)));
        assert_ne!(closeness(usize::MAX), 0);
        assert_eq!([0, 63, 64, 1000].map(|d| distance(closeness(d))), [0, 63, 64, 992]);
    }

    #[test]
    fn an_address_is_one_feature_at_every_site_and_an_offset_is_not() {
        let key = |domain, site| Feature::new(domain, site, false, 40).key();
        assert_eq!(key(Domain::Address, 1), key(Domain::Address, 2));
        assert_ne!(key(Domain::Offset, 1), key(Domain::Offset, 2));
    }
}
