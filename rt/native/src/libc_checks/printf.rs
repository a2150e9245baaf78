//! What a `printf` format makes a call touch.

use super::Call;
use super::conversion::{Class, Count, numbered};
use super::format::{Argument, Cursor, Length};
use super::strings::{Char, UNLIMITED, Wide};
use super::variadic::VaList;
use crate::deep::uninit::trace;
use crate::sys::{self, peek};
use core::mem::MaybeUninit;
use memrezz_abi::deep::Decision;

/// The most bytes that encode one character, in any locale.
const LONGEST_CHARACTER: usize = 6;

/// What becomes of the text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Text {
    Kept,
    Printed,
    /// Printed narrow, where nobody reads it.
    Unread,
}

impl Call {
    /// For a function that formats into memory.
    pub(super) fn formats<C: Char>(self, format: usize, list: usize) -> Self {
        self.converts::<C>(format, list, Text::Kept);
        self
    }

    pub(super) fn prints<C: Char>(self, format: usize, list: usize) -> Self {
        self.converts::<C>(format, list, Text::Printed);
        self
    }

    /// Checks a `printf` format and the strings that it prints. It gives up at the first thing that
    /// it does not know, such as a conversion that the program registered.
    ///
    /// It returns the length of an unread text where that is simple to tell.
    #[inline(never)]
    pub(super) fn converts<C: Char>(self, format: usize, list: usize, text: Text) -> Option<usize> {
        let is_output = text != Text::Kept;
        let takes = |address, size| {
            if is_output { self.outputs(address, size) } else { self.reads(address, size) }
        };
        if format == 0 {
            return None;
        }
        let extent = C::extent(format, UNLIMITED);
        self.reads(format, extent);
        let (mut cursor, mut rest) = (Cursor::<C>::new(format), peek::<VaList>(list));
        let mut length = (text == Text::Unread).then_some(extent - 1);
        while cursor.find(b'%') {
            let conversion = cursor.conversion()?;
            let mut take = |argument: Argument, class: Class| match argument {
                Argument::Next => Some(class.take(&mut rest)),
                Argument::Numbered(number) => numbered::<C>(format, peek(list), number),
            };
            let mut resolve = |count: Count, of_negative: fn(i32) -> usize| match count {
                Count::Given(count) => Some(count),
                Count::Passed(argument) => take(argument, Class::Integer)
                    .map(|it| usize::try_from(it as i32).unwrap_or(of_negative(it as i32))),
            };
            let width = resolve(conversion.width, |left| left.unsigned_abs() as usize);
            let limit = resolve(conversion.precision, |_| UNLIMITED);
            let value = conversion.class.and_then(|class| take(conversion.value, class));
            if let Some(value) = value.filter(|_| is_output) {
                trace::decide(Decision::Output, (value & conversion.significant_bits()) as u64);
            }
            let mut string_length = None;
            if let (Some(limit), Some(address @ 1..)) = (limit, value) {
                _ = match (conversion.length, conversion.letter) {
                    (length, b'n') => self.writes(address, length.of_integer()),
                    (Length::Long, b's') | (_, b'S') => {
                        // A narrow format's precision counts bytes, and a character may make several.
                        let is_in_bytes = C::SIZE == 1 && limit != UNLIMITED;
                        let limit =
                            if is_in_bytes { limit.div_ceil(LONGEST_CHARACTER) } else { limit };
                        takes(address, Wide::extent(address, limit))
                    }
                    (_, b's') => {
                        let length = *string_length.insert(u8::length(address, limit));
                        takes(address, u8::extent_of(length, limit))
                    }
                    _ => self,
                };
            }
            length = length.and_then(|length| {
                let text = conversion.text_length(value.unwrap_or(0), limit?, string_length)?;
                Some(length - conversion.bytes + text.max(width?))
            });
        }
        length
    }

    /// For `sprintf` and `snprintf`. Formatting into a buffer of its own gives the length before
    /// any harm is done, and for most texts the result too. `room` is a fortified call's bound.
    pub(super) fn formats_into(
        self,
        to: usize,
        limit: usize,
        room: usize,
        format: usize,
        list: usize,
    ) -> usize {
        self.formats::<u8>(format, list);
        if limit == 0 {
            return self.run();
        }
        let (mut text, mut copy) = (MaybeUninit::<[u8; 512]>::uninit(), peek::<VaList>(list));
        let print = real!(vsnprintf as fn(*mut [u8; 512], usize, usize, *mut VaList) -> i32);
        let Ok(length) =
            usize::try_from(print(text.as_mut_ptr(), size_of_val(&text), format, &mut copy))
        else {
            return self.run();
        };
        self.writes(to, limit.min(length + 1));
        if length >= size_of_val(&text).min(limit).min(room) || limit != UNLIMITED && limit > room {
            return self.run();
        }
        sys::copy(to, text.as_ptr() as usize, length + 1);
        length
    }

    /// For `swprintf`, which fails when the text does not fit. `call` takes the count to offer.
    pub(super) fn formats_wide_into(
        self,
        to: usize,
        limit: usize,
        call: impl FnOnce(usize) -> usize,
    ) -> usize {
        let written = |result: usize| match usize::try_from(result as i32) {
            Ok(length) => Wide::bytes(length + 1),
            Err(_) if sys::errno() == libc::EILSEQ => 0,
            Err(_) => UNLIMITED,
        };
        self.fills(to, Wide::bytes(limit), |size| call(size.div_ceil(Wide::SIZE)), written)
    }
}
