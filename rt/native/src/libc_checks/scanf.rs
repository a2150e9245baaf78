//! What a `scanf` format makes a call store.

use super::buffer_end::BufferEnd;
use super::format::{Argument, Cursor, Length, is_float};
use super::strings::{Char, UNLIMITED, Wide};
use super::variadic::VaList;
use super::{Call, count};
use crate::sys::peek;
use arrayvec::ArrayVec;

/// A `%s` with no width is assumed to store no more than this.
const LONGEST_FIELD: usize = 1 << 16;

/// Where a conversion would store past its object.
struct Hazard {
    /// How many conversions must succeed for this one to store.
    needed: usize,
    address: usize,
    /// Its bytes, or `Err` with the size of a character for a string of unknown length.
    size: Result<usize, usize>,
    end: BufferEnd,
}

impl Call {
    /// For `scanf` and its kin. The call overwrites the redzones, so they are found before it.
    pub(super) fn scans<C: Char>(self, format: usize, list: usize) -> usize {
        self.string::<C>(format);
        let hazards = hazards::<C>(format, peek(list));
        let result = self.run();
        for Hazard { needed, address, size, end } in hazards {
            if needed > count(result) {
                break;
            }
            let size = size.unwrap_or_else(|character| match character {
                1 => u8::extent(address, UNLIMITED),
                _ => Wide::extent(address, UNLIMITED),
            });
            let least_overflow = end.room() + 1;
            end.check(self.name(), size, size.max(least_overflow));
        }
        result
    }
}

/// The argument with this number. All of them are pointers.
fn numbered(mut list: VaList, number: usize) -> usize {
    (0..number).fold(0, |_, _| list.integer())
}

fn hazards<C: Char>(format: usize, list: VaList) -> ArrayVec<Hazard, 16> {
    let (mut cursor, mut hazards, mut needed) = (Cursor::<C>::new(format), ArrayVec::new(), 0);
    let mut rest = list;
    while cursor.pass(b'%') {
        let argument = cursor.argument();
        let (is_discarded, width, allocates) =
            (cursor.eat(b'*'), cursor.number(), cursor.eat(b'm'));
        let (length, letter) = (cursor.length(), cursor.advance());
        if letter == b'[' {
            _ = (cursor.eat(b'^'), cursor.eat(b']'), cursor.pass(b']'));
        }
        let character =
            if length == Length::Long || letter.is_ascii_uppercase() { Wide::SIZE } else { 1 };
        let size = match letter {
            b'%' => continue,
            _ if allocates || letter == b'p' => Ok(size_of::<usize>()),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'n' => Ok(length.of_integer()),
            b'c' | b'C' => Ok(width.unwrap_or(1).saturating_mul(character)),
            b's' | b'S' | b'[' => Err(character),
            // To older programs, `%as` means `%ms`.
            b'a' if b"sS[".contains(&cursor.current()) => break,
            _ if is_float(letter) => Ok([4, 4, 4, 8, 10][length as usize]),
            _ => break,
        };
        if is_discarded {
            continue;
        }
        needed += usize::from(letter != b'n');
        let address = match argument {
            Argument::Next => rest.integer(),
            Argument::Numbered(number) => numbered(list, number),
        };
        let most = size.unwrap_or(
            width.map_or(LONGEST_FIELD, |width| width.saturating_add(1).saturating_mul(character)),
        );
        if let Some(end) = BufferEnd::find(address, most) {
            _ = hazards.try_push(Hazard { needed, address, size, end });
        }
    }
    hazards
}
