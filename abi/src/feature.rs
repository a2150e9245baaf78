//! Memory features: what a logged access means to the fuzzer.

use xxhash_rust::{xxh3::xxh3_64, xxh64::xxh64};

/// Offsets keep this many significant bits, which bounds a site's features whatever the object.
const OFFSET_BITS: u32 = 8;
/// Distances keep fewer: only the last bytes before an end are worth one record each.
const DISTANCE_BITS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    /// A raw address, whatever the site. Kept in a bloom filter.
    Address,
    /// An [`offset_class`] of the site. Kept in a bloom filter.
    Offset,
    /// The site's [`closeness`] to the end of its object. Kept as the site's record.
    NearEnd,
    /// The site's [`closeness`] to the start of its object. Kept as the site's record.
    NearStart,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Address, Self::Offset, Self::NearEnd, Self::NearStart];
}

/// Any bit pattern is valid, since the fuzzer reads these from memory that the target can spoil.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Feature {
    pub value: u64,
    site: u32,
    kind: u16,
    is_store: u16,
}

impl Feature {
    #[inline]
    pub fn new(kind: Kind, site: u32, is_store: bool, value: u64) -> Self {
        Self { value, site, kind: kind as u16, is_store: is_store.into() }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        Kind::ALL[usize::from(self.kind) % Kind::ALL.len()]
    }

    /// Always a valid index into [`crate::seen::SeenFeatures::sites`].
    #[inline]
    pub fn site(&self) -> usize {
        self.site as usize % crate::seen::MAX_SITES
    }

    #[inline]
    pub fn is_store(&self) -> bool {
        self.is_store != 0
    }

    /// Whether this is `other`, or for a record, one at least as close.
    pub fn covers(&self, other: &Self) -> bool {
        self.kind() == other.kind()
            && self.is_store() == other.is_store()
            && match other.kind() {
                Kind::Address => self.value == other.value,
                Kind::Offset => self == other,
                Kind::NearEnd | Kind::NearStart => {
                    self.site() == other.site() && self.value >= other.value
                }
            }
    }

    /// The bloom filter's key. For a record it names the site and the end, and ignores the value.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        let of_site = |value: u64| xxh3_64(&(value << 32 | u64::from(self.site)).to_le_bytes());
        match self.kind() {
            Kind::Address => xxh64(&self.value.to_le_bytes(), 0),
            Kind::Offset => of_site(self.value),
            Kind::NearEnd | Kind::NearStart => of_site(!u64::from(self.kind)),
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
        let key = |kind, site| Feature::new(kind, site, false, 40).key();
        assert_eq!(key(Kind::Address, 1), key(Kind::Address, 2));
        assert_ne!(key(Kind::Offset, 1), key(Kind::Offset, 2));
    }
}
