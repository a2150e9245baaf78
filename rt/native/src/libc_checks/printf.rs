//! What a `printf` format makes a call touch.

use super::Call;
use super::format::{Argument, Cursor, Length, is_float};
use super::strings::{Char, UNLIMITED, Wide};
use super::variadic::VaList;
use crate::deep::uninit::trace;
use crate::sys::{self, peek};
use core::mem::MaybeUninit;
use memrezz_abi::deep::Decision;

/// The most bytes that encode one character, in any locale.
const LONGEST_CHARACTER: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Precision {
    Given(usize),
    Passed(Argument),
}

/// How an argument is passed.
#[derive(Clone, Copy)]
enum Class {
    Integer,
    Double,
    LongDouble,
}

impl Class {
    /// Moves past the argument, and returns its bits. Of a `long double` they are the mantissa's.
    fn take(self, list: &mut VaList) -> usize {
        match self {
            Self::Integer => list.integer(),
            Self::Double => list.double(),
            Self::LongDouble => list.long_double(),
        }
    }
}

/// One conversion.
struct Conversion {
    value: Argument,
    /// `None` if it takes no value.
    class: Option<Class>,
    /// `None` unless the width is an argument.
    width: Option<Argument>,
    precision: Precision,
    length: Length,
    letter: u8,
}

impl Conversion {
    /// The rest of the value's register may hold anything.
    fn significant_bits(&self) -> usize {
        let bytes = match self.letter {
            b'c' if self.length == Length::Int => 1,
            b'c' | b'C' => Wide::SIZE,
            letter if b"diouxXbB".contains(&letter) => self.length.of_integer(),
            _ => size_of::<usize>(),
        };
        usize::MAX >> (usize::BITS as usize - 8 * bytes)
    }
}

impl<C: Char> Cursor<C> {
    /// `None` at the format's end, and at a conversion that is not standard.
    fn conversion(&mut self) -> Option<Conversion> {
        self.pass(b'%').then_some(())?;
        let value = self.argument();
        while b"-+ #0'I".contains(&self.current()) {
            self.advance();
        }
        let width = self.eat(b'*').then(|| self.argument());
        self.number();
        let precision = if !self.eat(b'.') {
            Precision::Given(UNLIMITED)
        } else if self.eat(b'*') {
            Precision::Passed(self.argument())
        } else {
            Precision::Given(self.number().unwrap_or(0))
        };
        let (length, letter) = (self.length(), self.advance());
        let class = match letter {
            b'%' | b'm' => None,
            _ if b"diouxXbBcCpnsS".contains(&letter) => Some(Class::Integer),
            _ if !is_float(letter) => return None,
            _ if length == Length::Longest => Some(Class::LongDouble),
            _ => Some(Class::Double),
        };
        Some(Conversion { value, class, width, precision, length, letter })
    }
}

/// The argument with this number. Reaching it takes the class of each one before it, which only
/// the conversions that use them tell.
#[cold]
fn numbered<C: Char>(format: usize, mut list: VaList, number: usize) -> Option<usize> {
    let class_of = |argument: Argument| {
        let mut cursor = Cursor::<C>::new(format);
        core::iter::from_fn(|| cursor.conversion()).find_map(|each| {
            if each.width == Some(argument) || each.precision == Precision::Passed(argument) {
                return Some(Class::Integer);
            }
            each.class.filter(|_| each.value == argument)
        })
    };
    (1..=number).try_fold(0, |_, each| Some(class_of(Argument::Numbered(each))?.take(&mut list)))
}

impl Call {
    /// For a function that formats into memory.
    pub(super) fn formats<C: Char>(self, format: usize, list: usize) -> Self {
        self.converts::<C>(format, list, false)
    }

    pub(super) fn prints<C: Char>(self, format: usize, list: usize) -> Self {
        self.converts::<C>(format, list, true)
    }

    /// Checks a `printf` format and the strings that it prints. It gives up at the first thing that
    /// it does not know, such as a conversion that the program registered.
    fn converts<C: Char>(self, format: usize, list: usize, is_output: bool) -> Self {
        let takes = |address, size| {
            if is_output { self.outputs(address, size) } else { self.reads(address, size) }
        };
        if format == 0 {
            return self;
        }
        self.string::<C>(format);
        let (mut cursor, mut rest) = (Cursor::<C>::new(format), peek::<VaList>(list));
        while let Some(conversion) = cursor.conversion() {
            let mut take = |argument: Argument, class: Class| match argument {
                Argument::Next => Some(class.take(&mut rest)),
                Argument::Numbered(number) => numbered::<C>(format, peek(list), number),
            };
            conversion.width.and_then(|width| take(width, Class::Integer));
            let limit = match conversion.precision {
                Precision::Given(limit) => Some(limit),
                Precision::Passed(argument) => take(argument, Class::Integer)
                    .map(|limit| usize::try_from(limit as i32).unwrap_or(UNLIMITED)),
            };
            let value = conversion.class.and_then(|class| take(conversion.value, class));
            if let Some(value) = value.filter(|_| is_output) {
                trace::decide(Decision::Output, (value & conversion.significant_bits()) as u64);
            }
            let (Some(limit), Some(address @ 1..)) = (limit, value) else { continue };
            _ = match (conversion.length, conversion.letter) {
                (length, b'n') => self.writes(address, length.of_integer()),
                (Length::Long, b's') | (_, b'S') => {
                    // A narrow format's precision counts bytes, and a character may make several.
                    let is_in_bytes = C::SIZE == 1 && limit != UNLIMITED;
                    let limit = if is_in_bytes { limit.div_ceil(LONGEST_CHARACTER) } else { limit };
                    takes(address, Wide::extent(address, limit))
                }
                (_, b's') => takes(address, u8::extent(address, limit)),
                _ => self,
            };
        }
        self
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
