//! What a run says of its comparisons, and what the fuzzer may ask of them.

pub const MAX_COMPARISONS: usize = 1 << 13;
pub const MAX_OPERAND_BYTES: usize = 32;

/// What the compiler knows of a comparison. The low byte is the width of its operands, in bits.
pub mod shape {
    /// Its operands may come from the input.
    pub const IS_LOGGED: u32 = 1 << 8;
    /// It alone decides a branch.
    pub const DECIDES: u32 = 1 << 9;
    /// `left < right`, or with [`OR_EQUAL`] `left <= right`. Without it, `left == right`.
    pub const IS_ORDERED: u32 = 1 << 10;
    pub const OR_EQUAL: u32 = 1 << 11;
    pub const IS_SIGNED: u32 = 1 << 12;
    pub const HAS_CONSTANT_RIGHT: u32 = 1 << 13;
    pub const IS_FLOAT: u32 = 1 << 14;
    pub const IS_POINTER: u32 = 1 << 15;
    /// By `memcmp`, `strcmp` and their kin.
    pub const IS_BYTES: u32 = 1 << 16;
    /// It tests the result of such a call.
    pub const FOLLOWS_BYTES: u32 = 1 << 17;
    /// It may test a checksum, so it looks itself up in [`crate::symbols::BYPASSED`].
    pub const MAY_BYPASS: u32 = 1 << 18;
    /// Of a `switch`, whose case is on the right.
    pub const IS_CASE: u32 = 1 << 19;
    /// The left operand is what a call has returned, or has been chosen on the way here.
    pub const IS_RESULT: u32 = 1 << 20;

    pub const fn bits(shape: u32) -> u32 {
        shape & 0xFF
    }
}

/// Two operands. Numbers are little-endian, 1, 2, 4 or 8 bytes long.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Comparison {
    /// The same for comparisons made by the same instruction. The compiler gives it, as a hash, to
    /// those that decide branches or may test checksums. Any other's is a part of an address.
    pub site: u32,
    /// The [`shape`] without its low byte.
    traits: u16,
    lens: [u8; 2],
    operands: [[u8; MAX_OPERAND_BYTES]; 2],
}

impl Comparison {
    /// Longer operands are cut.
    #[inline]
    pub fn new(site: u32, shape: u32, sides: [&[u8]; 2]) -> Self {
        let sides = sides.map(|side| &side[..side.len().min(MAX_OPERAND_BYTES)]);
        let padded = |side: &[u8]| {
            let mut operand = [0; _];
            operand[..side.len()].copy_from_slice(side);
            operand
        };
        let (traits, lens) = ((shape >> 8) as u16, sides.map(|side| side.len() as u8));
        Self { site, traits, lens, operands: sides.map(padded) }
    }

    /// Of the width that `shape` gives.
    #[inline(always)]
    pub fn of_numbers(site: u32, shape: u32, sides: [u64; 2]) -> Self {
        let len = shape::bits(shape).div_ceil(8).next_power_of_two().min(8);
        let sides = sides.map(|side| (side & u64::MAX >> (64 - 8 * len)).to_le_bytes());
        Self { lens: [len as u8; 2], ..Self::new(site, shape, [&sides[0], &sides[1]]) }
    }

    #[inline]
    pub fn has(&self, shape: u32) -> bool {
        u32::from(self.traits) << 8 & shape != 0
    }

    #[inline]
    pub fn operand(&self, side: usize) -> &[u8] {
        &self.operands[side][..usize::from(self.lens[side]).min(MAX_OPERAND_BYTES)]
    }

    pub fn is_equal(&self) -> bool {
        self.operand(0) == self.operand(1)
    }

    pub fn unsigned(&self, side: usize) -> u64 {
        let bytes = self.operand(side).iter().take(size_of::<u64>());
        bytes.rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn signed(&self, side: usize) -> i64 {
        let spare = u64::BITS - 8 * self.operand(side).len().clamp(1, size_of::<u64>()) as u32;
        (self.unsigned(side) << spare) as i64 >> spare
    }

    /// For one that [`shape::IS_FLOAT`].
    pub fn float(&self, side: usize) -> f64 {
        match self.operand(side).len() {
            4 => f32::from_bits(self.unsigned(side) as u32).into(),
            _ => f64::from_bits(self.unsigned(side)),
        }
    }
}

pub const BYPASS_SLOTS: usize = 1024;

/// A slot holds a whole site, since a comparison that is bypassed by mistake is never repaired.
pub const fn bypass_slot(site: u32) -> usize {
    site as usize % BYPASS_SLOTS
}

/// A set of sites, with a bit for each. Sites that share a bit are in it together.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SiteSet(pub [u8; Self::BYTES]);

impl SiteSet {
    const BYTES: usize = 4096;
    pub const EMPTY: Self = Self([0; Self::BYTES]);

    /// The site's byte, and its bit there.
    const fn place(site: u32) -> (usize, u8) {
        (site as usize / 8 % Self::BYTES, 1 << (site % 8))
    }

    pub fn contains(&self, site: u32) -> bool {
        let (byte, bit) = Self::place(site);
        self.0[byte] & bit != 0
    }
}

impl FromIterator<u32> for SiteSet {
    fn from_iter<T: IntoIterator<Item = u32>>(sites: T) -> Self {
        let mut set = Self::EMPTY;
        sites.into_iter().map(Self::place).for_each(|(byte, bit)| set.0[byte] |= bit);
        set
    }
}
