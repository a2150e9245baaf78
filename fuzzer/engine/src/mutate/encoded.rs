//! The parts of an input that may be bytes in hexadecimal or in base64.

use super::patches::{Finder, Patch, runs};
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::NO_PAD;
use base64::engine::{Engine, GeneralPurpose};
use libafl_bolts::rands::StdRand;
use memrezz_abi::comparison::Comparison;
use std::ops::Range;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
/// Any word of a text is base64 too.
const SHORTEST: usize = 8;
const LONGEST: usize = 4096;
const MOST_PARTS: usize = 3;
const LEAST_MATCHED: usize = 2;

pub struct Encoded {
    range: Range<usize>,
    decoded: Vec<u8>,
    encode: fn(&[u8]) -> String,
}

impl Encoded {
    pub fn longest_in(input: &[u8]) -> Vec<Self> {
        // Each without a last digit that makes no byte.
        let longest = |is_digit: fn(&u8) -> bool, group: usize| {
            let whole = |it: Range<usize>| it.start..it.end - usize::from(it.len() % group == 1);
            let mut all: Vec<_> = runs(input, is_digit)
                .filter(|it| (SHORTEST..=LONGEST).contains(&it.len()))
                .collect();
            all.sort_by_key(|it| std::cmp::Reverse(it.len()));
            all.into_iter().take(MOST_PARTS).map(whole).collect::<Vec<_>>()
        };
        let in_hex = longest(u8::is_ascii_hexdigit, 2).into_iter().filter_map(|range| {
            let text = &input[range.clone()];
            let encode: fn(&[u8]) -> String = match text.iter().any(u8::is_ascii_uppercase) {
                true => |it| hex::encode_upper(it),
                false => |it| hex::encode(it),
            };
            Some(Self { decoded: hex::decode(text).ok()?, range, encode })
        });
        let is_base64 = |it: &u8| it.is_ascii_alphanumeric() || b"+/".contains(it);
        let in_base64 = longest(is_base64, 4).into_iter().filter_map(|range| {
            let decoded = BASE64.decode(&input[range.clone()]).ok()?;
            Some(Self { decoded, range, encode: |it| BASE64.encode(it) })
        });
        in_hex.chain(in_base64).collect()
    }

    /// As [`Finder::found`]. The input may grow by `room`.
    pub fn patches(
        &self,
        comparison: &Comparison,
        room: usize,
        rand: &mut StdRand,
    ) -> Vec<(usize, Patch)> {
        let mut finder = Finder::new(&self.decoded, self.decoded.len() + room / 2, false);
        finder.look_for(comparison, rand);
        let encode = |(matched, patch): (usize, Patch)| {
            let mut patched = self.decoded.clone();
            patch.apply(&mut patched);
            (
                matched,
                Patch {
                    range: self.range.clone(),
                    bytes: (self.encode)(&patched).into_bytes().into(),
                },
            )
        };
        finder
            .found
            .into_iter()
            .filter(|(matched, _)| *matched >= LEAST_MATCHED)
            .map(encode)
            .collect()
    }
}
