//! The conversions of a `printf` format, and how long their texts are.

use super::format::{Argument, Cursor, Length, is_float};
use super::strings::{Char, UNLIMITED, Wide};
use super::variadic::VaList;

/// A count that is no `int` makes the call fail.
const TOO_GREAT: usize = 1 << 31;

/// A width or a precision.
#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    Given(usize),
    Passed(Argument),
}

/// Those that change how long a text is.
#[derive(Clone, Copy, Default)]
struct Flags {
    always_signs: bool,
    shows_base: bool,
    follows_locale: bool,
}

/// How an argument is passed.
#[derive(Clone, Copy)]
pub enum Class {
    Integer,
    Double,
    LongDouble,
}

impl Class {
    /// Moves past the argument, and returns its bits. Of a `long double` they are the mantissa's.
    pub fn take(self, list: &mut VaList) -> usize {
        match self {
            Self::Integer => list.integer(),
            Self::Double => list.double(),
            Self::LongDouble => list.long_double(),
        }
    }
}

/// One conversion.
pub struct Conversion {
    pub value: Argument,
    /// `None` if it takes no value.
    pub class: Option<Class>,
    flags: Flags,
    pub width: Count,
    pub precision: Count,
    pub length: Length,
    pub letter: u8,
    /// How much of the format it takes.
    pub bytes: usize,
}

impl Conversion {
    /// The rest of the value's register may hold anything.
    pub fn significant_bits(&self) -> usize {
        let bytes = match self.letter {
            b'c' if self.length == Length::Int => 1,
            b'c' | b'C' => Wide::SIZE,
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' => self.length.of_integer(),
            _ => size_of::<usize>(),
        };
        usize::MAX >> (usize::BITS as usize - 8 * bytes)
    }

    /// How long its text is before it is padded. `None` where that is not simple to tell.
    #[inline(always)]
    pub fn text_length(
        &self,
        value: usize,
        precision: usize,
        string_length: Option<usize>,
    ) -> Option<usize> {
        let Flags { always_signs, shows_base, follows_locale } = self.flags;
        let (bits, is_narrow) = (self.significant_bits(), self.length == Length::Int);
        let digits = |number: usize, log: Option<u32>| match (log, precision) {
            (_, 0) if number == 0 => 0,
            (log, UNLIMITED) => log.unwrap_or(0) as usize + 1,
            (log, least) => least.max(log.unwrap_or(0) as usize + 1),
        };
        let decimal = |number: usize| digits(number, number.checked_ilog10());
        let number = value & bits;
        match self.letter {
            _ if follows_locale || self.value != Argument::Next || precision == TOO_GREAT => None,
            b'd' | b'i' if number > bits / 2 => Some(1 + decimal(number.wrapping_neg() & bits)),
            b'd' | b'i' => Some(usize::from(always_signs) + decimal(number)),
            b'u' => Some(decimal(number)),
            b'x' | b'X' => {
                let prefix = if shows_base && number != 0 { "0x".len() } else { 0 };
                Some(prefix + digits(number, number.checked_ilog2().map(|log| log / 4)))
            }
            b'c' if is_narrow => Some(1),
            b's' if is_narrow => string_length,
            b'%' if self.width == Count::Given(0) => Some(1),
            _ => None,
        }
    }
}

impl<C: Char> Cursor<C> {
    /// `None` at the format's end, and at a conversion that is not standard.
    #[inline(always)]
    pub fn conversion(&mut self) -> Option<Conversion> {
        self.pass(b'%').then_some(())?;
        let (start, value) = (self.address() - C::SIZE, self.argument());
        let (flags, width) = (self.flags(), self.count());
        let precision = if self.eat(b'.') { self.count() } else { Count::Given(UNLIMITED) };
        let (length, letter) = (self.length(), self.advance());
        let class = match letter {
            b'%' | b'm' => None,
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' => Some(Class::Integer),
            b'c' | b'C' | b'p' | b'n' | b's' | b'S' => Some(Class::Integer),
            _ if !is_float(letter) => return None,
            _ if length == Length::Longest => Some(Class::LongDouble),
            _ => Some(Class::Double),
        };
        let bytes = self.address() - start;
        Some(Conversion { value, class, flags, width, precision, length, letter, bytes })
    }

    #[inline(always)]
    fn flags(&mut self) -> Flags {
        let mut flags = Flags::default();
        loop {
            match self.current() {
                b'+' | b' ' => flags.always_signs = true,
                b'#' => flags.shows_base = true,
                b'\'' | b'I' => flags.follows_locale = true,
                b'-' | b'0' => {}
                _ => return flags,
            }
            self.advance();
        }
    }

    #[inline(always)]
    fn count(&mut self) -> Count {
        match self.eat(b'*') {
            true => Count::Passed(self.argument()),
            false => Count::Given(self.number().unwrap_or(0).min(TOO_GREAT)),
        }
    }
}

/// The argument with this number. Reaching it takes the class of each one before it, which only
/// the conversions that use them tell.
#[cold]
pub fn numbered<C: Char>(format: usize, mut list: VaList, number: usize) -> Option<usize> {
    let class_of = |argument: Argument| {
        let mut cursor = Cursor::<C>::new(format);
        core::iter::from_fn(|| cursor.conversion()).find_map(|each| {
            if [each.width, each.precision].contains(&Count::Passed(argument)) {
                return Some(Class::Integer);
            }
            each.class.filter(|_| each.value == argument)
        })
    };
    (1..=number).try_fold(0, |_, each| Some(class_of(Argument::Numbered(each))?.take(&mut list)))
}
