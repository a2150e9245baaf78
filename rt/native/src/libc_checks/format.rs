//! Reads the parts that `printf` and `scanf` formats share.

use super::strings::Char;
use core::marker::PhantomData;

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Char,
    Short,
    Int,
    Long,
    /// `ll`, `L` or `q`: a `long long` or a `long double`.
    Longest,
}

impl Length {
    pub fn of_integer(self) -> usize {
        [1, 2, 4, 8, 8][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Argument {
    Next,
    /// As in `%2$s`, counted from 1.
    Numbered(usize),
}

/// A place in a format.
pub struct Cursor<C> {
    address: usize,
    characters: PhantomData<C>,
}

impl<C: Char> Cursor<C> {
    pub fn new(address: usize) -> Self {
        Self { address, characters: PhantomData }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn current(&self) -> u8 {
        C::at(self.address, 0).min(0xFF) as u8
    }

    /// Stays on the terminator.
    pub fn advance(&mut self) -> u8 {
        let current = self.current();
        self.address += if current == 0 { 0 } else { C::SIZE };
        current
    }

    pub fn eat(&mut self, wanted: u8) -> bool {
        self.current() == wanted && self.advance() == wanted
    }

    /// Moves to the next `wanted`, if there is one.
    pub fn find(&mut self, wanted: u8) -> bool {
        while ![0, wanted].contains(&self.current()) {
            self.address += C::SIZE;
        }
        self.current() == wanted
    }

    /// As [`Self::find`], and then past it.
    pub fn pass(&mut self, wanted: u8) -> bool {
        self.find(wanted) && self.eat(wanted)
    }

    pub fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while self.current().is_ascii_digit() {
            let digit = usize::from(self.advance() - b'0');
            number = Some(number.unwrap_or(0usize).saturating_mul(10).saturating_add(digit));
        }
        number
    }

    pub fn length(&mut self) -> Length {
        let length = match self.current() {
            b'h' => Length::Short,
            b'l' | b'j' | b'z' | b'Z' | b't' => Length::Long,
            b'L' | b'q' => Length::Longest,
            _ => return Length::Int,
        };
        match self.advance() {
            b'h' if self.eat(b'h') => Length::Char,
            b'l' if self.eat(b'l') => Length::Longest,
            _ => length,
        }
    }

    pub fn argument(&mut self) -> Argument {
        let start = self.address;
        match self.number() {
            Some(number) if self.eat(b'$') => Argument::Numbered(number),
            _ => {
                self.address = start;
                Argument::Next
            }
        }
    }
}

pub fn is_float(letter: u8) -> bool {
    matches!(letter.to_ascii_lowercase(), b'a' | b'e' | b'f' | b'g')
}
