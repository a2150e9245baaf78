//! x86-64's encoding: prefixes, an opcode from one of four maps, and for most a ModRM byte.

use super::{Kind, LongDouble, Meaning, Reach};

const REX_W: u8 = 8;
const REX_X: u8 = 2;
const REX_B: u8 = 1;
const RSP: u8 = 4;
const RBP: u8 = 5;
const CMP: u8 = 7;

#[derive(Default)]
struct Prefixes {
    is_thread_local: bool,
    is_16_bit: bool,
    /// `rep`, which also selects among vector instructions.
    has_f3: bool,
    is_vex: bool,
    is_256_bit: bool,
    rex: u8,
}

impl Prefixes {
    /// From the last byte of a VEX prefix.
    fn vex(&mut self, fields: u8, rex: u8) {
        (self.is_vex, self.rex) = (true, rex);
        (self.is_256_bit, self.has_f3) = (fields & 4 != 0, fields & 3 == 2);
    }
}

pub fn decode(mut bytes: &[u8]) -> Option<Meaning> {
    let mut prefixes = Prefixes::default();
    let (map, opcode, operands) = loop {
        match *bytes {
            [0x64 | 0x65, ..] => prefixes.is_thread_local = true,
            [0x66, ..] => prefixes.is_16_bit = true,
            [0xF3, ..] => prefixes.has_f3 = true,
            [0x26 | 0x2E | 0x36 | 0x3E | 0x67 | 0xF0 | 0xF2, ..] => {}
            [rex @ 0x40..=0x4F, ..] => prefixes.rex = rex,
            [0xC4, fields, more, opcode, ref rest @ ..] => {
                prefixes.vex(more, !fields >> 5 & REX_B | more >> 4 & REX_W);
                break (fields & 0x1F, opcode, rest);
            }
            [0xC5, fields, opcode, ref rest @ ..] => {
                prefixes.vex(fields, 0);
                break (1, opcode, rest);
            }
            [0x0F, 0x38, opcode, ref rest @ ..] => break (2, opcode, rest),
            [0x0F, 0x3A, opcode, ref rest @ ..] => break (3, opcode, rest),
            [0x0F, opcode, ref rest @ ..] => break (1, opcode, rest),
            [opcode, ref rest @ ..] => break (0, opcode, rest),
            [] => return None,
        }
        bytes = &bytes[1..];
    };
    let reach = match (map, opcode) {
        // `lea`, and hints.
        (0, 0x8D) | (1, 0x0D | 0x18..=0x1F) => Reach::Nothing,
        // Masked loads. QEMU loads every element, and a plugin cannot read the mask.
        (2, 0x2C | 0x2D | 0x8C) => Reach::Nothing,
        // String instructions, `xlat`, and masked stores.
        (0, 0xA0..=0xA7 | 0xAA..=0xAF | 0xD7) | (1, 0xF7) => Reach::Anything,
        _ if has_modrm(map, opcode) => reach(operands, &prefixes)?,
        _ => Reach::Nothing,
    };
    let is_vector = prefixes.is_vex
        || matches!((map, opcode), (1, 0x10..=0x17 | 0x28..=0x2F | 0x50..=0x7F | 0xD0..) | (2.., _));
    let short_operand = short_operand(map, opcode, &prefixes);
    let long_double = (map == 0).then(|| long_double(opcode, operands, prefixes.rex)).flatten();
    let kind = kind(map, opcode, operands, &prefixes);
    Some(Meaning { kind, reach, is_vector, short_operand, long_double })
}

/// `fld`, `fstp`, `fbld` and `fbstp`.
fn long_double(opcode: u8, operands: &[u8], rex: u8) -> Option<LongDouble> {
    let (&modrm, rest) = operands.split_first().filter(|(modrm, _)| *modrm >> 6 != 3)?;
    let is_store = match (opcode, modrm >> 3 & 7) {
        (0xDB, 5) | (0xDF, 4) => false,
        (0xDB, 7) | (0xDF, 6) => true,
        _ => return None,
    };
    // Without a SIB byte, it is as if one named the base and no index.
    let (sib, rest) = match modrm & 7 {
        RSP => (*rest.first()?, &rest[1..]),
        base => (RSP << 3 | base, rest),
    };
    let index = sib >> 3 & 7 | if modrm & 7 == RSP { (rex & REX_X) << 2 } else { 0 };
    Some(LongDouble {
        is_store,
        base: ((modrm >> 6, sib & 7) != (0, RBP)).then_some(sib & 7 | (rex & REX_B) << 3),
        index: (index != RSP).then_some(index),
        scale: 1 << (sib >> 6),
        displacement: if rest.is_empty() { 0 } else { immediate(rest, rest.len().min(4))? as i32 },
    })
}

/// For these, QEMU 7.2 loads a whole register, and then uses a part of it.
fn short_operand(map: u8, opcode: u8, prefixes: &Prefixes) -> Option<usize> {
    match (map, opcode) {
        // MMX's `punpckl`.
        (1, 0x60..=0x62) if !prefixes.is_16_bit && !prefixes.is_vex => Some(4),
        // The count of a shift.
        (1, 0xD1..=0xD3 | 0xE1 | 0xE2 | 0xF1..=0xF3) if prefixes.is_256_bit => Some(16),
        // `cvtdq2pd`
        (1, 0xE6) if prefixes.has_f3 => Some(if prefixes.is_256_bit { 16 } else { 8 }),
        // Fused multiply-adds of scalars.
        (2, 0x90..=0xBF) if opcode & 9 == 9 => Some(if prefixes.rex & REX_W == 0 { 4 } else { 8 }),
        _ => None,
    }
}

fn has_modrm(map: u8, opcode: u8) -> bool {
    match (map, opcode) {
        (0, ..0x40) => opcode & 4 == 0,
        (0, 0x63 | 0x69 | 0x6B | 0x80..=0x8F | 0xC0 | 0xC1 | 0xC6 | 0xC7 | 0xD0..=0xDF) => true,
        (0, _) => matches!(opcode, 0xF6 | 0xF7 | 0xFE | 0xFF),
        (1, 0x05..=0x0B | 0x30..=0x37 | 0x77 | 0x80..=0x8F | 0xA0..=0xA2 | 0xA8..=0xAA) => false,
        (1, 0xC8..=0xCF) => false,
        _ => true,
    }
}

fn reach(operands: &[u8], prefixes: &Prefixes) -> Option<Reach> {
    let (mode, register) = (operands.first()? >> 6, operands[0] & 7);
    if mode == 3 {
        return Some(Reach::Nothing);
    }
    let base = if register == RSP { operands.get(1)? & 7 } else { register };
    Some(match base | (prefixes.rex & REX_B) << 3 {
        _ if prefixes.is_thread_local || (mode, register) == (0, RBP) => Reach::Variable,
        RSP => Reach::Variable,
        RBP if mode != 0 => Reach::Frame,
        _ => Reach::Anything,
    })
}

fn kind(map: u8, opcode: u8, operands: &[u8], prefixes: &Prefixes) -> Kind {
    let extension = operands.first().map(|modrm| modrm >> 3 & 7);
    let wide = if prefixes.is_16_bit { 2 } else { 4 };
    let constant = |size| immediate(operands, size);
    match (map, opcode, extension) {
        (0, 0xE8, _) | (0, 0xFF, Some(2)) => Kind::Call,
        (0, 0xC2 | 0xC3, _) => Kind::Return,
        (0, 0x38..=0x3B, _) => Kind::Compares(None),
        (0, 0x3C, _) | (0, 0x80 | 0x83, Some(CMP)) => Kind::Compares(constant(1)),
        (0, 0x3D, _) | (0, 0x81, Some(CMP)) => Kind::Compares(constant(wide)),
        (0, 0xB8..=0xBF, _) if prefixes.rex & REX_W != 0 => {
            constant(8).map_or(Kind::Other, Kind::Loads)
        }
        (1, 0xC3, _) => Kind::Doorbell,
        _ => Kind::Other,
    }
}

/// The instruction's last bytes, sign-extended.
fn immediate(operands: &[u8], size: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    bytes[8 - size..].copy_from_slice(&operands[operands.len().checked_sub(size)?..]);
    Some((i64::from_le_bytes(bytes) >> (64 - 8 * size)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_accesses_that_cannot_reach_the_heap_are_told_apart() {
        let cases: [(&[u8], Reach); 12] = [
            (b"\x48\x8B\x44\x24\x08", Reach::Variable), // mov 8(%rsp), %rax
            (b"\x49\x8B\x44\x24\x08", Reach::Anything), // mov 8(%r12), %rax
            (b"\x41\x8B\x05\0\0\0\0", Reach::Variable), // mov 0(%rip), %eax
            (b"\x8B\x45\xFC", Reach::Frame),            // mov -4(%rbp), %eax
            (b"\x41\x8B\x45\xFC", Reach::Anything),     // mov -4(%r13), %eax
            (b"\x8B\x04\x85\0\0\0\0", Reach::Anything), // mov 0(,%rax,4), %eax
            (b"\xC4\xC1\x7A\x6F\x04\x24", Reach::Anything), // vmovdqu (%r12), %xmm0
            (b"\xC5\xFA\x6F\x04\x24", Reach::Variable), // vmovdqu (%rsp), %xmm0
            (b"\xF3\x48\xAB", Reach::Anything),         // rep stosq
            (b"\xFF\x30", Reach::Anything),             // push (%rax)
            (b"\x48\x8D\x07", Reach::Nothing),          // lea (%rdi), %rax
            (b"\x55", Reach::Nothing),                  // push %rbp
        ];
        for (bytes, reach) in cases {
            assert_eq!(decode(bytes).unwrap().reach, reach, "{bytes:02X?}");
        }
    }

    #[test]
    fn an_operand_that_qemu_overreads_has_its_own_size() {
        let cases: [(&[u8], Option<usize>); 10] = [
            (b"\x0F\x60\x07", Some(4)),         // punpcklbw (%rdi), %mm0
            (b"\x66\x0F\x60\x07", None),        // punpcklbw (%rdi), %xmm0
            (b"\xC5\xFD\xD1\x07", Some(16)),    // vpsrlw (%rdi), %ymm0, %ymm0
            (b"\xF3\x0F\xE6\x07", Some(8)),     // cvtdq2pd (%rdi), %xmm0
            (b"\xC5\xFE\xE6\x07", Some(16)),    // vcvtdq2pd (%rdi), %ymm0
            (b"\xF2\x0F\xE6\x07", None),        // cvtpd2dq (%rdi), %xmm0
            (b"\xC4\xE2\x79\x99\x07", Some(4)), // vfmadd132ss (%rdi), %xmm0, %xmm0
            (b"\xC4\xE2\xF9\xBF\x07", Some(8)), // vfnmsub231sd (%rdi), %xmm0, %xmm0
            (b"\xC4\xE2\x79\x98\x07", None),    // vfmadd132ps (%rdi), %xmm0, %xmm0
            (b"\xC4\xE2\x79\x97\x07", None),    // vfmsubadd132ps (%rdi), %xmm0, %xmm0
        ];
        for (bytes, size) in cases {
            assert_eq!(decode(bytes).unwrap().short_operand, size, "{bytes:02X?}");
        }
    }

    #[test]
    fn the_address_of_a_long_double_is_decoded() {
        let parts = |bytes: &[u8]| {
            let it = decode(bytes).unwrap().long_double?;
            Some((it.is_store, it.base, it.index, it.scale, it.displacement))
        };
        // fstpt (%rdi); fldt -16(%r13,%r12,8); fldt 256(,%rax,2); fildl (%rdi)
        assert_eq!(parts(b"\xDB\x3F"), Some((true, Some(7), None, 1, 0)));
        assert_eq!(parts(b"\x43\xDB\x6C\xE5\xF0"), Some((false, Some(13), Some(12), 8, -16)));
        assert_eq!(parts(b"\xDB\x2C\x45\0\x01\0\0"), Some((false, None, Some(0), 2, 256)));
        assert_eq!(parts(b"\xDB\x07"), None);
    }

    #[test]
    fn a_comparison_gives_its_constant() {
        let kind = |bytes: &[u8]| decode(bytes).unwrap().kind;
        assert_eq!(kind(b"\x81\x7F\x04RIFF"), Kind::Compares(Some(0x4646_4952)));
        assert_eq!(kind(b"\x66\x3D\xFE\xFF"), Kind::Compares(Some(-2i64 as u64)));
        assert_eq!(kind(b"\x83\xC0\x01"), Kind::Other);
    }
}
