//! aarch64's encoding: each kind of instruction is a pattern under a mask.

use super::{Kind, Meaning, Reach};

const SP: u32 = 31;
const FRAME_POINTER: u32 = 29;
const LINK: u32 = 30;

pub fn decode(word: u32) -> Meaning {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (is_literal, is_sve) = (is(0x3B00_0000, 0x1800_0000), is(0x9E00_0000, 0x8400_0000));
    let reach = match () {
        _ if !is(0x0A00_0000, 0x0800_0000) && !is_sve => Reach::Nothing,
        _ if is_literal || word >> 5 & 31 == SP => Reach::Variable,
        _ => Reach::Anything,
    };
    Meaning { kind: kind(word), reach, is_vector: word >> 26 & 1 != 0, ..Meaning::default() }
}

/// Of an instruction that accesses memory.
pub fn is_store(word: u32) -> bool {
    // Only a load into one general register has two bits to say so.
    let load_bits = if word & 0x3C00_0000 == 0x3800_0000 { 3 } else { 1 };
    word >> 22 & load_bits == 0
}

fn kind(word: u32) -> Kind {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let field = |at: u32, bits: u32| word >> at & ((1 << bits) - 1);
    let (first, base, second) = (field(0, 5), field(5, 5), field(10, 5));
    let (bits, shift) = (u64::from(field(5, 16)), 16 * field(21, 2));
    let small = u64::from(field(10, 12) << (12 * field(22, 1)));
    let saves_link = base == SP
        && match () {
            // `stp` that makes the frame, `stp` into one that is made, and `str` that makes it.
            _ if is(0xFFC0_0000, 0xA980_0000) => first == LINK || second == LINK,
            _ if is(0xFFC0_0000, 0xA900_0000) => (first, second) == (FRAME_POINTER, LINK),
            _ => is(0xFFE0_0C00, 0xF800_0C00) && first == LINK,
        };
    match () {
        _ if saves_link => Kind::SavesLink,
        // `bl`, then `blr` and `ret` with their authenticating forms.
        _ if is(0xFC00_0000, 0x9400_0000) || is(0xFEFF_0000, 0xD63F_0000) => Kind::Call,
        _ if is(0xFFFF_0000, 0xD65F_0000) => Kind::Return,
        // `cmp`, `cmn` and `ccmp` with a constant, then `cmp` and `ccmp` with a register.
        _ if is(0x7F80_001F, 0x7100_001F) => Kind::Compares(Some(small)),
        _ if is(0x7F80_001F, 0x3100_001F) => Kind::Compares(Some(small.wrapping_neg())),
        _ if is(0x7FE0_0C10, 0x7A40_0800) => Kind::Compares(Some(field(16, 5).into())),
        _ if is(0x7F00_001F, 0x6B00_001F) || is(0x7FE0_0C10, 0x7A40_0000) => Kind::Compares(None),
        // `movz`, `movn` and `movk`.
        _ if is(0x7F80_0000, 0x5280_0000) => Kind::Loads(bits << shift),
        _ if is(0x7F80_0000, 0x1280_0000) => Kind::Loads(!(bits << shift)),
        _ if is(0x7F80_0000, 0x7280_0000) => Kind::Inserts { bits, shift },
        // `sttr`
        _ if is(0xFFE0_0C00, 0xF800_0800) => Kind::Doorbell,
        _ => Kind::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_recognized() {
        let cases = [
            (0xA9BF_7BFD, Kind::SavesLink, Reach::Variable), // stp x29, x30, [sp, #-16]!
            (0xF900_13FE, Kind::Other, Reach::Variable),     // str x30, [sp, #32]
            (0x3940_0001, Kind::Other, Reach::Anything),     // ldrb w1, [x0]
            (0x97FF_FFF0, Kind::Call, Reach::Nothing),       // bl
            (0xD63F_0020, Kind::Call, Reach::Nothing),       // blr x1
            (0xD61F_0220, Kind::Other, Reach::Nothing),      // br x17
            (0xD65F_03C0, Kind::Return, Reach::Nothing),     // ret
            (0x7101_041F, Kind::Compares(Some(65)), Reach::Nothing), // cmp w0, #65
            (0x6B01_001F, Kind::Compares(None), Reach::Nothing), // cmp w0, w1
            (0x5289_2A41, Kind::Loads(0x4952), Reach::Nothing), // mov w1, #0x4952
        ];
        for (word, kind, reach) in cases {
            assert_eq!((decode(word).kind, decode(word).reach), (kind, reach), "{word:08X}");
        }
    }
}
