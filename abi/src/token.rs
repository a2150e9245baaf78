//! The token: the 64-bit word that fills redzones and freed memory.
//!
//! ```text
//! 63      56 55                    3 2        0
//! |   TAG   |         nonce         | boundary |
//! ```
//!
//! The boundary of the first token after an object is the object's size modulo 8, so 0 means that
//! its last word is full. The padding of a partial last word is filled with [`TAG`].

/// Bytes in a token.
pub const WORD: usize = 8;

/// The top byte of every token. It is rare in data: no UTF-8 text or user pointer holds it there.
pub const TAG: u8 = 0xF7;

/// Every object is followed by at least this many bytes of tokens. So two valid bytes that are no
/// further apart belong to one object, and a range needs only one look per `MIN_REDZONE` bytes.
pub const MIN_REDZONE: usize = 32;

pub const BOUNDARY_MASK: u64 = 0b111;

/// The token that the compiler puts after initialised globals, which lets constants stay in
/// read-only pages. It need not be secret: a token only raises a suspicion, and the table of
/// globals gives the verdict.
pub const STATIC_TOKEN: u64 = tagged(0x005A_C3E1_96D4_B728);

/// The token for these random bits.
pub const fn tagged(random: u64) -> u64 {
    (TAG as u64) << 56 | untagged(random) & (u64::MAX >> 8)
}

/// The token of `token-paper`: a 61-bit nonce and no tag.
pub const fn untagged(random: u64) -> u64 {
    random & !BOUNDARY_MASK
}

/// Whether `word` is `token` with any boundary.
pub const fn matches(word: u64, token: u64) -> bool {
    word ^ token <= BOUNDARY_MASK
}

/// The boundary of the first token after an object of `size` bytes.
pub const fn boundary(size: usize) -> u64 {
    (size % WORD) as u64
}

/// Whether the byte at `address` is padding, given the token that follows its word.
pub const fn is_padding(address: usize, next_token: u64) -> bool {
    let boundary = next_token & BOUNDARY_MASK;
    boundary != 0 && (address % WORD) as u64 >= boundary
}

/// The bits of an object's last word that are padding.
pub const fn padding_mask(size: usize) -> u64 {
    match boundary(size) {
        0 => 0,
        used => u64::MAX << (8 * used),
    }
}

/// An object's last word with its data zero and its padding tagged.
pub const fn padding(size: usize) -> u64 {
    u64::from_ne_bytes([TAG; WORD]) & padding_mask(size)
}

/// How many bytes of tokens follow an object. Larger objects tend to be overrun in larger strides.
pub const fn redzone(size: usize) -> usize {
    match size {
        0..=96 => MIN_REDZONE,
        97..=448 => 64,
        449..=3968 => 128,
        3969..=16128 => 256,
        16129..=32256 => 512,
        32257..=64512 => 1024,
        _ => 2048,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_matches_with_any_boundary_and_nothing_else() {
        let token = tagged(0x1234_5678_9ABC_DEF7);
        assert_eq!(token, 0xF734_5678_9ABC_DEF0);
        assert!((0..8).all(|boundary| matches(token | boundary, token)));
        assert!((3..64).all(|bit| !matches(token ^ 1 << bit, token)));
    }

    #[test]
    fn padding_starts_at_the_first_byte_past_the_object() {
        for size in 1..=16 {
            let next = STATIC_TOKEN | boundary(size);
            let last_word = (size - 1) / WORD * WORD;
            for offset in last_word..last_word + WORD {
                assert_eq!(is_padding(offset, next), offset >= size);
                assert_eq!(padding(size).to_le_bytes()[offset % WORD] == TAG, offset >= size);
            }
        }
    }
}
